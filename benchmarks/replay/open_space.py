"""Searches of a surrogate: by DABO's proposals, and by peers."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dabo._history.events import Config
from dabo._history.settings import length_rule
from dabo.benchmarks.baselines.ray_tune import asha
from dabo.benchmarks.data.surrogate import Surrogate
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, Step, Tuner, play, unchanged

FEASIBLE_SHARE = 0.4
LATENCY_LIMIT = 20


class OpenSearch:
    """One seed's searches. Each gives the regret after every step."""

    def __init__(self, surrogate: Surrogate, seed: int, budget: int, **options: Any) -> None:
        self._surrogate, self._table = surrogate, surrogate.table
        self._seed, self.budget, self._options = seed, budget, options

    def dabo(self, **arguments: Any) -> np.ndarray:
        _, steps = self._dabo(**arguments) if arguments else self._plain
        return regret_of(self._table, [step.value for step in steps])

    def tpe(self) -> np.ndarray:
        return regret_of(self._table, [step.value for step in self._tpe()[1]])

    def one_line(self, samples: int, setup: Setup) -> np.ndarray:
        """As in the README: with `num_samples`, and neither a budget nor `max_t`."""
        _, steps = self._dabo(setup, samples=samples, budget=None, max_t=None, length_of=None)
        return self._regret(steps, setup)

    def asha(self, samples: int, setup: Setup, draw: int = 0) -> np.ndarray:
        pool = self._table.sample(samples, np.random.default_rng([self._seed, draw]))
        return self._regret(play(pool.rows, asha(pool, self._seed), setup), setup)

    def optuna(self, *, pair: bool) -> np.ndarray:
        """Under DABO's sampler and pruner, or TPE with halving. Only finished trials count."""
        from dabo.benchmarks.baselines.open_tpe import OpenTPE, dabo_pair

        parts = dabo_pair(self._table, self._seed, **self._options) if pair else None
        tuner, setup = OpenTPE(self._surrogate, self._seed, parts=parts), Setup(self.budget)
        return self._regret(play(tuner.rows, tuner, setup), unchanged(setup))

    def _regret(self, steps: Iterable[Step], setup: Setup) -> np.ndarray:
        table = self._surrogate.by_ends if setup.ends_only else self._table
        return regret_of(table, [step.result(setup.ends_only) for step in steps])

    def config_at(self, low: float, high: float) -> Config:
        """A configuration whose rank lies between these shares, 0 being the best."""
        ranked = np.argsort(self._table.best_losses)
        share = np.random.default_rng(self._seed).uniform(low, high)
        return self._table.rows[ranked[int(share * len(ranked))]].config

    def constrained(self) -> dict[str, np.ndarray]:
        """Regret among the feasible rows, under a limit on a made-up latency."""
        latency = Latency(self._surrogate)
        feasible = tuple(row for row in self._table.rows if latency.excess(row.config) <= 0)
        runs = {
            "DABO": self._dabo(
                constraints=[f"latency <= {LATENCY_LIMIT}"],
                metrics=lambda config, step: {"latency": latency(config)},
            ),
            "filtered": self._plain,
            "TPE": self._tpe(latency.excess),
        }
        return {
            name: regret_of(
                replace(self._table, rows=feasible),
                [s.value if latency.excess(rows[s.row].config) <= 0 else np.nan for s in steps],
            )
            for name, (rows, steps) in runs.items()
        }

    @cached_property
    def _plain(self) -> tuple[list[Row], list[Step]]:
        return self._dabo()

    def _dabo(self, setup: Setup | None = None, **arguments: Any) -> tuple[list[Row], list[Step]]:
        table, space = self._table, self._surrogate.space
        terms: dict[str, Any] = {"mode": table.mode, "max_t": table.max_t, "budget": self.budget}
        if table.length_key:
            terms["length_of"] = length_rule(table.length_key)
        terms |= self._options | arguments
        setup = setup or Setup(terms["budget"])
        backend = SimulatedBackend(
            [], setup, space=space, train=self._surrogate.row, seed=self._seed, **terms
        )
        return _played(backend.rows, backend, setup)

    def _tpe(self, *excess: Any) -> tuple[list[Row], list[Step]]:
        from dabo.benchmarks.baselines.open_tpe import OpenTPE

        with warnings.catch_warnings(action="ignore"):  # Optuna calls constraints experimental
            tuner = OpenTPE(self._surrogate, self._seed, *excess)
        return _played(tuner.rows, tuner, Setup(self.budget))


class Latency:
    """Rises toward the best configurations, so that the limit shuts the best of all out."""

    def __init__(self, surrogate: Surrogate) -> None:
        self._locate, table = surrogate.box.locate, surrogate.table
        points = np.array([self._locate(config) for config in table.configs])
        self._slopes = points[table.best_losses.argmin()] - points.mean(0)
        heights = points @ self._slopes
        self._level, self._spread = np.quantile(heights, FEASIBLE_SHARE), heights.std()

    def __call__(self, config: Config) -> float:
        height = (self._locate(config) @ self._slopes - self._level) / self._spread
        return LATENCY_LIMIT * float(np.exp(height / 2))

    def excess(self, config: Config) -> float:
        return self(config) - LATENCY_LIMIT


def regret_of(table: Table, values: Sequence[float]) -> np.ndarray:
    """A proposal may beat every row of the table, and then has no regret."""
    return table.regret(values).clip(0)


def _played(rows: list[Row], tuner: Tuner, setup: Setup) -> tuple[list[Row], list[Step]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DABO: ")  # advice on a trainable, which a table has not
        return rows, list(play(rows, tuner, setup))
