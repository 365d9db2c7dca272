"""Panels of mean curves, with a band of one standard error."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dabo.benchmarks.replay.scores import standard_error
from dabo.report.fonts import choose_fonts

PANELS_ACROSS = 3
_OURS = "#d62728"
_OTHERS = [colormaps["tab10"](index) for index in (0, 7, 2, 1, 4, 9, 5, 8, 6)]


def line_style(label: str, labels: Sequence[str]) -> dict[str, Any]:
    """The first of `labels` stands out."""
    index = labels.index(label)
    color = _OTHERS[(index - 1) % len(_OTHERS)] if index else _OURS
    return {"color": color, "linewidth": 1.3 if index else 2.4, "zorder": 2 if index else 3}


@contextmanager
def panels(path: Path, titles: Sequence[str], x_label: str, y_label: str) -> Iterator[list[Axes]]:
    """One panel for each title. On leaving, the figure gets one legend and is saved."""
    across = min(len(titles), PANELS_ACROSS)
    down = math.ceil(len(titles) / across)
    figure = Figure(figsize=(max(4.2 * across, 7), 3.3 * down + 0.6), layout="constrained")
    axes = [figure.add_subplot(down, across, index + 1) for index in range(len(titles))]
    for index, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        panel.set_title(title, parse_math=False)
        panel.set(xlabel=x_label, ylabel="" if index % across else y_label)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    yield axes
    lines = {
        line.get_label(): line for panel in axes for line in panel.get_legend_handles_labels()[0]
    }
    figure.legend(handles=lines.values(), loc="outside lower center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    choose_fonts(figure)
    figure.savefig(path, dpi=110)


def plot_curves(
    path: Path, curves: Mapping[str, Mapping[str, np.ndarray]], y_label: str, *, log: bool = False
) -> None:
    """`curves[panel][method]` is [task, seed, step]."""
    labels = list(dict.fromkeys(label for methods in curves.values() for label in methods))
    with panels(path, list(curves), "Training steps", y_label) as axes:
        for panel, methods in zip(axes, curves.values(), strict=True):
            for label, samples in methods.items():
                mean, error = samples.mean(axis=(0, 1)), np.nan_to_num(standard_error(samples))
                steps, style = np.arange(1, len(mean) + 1), line_style(label, labels)
                panel.plot(steps, mean, label=label, **style)
                panel.fill_between(
                    steps, mean - error, mean + error, color=style["color"], alpha=0.15, linewidth=0
                )
            # A method that always finds the optimum would fall off a logarithmic axis.
            lowest = min(samples[..., -1].mean() for samples in methods.values())
            if log and lowest > 0:
                panel.set(yscale="log", ylim=(0.6 * lowest, 1.1))
                panel.yaxis.set_major_formatter("{x:g}")
            panel.margins(x=0)
