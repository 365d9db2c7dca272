"""The two jobs of `dabo replay`: regret on a benchmark, and the search for a user's best run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dabo.benchmarks.figures import Figures
from dabo.benchmarks.own_runs import Experiment, finding_rows
from dabo.benchmarks.plots import plot_curves
from dabo.benchmarks.replay.comparison import comparison_rows, regrets_of
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.runner import Runner
from dabo.benchmarks.replay.simulation import BUDGET, Setup
from dabo.benchmarks.suites import Suites
from dabo.logs import Runs


def replay_suites(
    suites: Suites, methods: Sequence[Method], seeds: int, setup: Setup, runner: Runner, plot: Path
) -> Figures:
    budget = setup.budget or BUDGET
    setup = replace(setup, budget=budget)
    traces = runner.compare(suites, methods, setup, lambda tables, method: seeds)
    regrets = {suite: regrets_of(traces[suite], budget) for suite in suites}
    plot_curves(plot, regrets, "Regret", log=True)
    return {"regret": [row for s in suites for row in comparison_rows(s, traces[s], budget)]}


def replay_runs(
    runs: Runs, methods: Sequence[Method], seeds: int, setup: Setup, runner: Runner, plot: Path
) -> tuple[Figures, list[str]]:
    """The figures, and sentences on how far to trust them."""
    experiment = Experiment.of(runs)
    setup = replace(setup, budget=setup.budget or experiment.steps, until_best=True)
    suites = {runs.metric: [experiment.table]}
    (traces,) = runner.compare(suites, methods, setup, lambda tables, method: seeds).values()
    longest = max(len(trace.rows) for (replays,) in traces.values() for trace in replays)
    label = "Regret (0: your best run, 1: your median run)"
    plot_curves(plot, {runs.metric: regrets_of(traces, longest)}, label)
    figures = {"experiment": [experiment.facts], "replay": finding_rows(traces, experiment.steps)}
    return figures, experiment.notes
