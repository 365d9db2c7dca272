"""The replay as a gymnasium environment, for trying other policies."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dabo.benchmarks.baselines.dimensions import Box
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.replay.simulation import BUDGET
from dabo.errors import DaboError

Observation = dict[str, np.ndarray]
_LARGEST = float(np.finfo(np.float32).max)


class ReplayEnv(gymnasium.Env[Observation, Any]):
    """Each action trains one row of a table for one step, until `budget` steps are spent.

    An observation holds, for each row, its `config` in the unit box, the `steps` seen, the
    `last` and `best` loss among them (the metric, negated if higher is better; 0 before the
    first), whether it has `diverged`, and whether it is `available`. Choosing a row that has
    ended wastes the step. The reward is the fall in regret, so an episode's sum is one minus
    its final regret. It is computed from the whole table: learn from it, but do not act on it.
    """

    def __init__(self, table: Table, budget: int = BUDGET) -> None:
        if budget < 1:
            raise DaboError(f"budget must be at least 1, not {budget}")
        self.table, self.budget = table, budget
        coordinates = Box(table).coordinates.astype(np.float32)
        count = len(table.rows)
        self._configs = coordinates if coordinates.size else np.zeros((count, 1), np.float32)
        self.action_space = spaces.Discrete(count)
        fields: Any = spaces.Dict(
            config=spaces.Box(0, 1, self._configs.shape),
            steps=spaces.Box(0, table.max_t, (count,), np.int64),
            last=spaces.Box(-_LARGEST, _LARGEST, (count,), np.float64),
            best=spaces.Box(-_LARGEST, _LARGEST, (count,), np.float64),
            diverged=spaces.MultiBinary(count),
            available=spaces.MultiBinary(count),
        )
        self.observation_space = fields
        self.reset()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        count = len(self.table.rows)
        self._state: Observation = {
            "config": self._configs,
            "steps": np.zeros(count, np.int64),
            "last": np.zeros(count),
            "best": np.zeros(count),
            "diverged": np.zeros(count, np.int8),
            "available": np.ones(count, np.int8),
        }
        self._spent, self._regret = 0, 1.0
        return self._observe(), {"regret": self._regret, "spent": self._spent}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"an action is a row from 0 to {len(self.table.rows) - 1}: {action!r}")
        before = self._regret
        self._spent += 1
        if self._state["available"][action]:
            self._train(int(action))
        terminated = self._spent >= self.budget or not self._state["available"].any()
        info = {"regret": self._regret, "spent": self._spent}
        return self._observe(), before - self._regret, terminated, False, info

    def _train(self, row: int) -> None:
        state, curve = self._state, self.table.rows[row].curve
        value = curve[state["steps"][row]]
        state["steps"][row] += 1
        state["available"][row] = state["steps"][row] < len(curve)
        if np.isnan(value):
            state["diverged"][row] = True
            return
        loss = np.clip(self.table.sign * value, -_LARGEST, _LARGEST)
        state["last"][row] = loss
        state["best"][row] = loss if state["steps"][row] == 1 else min(loss, state["best"][row])
        self._regret = min(self._regret, float(self.table.regret([value])[0]))

    def _observe(self) -> Observation:
        return {name: array.copy() for name, array in self._state.items()}
