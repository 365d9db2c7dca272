"""Agents on gymnasium's environments: a policy search and tabular Q-learning."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np

from dabo.training.collect.space import Config, logarithmic, uniform


class PolicySearch:
    """An evolution strategy over linear policies for CartPole."""

    modes = MappingProxyType({"return": "max"})

    def __init__(self, rng: np.random.Generator) -> None:
        self.episode_limit = int(rng.choice([60, 100]))
        self.name = "search_cartpole"
        self.space = {
            "step_size": logarithmic(0.002, 3.0),
            "noise": logarithmic(0.02, 3.0),
            "directions": uniform(1, 3),
        }

    def train(self, config: Config, seed: int) -> Iterator[list[float]]:
        rng = np.random.default_rng(seed)
        env = gymnasium.make("CartPole-v1", max_episode_steps=self.episode_limit)
        env.reset(seed=seed)

        def play(weights: np.ndarray) -> float:
            state, total, over = env.reset()[0], 0.0, False
            while not over:
                state, reward, failed, timed_out, _ = env.step(int(state @ weights > 0))
                total, over = total + float(reward), failed or timed_out
            return total

        policy = 0.3 * rng.normal(size=4)
        while True:
            directions = rng.normal(size=(config["directions"], 4))
            nudges = config["noise"] * directions
            returns = np.array([[play(policy + nudge), play(policy - nudge)] for nudge in nudges])
            gains = (returns[:, 0] - returns[:, 1]) / self.episode_limit
            policy = policy + config["step_size"] * gains @ directions
            yield [returns.mean()]


class QLearning:
    modes = MappingProxyType({"reward": "max"})

    def __init__(self, rng: np.random.Generator) -> None:
        self.environment = str(rng.choice(["FrozenLake-v1", "CliffWalking-v1"]))
        self.name = f"q_{self.environment[:-3].lower()}"
        self.space = {
            "lr": logarithmic(0.005, 1.0),
            "one_minus_discount": logarithmic(0.005, 0.5),
            "exploration": logarithmic(0.01, 0.8),
            "exploration_decay": uniform(0.85, 1.0),
        }

    def train(self, config: Config, seed: int) -> Iterator[list[float]]:
        rng = np.random.default_rng(seed)
        env: Any = gymnasium.make(self.environment, max_episode_steps=100)
        values = 0.01 * rng.random((env.observation_space.n, env.action_space.n))
        discount = 1 - config["one_minus_discount"]
        state, exploration = env.reset(seed=seed)[0], config["exploration"]
        while True:
            rewards = []
            for explore in rng.random(300) < exploration:
                action = int(rng.integers(values.shape[1]) if explore else values[state].argmax())
                following, reward, ended, timed_out, _ = env.step(action)
                target = reward + (0 if ended else discount * values[following].max())
                values[state, action] += config["lr"] * (target - values[state, action])
                state = env.reset()[0] if ended or timed_out else following
                rewards.append(reward)
            exploration *= config["exploration_decay"]
            yield [float(np.mean(rewards))]
