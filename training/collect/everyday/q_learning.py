"""Tabular Q-learning on gymnasium's frozen lakes: sparse rewards, so a run takes off late."""

from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

from dabo.training.collect.everyday.returns import RecentReturns
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.space import Config, column, logarithmic, uniform

MOVES_PER_STEP, EPISODE_LIMIT, MOVE_COST = 400, 100, 0.002
LAKES = {"small": (5, 0.2), "slippery": (6, 0.35), "large": (8, 0.1)}
"""The length of a side, and the chance that a move goes sideways."""


def _transitions(side: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The next state, the reward and whether the episode ends, each as [states, actions]."""
    layout = generate_random_map(side, p=0.86, seed=int(rng.integers(2**31)))
    rules = FrozenLakeEnv(desc=layout, is_slippery=False).P
    table = np.array([[moves[0][1:] for moves in actions.values()] for actions in rules.values()])
    return table[..., 0].astype(int), table[..., 1], table[..., 2].astype(bool)


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    side, slip = LAKES[kind]
    successors, goals, ends = _transitions(side, rng)
    steps = int(rng.choice([30, 50]))

    def train(configs: Sequence[Config]) -> Iterator[np.ndarray]:
        rate, horizon, exploration, anneal, optimism = (
            column(configs, name)[:, 0] for name in FAMILY.space
        )
        runs = np.arange(len(configs))
        values = optimism[:, None, None] * rng.uniform(0.9, 1, (len(runs), *ends.shape))
        states, ages = np.zeros((2, len(runs)), int)
        returns = RecentReturns(len(runs), environments=1, episodes=40)
        for step in range(steps):
            epsilon = exploration + (1 - exploration) * np.maximum(0, 1 - step / (anneal * steps))
            size = (MOVES_PER_STEP, len(runs))
            random = np.where(rng.random(size) < epsilon, rng.integers(4, size=size), -1)
            slips = rng.choice([-1, 0, 1], size, p=[slip / 2, 1 - slip, slip / 2])
            for explored, slipped in zip(random, slips, strict=True):
                actions = np.where(explored < 0, values[runs, states].argmax(1), explored)
                move = (states, (actions + slipped) % 4)
                following, ended = successors[move], ends[move]
                target = goals[move] + ~ended * (1 - horizon) * values[runs, following].max(1)
                values[runs, states, actions] += rate * (target - values[runs, states, actions])
                over = ended | (ages + 1 == EPISODE_LIMIT)
                # The score also charges for slowness, or every run that is lucky would tie at 1.
                returns.add((goals[move] * (1 - MOVE_COST * ages))[:, None], over[:, None])
                states, ages = following * ~over, (ages + 1) * ~over
            yield returns.mean()

    return train


FAMILY = WorkloadFamily(
    name="q_learning",
    metric="episode_return",
    mode="max",
    space={
        "lr": logarithmic(0.01, 1.0),
        "one_minus_discount": logarithmic(3e-3, 0.3),
        "final_exploration": logarithmic(5e-3, 0.4),
        "exploration_share": uniform(0.02, 0.8),
        "initial_value": logarithmic(1e-3, 1.0),
    },
    make_task=_make_task,
    kinds=tuple(LAKES) * 6,
    runs=200,
)
