"""Two policies, or two sets of weights, on the same pools of every family's tuning tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dabo.benchmarks.data.table import Table
from dabo.benchmarks.replay.earlier import earlier_runs, remembered
from dabo.benchmarks.replay.methods import Method, task_seed
from dabo.benchmarks.replay.runner import Request, Runner
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.replay.simulation import Setup, unchanged
from dabo.benchmarks.sections.everyday import budgeted
from dabo.benchmarks.suites import Suites
from dabo.errors import DaboError
from dabo.policy import Policy, policy_named

_MEASURES = ("Area", "Final", "Full trials")


class Terms(NamedTuple):
    pools: int
    trials: float = 10
    """The budget, in full trials."""
    samples: int | None = None
    """The size of a pool that is searched with no budget, in its place."""
    stop_only: bool = False

    def setup(self, table: Table) -> Setup:
        setup = Setup(None, pool=self.samples) if self.samples else budgeted(table, self.trials)
        return unchanged(setup) if self.stop_only else setup


class Arm(NamedTuple):
    policy: Policy
    model: Path | None = None
    earlier: int = 0
    """How many earlier runs it starts from."""

    def method(self, **options: Any) -> Method:
        return Method("dabo", {"policy": self.policy, "model": self.model} | options)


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


def requests(tables: Sequence[Table], arm: Arm | None, terms: Terms) -> Iterator[Request]:
    """One for each pool, spread evenly over the tables. With no `arm` they are ASHA's."""
    method = arm.method() if arm else Method("asha")
    for index in range(terms.pools):
        table = tables[index % len(tables)]
        if arm and arm.earlier and len(tables) > 1:
            runs = earlier_runs(table, tables, arm.earlier, task_seed(table, index))
            method = arm.method(earlier=remembered(runs, table))
        yield Request(table, method, index // len(tables), terms.setup(table))


def outcomes(asked: Sequence[Request], runner: Runner) -> np.ndarray:
    """[requests, _MEASURES]"""
    found = []
    for (table, *_, setup), trace in zip(asked, runner.traces(asked), strict=True):
        regret = trace.regret_over(setup.budget or len(trace.rows))
        found.append((regret.mean(), regret[-1], len(trace.rows) / table.max_t))
    return np.array(found)


def compare(
    families: Suites, arms: tuple[Arm, Arm | None], terms: Terms, runner: Runner
) -> list[dict[str, Any]]:
    """A row for each family, and one for all: the first arm's figures over the second's."""
    asked = [each for own in families.values() for a in arms for each in requests(own, a, terms)]
    found = outcomes(asked, runner).reshape(len(families), len(arms), terms.pools, -1)
    pairs = dict(zip(families, found, strict=True))
    pairs["all"] = np.concatenate(list(pairs.values()), 1)
    rows = []
    for name, both in pairs.items():
        row: dict[str, Any] = {"Family": name, "Pools": both.shape[1]}
        for measure in _MEASURES[1:] if terms.samples else _MEASURES[:2]:
            ours, theirs = both[..., _MEASURES.index(measure)]
            row[measure] = float(ours.mean())
            row[f"{measure} / the other's"] = paired_ratio(ours, theirs)
        rows.append(row)
    return rows
