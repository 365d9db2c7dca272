"""DA-LCE's evaluation: the last value of one curve, forecast from its start."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dabo.benchmarks.baselines.power_laws import fit_power_law
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.plots import line_style, panels
from dabo.benchmarks.replay.scores import ratio
from dabo.benchmarks.sections.accuracy import Outcomes
from dabo.benchmarks.sections.curve_groups import GROUPS, difficulty_groups
from dabo.extrapolation import extrapolate
from dabo.forecast import Forecast
from dabo.training.progress import progress_bar

SHARES = (0.05, 0.1, 0.2, 0.3)
HEADLINE = "10%"
SHORTEST = 10
LAST_VALUE = "Last value"
ARMS = {
    "LC-PFN-style (neither part)": "cd-none",
    "Diffusion prior only": "cd-diffusion",
    "Dynamics token only": "cd-dynamics",
    "Both parts": "cd-both",
}


class Question(NamedTuple):
    start: np.ndarray
    to_step: int
    table: Table


Forecaster = Callable[[Sequence[Question]], Sequence[Forecast | float]]
Results = dict[float, dict[str, Outcomes]]
"""By share of the curve seen, then by forecaster."""


def _network(questions: Sequence[Question], model: Path | None = None) -> list[Forecast]:
    made: dict[int, Forecast] = {}
    for mode in {question.table.mode for question in questions}:
        asked = {index: q for index, q in enumerate(questions) if q.table.mode == mode}
        starts, ends = [q.start for q in asked.values()], [q.to_step for q in asked.values()]
        made.update(zip(asked, extrapolate(starts, ends, mode=mode, model=model), strict=True))
    return [made[index] for index in range(len(questions))]


def _forecasters(bench: Bench) -> dict[str, Forecaster]:
    forecasters: dict[str, Forecaster] = {
        "DA-LCE": _network,
        LAST_VALUE: lambda questions: [float(q.start[-1]) for q in questions],
        "Power law": lambda questions: [fit_power_law(q.start, q.to_step) for q in questions],
    }
    arms = bench.ablated(ARMS)
    return forecasters | {arm: partial(_network, model=path) for arm, path in arms.items()}


def _draw_curves(tables: Sequence[Table], count: int) -> Iterator[tuple[np.ndarray, Table]]:
    """Runs that stay finite, equally many from each task that has enough."""
    rng = np.random.default_rng(0)
    for table in tables:
        curves = [
            row.curve for row in table.rows if not row.diverged and len(row.curve) >= SHORTEST
        ]
        for index in rng.permutation(len(curves))[: -(-count // len(tables))]:
            yield curves[index], table


def _judge(
    suite: str, runs: Sequence[tuple[np.ndarray, Table]], forecasters: dict[str, Forecaster]
) -> Results:
    results: Results = {}
    truths = [curve[-1] for curve, _ in runs]
    with progress_bar(f"Extrapolating {suite}", len(SHARES)) as advance:
        for share in SHARES:
            questions = [
                Question(curve[: max(1, int(share * len(curve) + 0.5))], len(curve), table)
                for curve, table in runs
            ]
            results[share] = {
                label: Outcomes.of(forecaster(questions), truths)
                for label, forecaster in forecasters.items()
            }
            advance(len(results))
    return results


def measure(bench: Bench) -> Figures:
    forecasters = _forecasters(bench)
    results: dict[str, Results] = {}
    curves: list[np.ndarray] = []
    for suite, tables in (bench.suites | bench.unseen).items():
        if runs := list(_draw_curves(tables, bench.forecasts)):
            results[suite] = _judge(suite, runs, forecasters)
            curves += [table.sign * curve for curve, table in runs]
    if not results:
        return {}
    _plot(bench.out / "extrapolation.png", results, list(forecasters))
    groups = difficulty_groups(curves)
    by_suite = [
        row
        for suite, by_share in results.items()
        for share in SHARES
        for row in _rows({"Suite": suite}, share, by_share[share])
    ]
    by_group = list(_group_rows(results, groups))
    suite_headline, group_headline = (
        [row for row in rows if row["Seen"] == HEADLINE] for rows in (by_suite, by_group)
    )
    return _summaries(suite_headline + group_headline) | {
        "extrapolation": suite_headline,
        "extrapolation-groups": group_headline,
        "extrapolation-all": by_suite,
        "extrapolation-groups-all": by_group,
    }


def _summaries(rows: Sequence[dict[str, Any]]) -> Figures:
    """Capped MAPE, one column a forecaster: DA-LCE and its baselines, then the ablated networks."""
    main: dict[Any, dict[str, Any]] = {}
    ablated: dict[Any, dict[str, Any]] = {}
    for row in rows:
        label, curves = row["Forecaster"], row.get("Suite", row.get("Curves"))
        cells = (ablated if label in ARMS else main).setdefault(curves, {"Curves": curves})
        if label == "DA-LCE":
            cells["DA-LCE's 90% coverage"] = row["90% coverage"]
        cells[label] = row["Capped MAPE"]
    return {"extrapolation-summary": [*main.values()], "extrapolation-parts": [*ablated.values()]}


def _group_rows(results: dict[str, Results], groups: np.ndarray) -> Iterator[dict[str, Any]]:
    for share in SHARES:
        suites = [by_share[share] for by_share in results.values()]
        pooled = {label: Outcomes.join([suite[label] for suite in suites]) for label in suites[0]}
        yield from _rows({"Curves": f"all ({len(groups)})"}, share, pooled)
        for group in GROUPS:
            if (chosen := groups == group).any():
                outcomes = {label: outcome.where(chosen) for label, outcome in pooled.items()}
                yield from _rows({"Curves": f"{group} ({chosen.sum()})"}, share, outcomes)


def _rows(
    heading: dict[str, str], share: float, outcomes: dict[str, Outcomes]
) -> Iterator[dict[str, Any]]:
    for label, outcome in outcomes.items():
        against = ratio(outcome.capped_mape, outcomes[LAST_VALUE].capped_mape)
        row = {**heading, "Seen": f"{share:.0%}", "Forecaster": label}
        yield row | {"Capped MAPE / last value's": against} | outcome.summary()


def _plot(path: Path, results: dict[str, Results], labels: list[str]) -> None:
    with panels(path, list(results), "Share of the curve seen", "Capped MAPE") as axes:
        for panel, by_share in zip(axes, results.values(), strict=True):
            for label in labels:
                errors = [by_share[share][label].capped_mape for share in SHARES]
                panel.plot(SHARES, errors, marker=".", label=label, **line_style(label, labels))
            panel.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES])
            panel.set_ylim(bottom=0)
