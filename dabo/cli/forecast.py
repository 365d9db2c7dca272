"""`dabo forecast`: where the curves in a log will end."""

import json
import math
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dabo._text import printable
from dabo.cli.log_options import Metric, Mode, RunColumn, Step, StudyName
from dabo.errors import DaboError

if TYPE_CHECKING:
    from dabo.report.run_forecasts import RunForecast, RunForecasts

MOST_ROWS = 50
_PICTURE = "dabo-forecast.png"


def register(app: typer.Typer) -> None:
    app.command()(forecast)


def forecast(
    file: Annotated[
        str,
        typer.Argument(
            help="A CSV, JSON or Parquet file, or the logs of Ray Tune, Hugging Face, Lightning, "
            "Ultralytics, TensorBoard, MLflow, Weights & Biases or Optuna."
        ),
    ],
    to_step: Annotated[
        float | None,
        typer.Option(
            help="The step to forecast. [default: the planned end, else the longest run's]"
        ),
    ] = None,
    metric: Metric = None,
    mode: Mode = None,
    step: Step = None,
    run: RunColumn = None,
    study: StudyName = None,
    plot: Annotated[
        bool, typer.Option("--plot", help=f"Draw the forecasts, to {_PICTURE}.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Draw them to this .png, .svg or .pdf file, or folder.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="Other CD-PFN weights.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Extrapolate the learning curves in a log: each one's end, and its chance to beat the best."""
    from dabo.logs import read_runs

    # Before torch is imported, so that a file that cannot be read is refused at once.
    runs = read_runs(file, metric=metric, mode=mode, step=step, run=run, study=study)
    if runs.declared.score == "last" and all(len(own.steps) < 2 for own in runs.runs):
        why = runs.notes[0] if runs.notes else "The objective must call trial.report(value, step)."
        raise DaboError(f"{runs.source} has no curves to forecast. {why}")

    from dabo.report.run_forecasts import RunForecasts

    forecasts = RunForecasts(runs, to_step, model)
    ranked = _ranked(forecasts)
    picture = None
    if plot or out:
        from dabo.report.run_forecasts_plot import draw_forecasts

        picture = out if out and out.suffix and not out.is_dir() else (out or Path()) / _PICTURE
        draw_forecasts(forecasts, ranked, picture)
    if as_json:
        typer.echo(json.dumps(_figures(forecasts, ranked, picture), indent=2))
    else:
        typer.echo(_text(forecasts, ranked, picture))


def _ranked(forecasts: "RunForecasts") -> list["RunForecast"]:
    from dabo.training.progress import progress_bar

    found, count = [], len(forecasts.runs.runs)
    bar = progress_bar("Forecasting", count) if count > 1000 else nullcontext(lambda done: None)
    with bar as advance:
        for forecast in forecasts:
            found.append(forecast)
            advance(len(found))
    sign = forecasts.sign
    return sorted(found, key=lambda one: math.inf if one.expected is None else sign * one.expected)


def _figures(forecasts: "RunForecasts", ranked: list["RunForecast"], picture: Path | None) -> Any:
    runs = forecasts.runs
    return {
        "metric": runs.metric,
        "mode": runs.mode,
        "step": runs.step,
        "to_step": forecasts.to_step,
        "best": forecasts.best,
        "runs": [
            {
                "run": one.run.name,
                "state": one.state,
                "to_step": one.to_step,
                "last_step": one.last_step,
                "last_value": one.last_value,
                **{name: getattr(one, name) for name in ("expected", "low", "high", "chance")},
            }
            for one in ranked
        ],
        "notes": forecasts.notes,
        "plot": picture and str(picture),
    }


def _text(forecasts: "RunForecasts", ranked: list["RunForecast"], picture: Path | None) -> str:
    runs = forecasts.runs
    target = f"{runs.step} {forecasts.to_step:.10g}"
    header = ["run", runs.step, "latest", f"at {target}", "90% interval", "chance to beat best"]
    # With too many to show, the ones that are still going are the ones in question.
    shown = set(map(id, sorted(ranked, key=lambda one: one.state != "forecast")[:MOST_ROWS]))
    rows = [header, *(_row(one, forecasts.to_step) for one in ranked if id(one) in shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    better = "lower" if runs.mode == "min" else "higher"
    lines = [f"{runs.metric}: {better} is better, and the best so far is {forecasts.best:.5g}.", ""]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    notes = list(forecasts.notes)
    if len(ranked) > MOST_ROWS:
        notes.append(f"{len(ranked) - MOST_ROWS:,} more runs are not shown: --json has them all.")
    if picture:
        notes.append(f"The plot is {picture}")
    return "\n".join(map(printable, [*lines, *([""] if notes else []), *notes]))


def _row(one: "RunForecast", to_step: float) -> list[str]:
    def figure(value: float | None, digits: int = 4) -> str:
        return "" if value is None else f"{value:.{digits}g}"

    name = one.run.name if len(one.run.name) <= 48 else f"{one.run.name[:45]}..."
    row = [name, figure(one.last_step, 10), figure(one.last_value), figure(one.expected)]
    if one.expected is not None and one.to_step != to_step:
        row[-1] += f" (at {one.to_step:.10g})"
    if one.chance is None:
        return [*row, one.state, ""]
    chance = (
        "<0.1%" if one.chance < 0.001 else ">99.9%" if one.chance > 0.999 else f"{one.chance:.1%}"
    )
    return [*row, f"{figure(one.low)} to {figure(one.high)}", chance]
