"""Advantage actor-critic on gymnasium's cart-pole, under varied physics and disturbances."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.descent import descend
from dabo.training.collect.everyday.returns import RecentReturns
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import per_run, perceptron
from dabo.training.collect.space import Config, choice, logarithmic, uniform

ENVIRONMENTS, MOVES_PER_STEP, EPISODE_LIMIT = 6, 96, 1000
TYPICAL_STATE = np.array([1.0, 1.0, 0.1, 1.0], np.float32)


class CartPoles:
    """`ENVIRONMENTS` for each run. The disturbance keeps a good policy off the episode limit."""

    def __init__(self, runs: int, kind: str, size: float, length: float, seed: int) -> None:
        self.env: Any = CartPoleVectorEnv(runs * ENVIRONMENTS, max_episode_steps=EPISODE_LIMIT)
        self.env.length, self.env.polemass_length = length, self.env.masspole * length
        self.kind, self.size, self.rng = kind, size, np.random.default_rng([seed, 1])
        self.returns = RecentReturns(runs, ENVIRONMENTS, episodes=1)
        self.observe(self.env.reset(seed=seed)[0])

    def observe(self, states: np.ndarray) -> None:
        seen = (states / TYPICAL_STATE).reshape(-1, ENVIRONMENTS, 4)
        if self.kind == "noisy":
            seen += 0.75 * self.size * self.rng.standard_normal(seen.shape, np.float32)
        self.observations = torch.from_numpy(seen)

    def step(self, actions: Tensor) -> Tensor:
        """Rewards, and whether the pole fell or time ran out: [3, runs, environments]."""
        pushes = actions.numpy().ravel()
        if self.kind == "slippery":
            pushes = pushes ^ (self.rng.random(len(pushes)) < 0.22 * self.size)
        if self.kind == "windy":
            self.env.state[3] += self.rng.normal(0, 0.2 * self.size, len(pushes))
        states, *outcome, _ = self.env.step(pushes.astype(np.int64))
        outcomes = np.array(outcome, np.float32).reshape(3, -1, ENVIRONMENTS)
        self.returns.add(outcomes[0], outcomes[1] + outcomes[2] > 0)
        self.observe(states)
        return torch.from_numpy(outcomes)


def _actor_critic_loss(
    model: nn.ModuleList, poles: CartPoles, configs: Sequence[Config], moves: int
) -> Tensor:
    actor, critic = model
    seen, taken, outcomes = [], [], []
    with torch.no_grad():
        for _ in range(moves):
            seen.append(poles.observations)
            chance = actor(seen[-1])[..., 0].sigmoid()
            taken.append(torch.rand_like(chance) < chance)
            outcomes.append(poles.step(taken[-1]))
    states = torch.cat([*seen, poles.observations], 1)  # [runs, (moves + 1) * environments, 4]
    values = critic(states).view(len(configs), moves + 1, ENVIRONMENTS)
    rewards, fell, _ = torch.stack(outcomes, 2)
    horizon = per_run(configs, "one_minus_discount")
    going_on = (1 - horizon) * (1 - fell)
    # Rewards are scaled so that values lie in [0, 1], whatever the discount.
    advantages = (horizon * rewards + going_on * values[:, 1:] - values[:, :-1]).detach()
    advantages *= rewards  # the move after an episode's end only resets it, and earns nothing
    carried = rewards * going_on * per_run(configs, "gae_lambda")
    for move in reversed(range(moves - 1)):
        advantages[:, move] += carried[:, move] * advantages[:, move + 1]
    critic_loss = (values[:, :-1] - (values[:, :-1].detach() + advantages)).square()
    advantages = advantages - advantages.mean((1, 2), keepdim=True)
    advantages = advantages / (advantages.std((1, 2), keepdim=True) + 1e-8)
    logits = actor(states[:, :-ENVIRONMENTS]).view_as(advantages)
    surprise = functional.softplus(torch.where(torch.stack(taken, 1), -logits, logits))
    entropy = functional.softplus(logits) - logits * logits.sigmoid()
    bonus = per_run(configs, "entropy_bonus") * entropy
    return (advantages * surprise - bonus + critic_loss).mean((1, 2))


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    size, length = rng.uniform(0.8, 1.2), rng.uniform(0.35, 0.7)
    steps = int(rng.choice([30, 50]))

    def train(configs: Sequence[Config]) -> Iterator[np.ndarray]:
        poles = CartPoles(len(configs), kind, size, length, int(rng.integers(2**31)))
        model = nn.ModuleList(perceptron(configs, [4, 16, 1], nn.Tanh) for _ in range(2))
        moves = configs[0]["rollout"]

        def loss() -> Tensor:
            return _actor_critic_loss(model, poles, configs, moves)

        for _ in descend(model, configs, loss, steps, MOVES_PER_STEP // moves):
            yield poles.returns.mean()

    return train


FAMILY = WorkloadFamily(
    name="policy_gradient",
    metric="episode_return",
    mode="max",
    space={
        "lr": logarithmic(5e-4, 0.3),
        "one_minus_discount": logarithmic(3e-3, 0.2),
        "gae_lambda": uniform(0.5, 1.0),
        "entropy_bonus": logarithmic(1e-4, 0.3),
        "init_scale": logarithmic(0.1, 2.0),
        "rollout": choice(12, 32),
    },
    make_task=_make_task,
    kinds=("windy", "noisy", "slippery") * 6,
    runs=200,
    shape=("rollout",),
)
