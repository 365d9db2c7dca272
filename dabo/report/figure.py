"""A run at a glance, for a notebook."""

from collections import defaultdict
from typing import TYPE_CHECKING

from dabo.record import Record
from dabo.report import analysis
from dabo.report.sources import Source, decisions_by_trial, record_of
from dabo.report.stories import state_of, step_name
from dabo.report.view import COLOURS, thinned, window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(source: Source) -> "Figure":
    """Every curve by its fate, and the best value against the steps spent."""
    from matplotlib import pyplot

    record = record_of(source)
    figure, (curves, progress) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    # Left open, a notebook would show it twice.
    pyplot.close(figure)
    _draw_curves(curves, record)
    gains = analysis.gains(record)
    spent, values = [gain.spent for gain in gains], [gain.value for gain in gains]
    progress.step(spent, values, where="post", color=COLOURS["winner"])
    metric, step = record.settings["metric"], step_name(record)
    for axes, x, y in ((curves, step, metric), (progress, f"spent ({step})", f"best {metric}")):
        axes.set_xlabel(x, parse_math=False)
        axes.set_ylabel(y, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    progress.set_yscale(curves.get_yscale())
    return figure


def _draw_curves(axes: "Axes", record: Record) -> None:
    from matplotlib.collections import LineCollection

    best, decisions = record.best(), decisions_by_trial(record)
    groups = defaultdict(list)
    for index, trial in enumerate(record.trials):
        if reports := thinned(trial.reports, 400):
            state = state_of(record, trial, decisions[index])
            points = [(record.progress(report.step), report.value) for report in reports]
            groups["winner" if best and trial is best[0] else state].append(points)
    for state in filter(groups.__contains__, reversed(COLOURS)):
        lines, colour = groups[state], COLOURS[state]
        label, width = (state, 2.2) if state == "winner" else (f"{state} ({len(lines)})", 0.9)
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=width, label=label))
        axes.scatter([line[-1][0] for line in lines], [line[-1][1] for line in lines], 9, colour)
    values = ([value for _, value in line] for lines in groups.values() for line in lines)
    low, high, log = window(values, record.settings["mode"])
    axes.set(yscale="log" if log else "linear", ylim=(low, high))
    if groups:
        axes.legend(
            frameon=False, loc="upper right" if record.settings["mode"] == "min" else "lower right"
        )
