"""Whether DABO's intervals hold the final value, given the history of a search."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from dabo.benchmarks.baselines.power_laws import ensemble_forecasts
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.plots import line_style, panels
from dabo.benchmarks.sections.accuracy import Outcomes
from dabo.benchmarks.sections.curve_groups import difficulty_groups
from dabo.forecast import Forecast
from dabo.study import Study
from dabo.training.progress import progress_bar

OBSERVATIONS = 400
History = dict[int, int]
"""The steps observed of each started row."""
Forecaster = Callable[[Table, History, int], list[Forecast]]


def draw_history(table: Table, rng: np.random.Generator) -> History:
    """Random rows, each cut at a log-uniform length short of the task's end."""
    history: History = {}
    for row in rng.permutation(len(table.rows)).tolist():
        history[row] = min(int(table.max_t ** rng.random()), len(table.rows[row].curve))
        if sum(history.values()) >= OBSERVATIONS:
            break
    return history


def _scored(table: Table, history: History) -> np.ndarray:
    """Which of a history's runs stay finite, and have not shown their final value yet."""
    runs = [(table.rows[row], seen) for row, seen in history.items()]
    return np.array([not run.diverged and seen < len(run.curve) for run, seen in runs])


def _draw_histories(tables: Sequence[Table], forecasts: int) -> Iterator[tuple[Table, History]]:
    rng = np.random.default_rng(0)
    usable = [t for t in tables if any(len(r.curve) > 1 and not r.diverged for r in t.rows)]
    for table in cycle(usable[index] for index in rng.permutation(len(usable))):
        history = draw_history(table, rng)
        yield table, history
        forecasts -= _scored(table, history).sum()
        if forecasts <= 0:
            return


def study_forecasts(table: Table, history: History, seed: int, **options: Any) -> list[Forecast]:
    study = Study(
        mode=table.mode, max_t=table.max_t, candidates=table.configs, seed=seed, **options
    )
    for row, length in history.items():
        for step, value in enumerate(table.rows[row].curve[:length].tolist(), 1):
            study.tell(row, step, value)
    return [
        study.forecast(row, len(table.rows[row].curve)) if scored else Forecast.certain(0)
        for row, scored in zip(history, _scored(table, history), strict=True)
    ]


def _judge(
    suite: str, tables: Sequence[Table], forecasters: Mapping[str, Forecaster], count: int
) -> tuple[dict[str, Outcomes], list[np.ndarray]]:
    """Each forecaster's outcomes, and the curves that they are about."""
    histories = list(_draw_histories(tables, count))
    curves: list[np.ndarray] = []
    truths: list[float] = []
    forecasts: dict[str, list[Forecast]] = {label: [] for label in forecasters}
    with progress_bar(f"Forecasting {suite}", max(len(histories), 1)) as advance:
        for seed, (table, history) in enumerate(histories):
            scored = np.flatnonzero(_scored(table, history))
            runs = [table.rows[row].curve for row in np.array(list(history))[scored]]
            curves += [table.sign * curve for curve in runs]
            truths += [curve[-1] for curve in runs]
            for label, forecaster in forecasters.items():
                made = forecaster(table, history, seed) if runs else []
                forecasts[label] += [made[index] for index in scored]
            advance(seed + 1)
    return {label: Outcomes.of(made, truths) for label, made in forecasts.items() if made}, curves


def measure(bench: Bench) -> Figures:
    forecasters: dict[str, Forecaster] = {"DA-PFN": partial(study_forecasts, **bench.options)}
    arms = {"Ablation: with difficulty": "full", "Ablation: without difficulty": "no-difficulty"}
    for label, path in bench.ablated(arms).items():
        forecasters[label] = partial(study_forecasts, model=path)
    forecasters["Power-law ensemble"] = ensemble_forecasts

    rows = []
    pooled: dict[str, dict[str, list[Outcomes]]] = {"easy": {}, "hard": {}}
    for suite, tables in (bench.suites | bench.unseen).items():
        outcomes, curves = _judge(suite, tables, forecasters, bench.forecasts)
        groups = difficulty_groups(curves) if curves else np.array([])
        for label, outcome in outcomes.items():
            row = {"Suite": suite, "Forecaster": label, "Forecasts": len(curves)}
            row["90% coverage"] = outcome.coverage()
            row["Ended below"], row["Ended above"] = outcome.misses()
            for group, found in pooled.items():
                if (groups == group).any():
                    found.setdefault(label, []).append(outcome.where(groups == group))
                    row[f"on {group} curves"] = found[label][-1].coverage()
            summary = outcome.summary()
            rows.append(row | {key: summary[key] for key in ("Capped MAPE", "Log-likelihood")})
    _plot(bench, pooled, list(forecasters))
    summary_rows = [row for row in rows if row["Forecaster"] not in arms]
    return {"calibration-summary": summary_rows, "calibration": rows}


def _plot(bench: Bench, pooled: dict[str, dict[str, list[Outcomes]]], labels: list[str]) -> None:
    shares = np.linspace(0, 0.98, 50)
    titles = [f"{group.capitalize()} curves" for group in pooled]
    path = bench.out / "calibration.png"
    with panels(path, titles, "Stated share of the interval", "Share of values held") as axes:
        for panel, found in zip(axes, pooled.values(), strict=True):
            panel.plot([0, 1], [0, 1], "k:", linewidth=1)
            for label, suites in found.items():
                held = [np.mean([outcome.coverage(s) for outcome in suites]) for s in shares]
                panel.plot(shares, held, label=label, **line_style(label, labels))
