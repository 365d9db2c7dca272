"""A run at a glance, for a notebook."""

from collections import defaultdict
from itertools import product
from typing import TYPE_CHECKING, Any

from dabo.record import Record
from dabo.report import analysis, standing
from dabo.report.sources import Source, decisions_by_trial, record_of
from dabo.report.stories import best_report, state_of
from dabo.report.view import COLOURS, thinned, window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(source: Source) -> "Figure":
    """Every curve by its fate, and the best value against the steps spent."""
    from matplotlib import pyplot

    from dabo.report.fonts import choose_fonts

    record = record_of(source)
    figure, (curves, progress) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    # Left open, a notebook would show it twice.
    pyplot.close(figure)
    _draw_curves(curves, record)
    gains = analysis.gains(record)
    spent, values = [gain.spent for gain in gains], [gain.value for gain in gains]
    progress.step(spent, values, where="post", color=COLOURS["winner"])
    if (baseline := record.baseline) and baseline.value is not None:
        label = "baseline" if baseline.feasible else "baseline (infeasible)"
        progress.axhline(baseline.value, color="black", linestyle=":", label=label)
        progress.legend(frameon=False)
    if said := _standing(record):
        figure.suptitle(said, fontsize="medium", parse_math=False)
    metric, step = record.settings.metric, record.step_name
    for axes, x, y in ((curves, step, metric), (progress, f"spent ({step})", f"best {metric}")):
        axes.set_xlabel(x, parse_math=False)
        axes.set_ylabel(y, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    progress.set_yscale(curves.get_yscale())
    choose_fonts(figure)
    return figure


def _standing(record: Record) -> str:
    figures = standing.baseline_figures(record), standing.constraint_figures(record)
    best = "winner" if record.settings.complete else "leader"
    said = standing.sentences(*figures, record.settings.metric, record.step_name, best)
    labels = {"Nearest": "No trial meets them. Nearest"}
    return "\n".join(f"{labels.get(label, label)}: {text}" for label, text in said.items())


def _draw_curves(axes: "Axes", record: Record) -> None:
    from matplotlib.collections import LineCollection

    best, decisions = record.best(), decisions_by_trial(record)
    groups = defaultdict(list)
    for index, trial in enumerate(record.trials):
        if reports := thinned(trial.reports, 400):
            state = state_of(record, trial, decisions[index])
            points = [(record.progress(report.step), report.value) for report in reports]
            own = best_report(record, index)
            infeasible = own is not None and own.step in trial.excesses
            groups["winner" if best and trial is best[0] else state, infeasible].append(points)
    for state, infeasible in filter(groups.__contains__, product(reversed(COLOURS), (True, False))):
        lines, colour = groups[state, infeasible], COLOURS[state]
        label = f"{state}{', infeasible' * infeasible} ({len(lines)})"
        label, width = (state, 2.2) if state == "winner" else (label, 0.9)
        style: Any = {
            "colors": colour,
            "linewidths": width,
            "linestyles": "--" if infeasible else "-",
        }
        axes.add_collection(LineCollection(lines, label=label, **style))
        axes.scatter([line[-1][0] for line in lines], [line[-1][1] for line in lines], 9, colour)
    values = ([value for _, value in line] for lines in groups.values() for line in lines)
    low, high, log = window(values, record.settings.mode)
    axes.set(yscale="log" if log else "linear", ylim=(low, high))
    if groups:
        axes.legend(
            frameon=False, loc="upper right" if record.settings.mode == "min" else "lower right"
        )
