"""The picture of `dabo forecast`: curves so far, and their forecast bands."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dabo._text import printable
from dabo.errors import DaboError
from dabo.report.fonts import choose_fonts
from dabo.report.run_forecasts import RunForecast, RunForecasts
from dabo.report.view import COLOURS, window

MOST_BANDS = 8
MOST_CURVES = 300


def draw_forecasts(forecasts: RunForecasts, ranked: Sequence[RunForecast], path: Path) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    if path.suffix.lower()[1:] not in figure.canvas.get_supported_filetypes():
        raise DaboError(f"--out must end in .png, .svg or .pdf, got {path.name}")
    axes, shown = figure.subplots(), ranked[:MOST_CURVES]
    going = [one.run for one in shown if one.state == "forecast"][:MOST_BANDS]
    for run in (one.run for one in shown if one.run not in going):
        axes.plot(run.steps, run.values, color=COLOURS["killed"], linewidth=0.8, alpha=0.6)
    spans = [one.run.values for one in shown]
    lines, labels = [], []
    for run in going:
        steps, (low, median, high) = forecasts.band(run)
        lines += axes.plot(run.steps, run.values, marker="." if len(run.steps) < 30 else "")
        axes.plot(steps, median, "--", color=lines[-1].get_color())
        axes.fill_between(steps, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
        labels.append(printable(run.name[-40:]).replace("$", r"\$"))
        spans.append(np.concatenate([run.values, median, low if forecasts.sign > 0 else high]))
    lines.append(axes.axhline(forecasts.best, color="black", linewidth=0.8, linestyle=":"))
    figure.legend(lines, [*labels, "best so far"], loc="outside right upper", frameon=False)
    lowest, highest, log = window(spans, forecasts.runs.mode)
    axes.set(yscale="log" if log else "linear", ylim=(lowest, highest))
    axes.set_xlabel(forecasts.runs.step, parse_math=False)
    axes.set_ylabel(forecasts.runs.metric, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    choose_fonts(figure)
    figure.savefig(path, dpi=130)
