"""Two policies, or two sets of weights, on the same pools of every family's tuning tasks."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dabo._posterior.forecaster import network_at
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.replay.earlier import earlier_runs, remembered
from dabo.benchmarks.replay.lockstep import TableSearch, run_in_lock_step
from dabo.benchmarks.replay.methods import task_seed
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.sections.everyday import budgeted
from dabo.benchmarks.suites import Suites
from dabo.errors import DaboError
from dabo.policy import Policy, policy_named


class Arm(NamedTuple):
    policy: Policy
    model: Path | None = None
    earlier: int = 0
    """How many earlier runs it starts from."""


def parse_policy(text: str) -> Policy:
    """A name, changes to its fields, or both, with commas: `paper,growth=0.5`."""
    parts = [part.strip().partition("=") for part in text.split(",")]
    policy = policy_named(next((name for name, equals, _ in parts if not equals), "default"))
    kinds = {field.name: int if field.type is int else float for field in fields(policy)}
    try:
        changes: Any = {n.strip(): kinds[n.strip()](value) for n, equals, value in parts if equals}
    except (KeyError, ValueError):
        raise DaboError(f"{text!r} must set one of {', '.join(kinds)} to a number") from None
    return replace(policy, **changes)


def outcomes(tables: Sequence[Table], arm: Arm, pools: int, trials: float) -> np.ndarray:
    """[pools, area and final regret]. The pools are spread evenly over the tables."""
    searches, network = [], network_at(arm.model)
    for index in range(pools):
        table = tables[index % len(tables)]
        seed, setup = task_seed(table, index), budgeted(table, trials)
        assert setup.pool and setup.budget
        pool = table.sample(setup.pool, np.random.default_rng(seed))
        earlier = remembered(earlier_runs(table, tables, arm.earlier * (len(tables) > 1), seed))
        searches.append(TableSearch(pool, setup.budget, arm.policy, seed, network, earlier))
    run_in_lock_step(searches, network, arm.policy)
    return np.array([(regret.mean(), regret[-1]) for regret in map(TableSearch.regret, searches)])


def compare(
    families: Suites, arms: tuple[Arm, Arm], pools: int, trials: float, jobs: int | None = None
) -> list[dict[str, Any]]:
    """A row for each family, and one for all: the first arm's regret over the second's."""
    calls = {
        (name, side): (tables, arm, pools, trials)
        for name, tables in families.items()
        for side, arm in enumerate(arms)
    }
    found = dict(in_parallel(outcomes, calls, jobs, "Comparing"))
    pairs = {name: np.stack([found[name, 0], found[name, 1]]) for name in families}
    pairs["all"] = np.concatenate(list(pairs.values()), 1)
    return [
        {
            "Family": name,
            "Pools": len(ours),
            "Area": float(ours[:, 0].mean()),
            "Area / the other's": paired_ratio(ours[:, 0], theirs[:, 0]),
            "Final": float(ours[:, 1].mean()),
            "Final / the other's": paired_ratio(ours[:, 1], theirs[:, 1]),
        }
        for name, (ours, theirs) in pairs.items()
    ]
