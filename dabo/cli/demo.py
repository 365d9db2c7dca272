"""`dabo demo`."""

import io
import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Self

import typer

from dabo.errors import DaboError

SECONDS_BETWEEN_LINES = 3


class DemoProgress:
    """One live line on a terminal. In a log, a line for each stage, and one every few seconds."""

    def __init__(self, samples: int) -> None:
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

        console = Console(stderr=True)
        self._live = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            "{task.description}",
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )
        self._task = self._live.add_task("", total=None)
        self._samples = samples
        self._started = self._printed = time.monotonic()
        self.accuracies: dict[tuple[str, int], float] = {}
        """By trial and epoch."""

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._live.disable:
            self._live.stop()

    def stage(self, text: str) -> None:
        self._live.update(self._task, description=text, refresh=True)
        self._printed = time.monotonic()
        if self._live.disable:
            print(f"{self._printed - self._started:4.0f} s  {text}", file=sys.stderr, flush=True)

    def epoch(self, result: dict[str, Any]) -> None:
        self.accuracies[result["trial_id"], result["epoch"]] = result["accuracy"]
        tried, epochs = len({trial for trial, _ in self.accuracies}), len(self.accuracies)
        text = (
            f"Samples tried: {tried} of {self._samples}, epochs: {epochs}, "
            f"best accuracy: {max(self.accuracies.values()):.1%}"
        )
        if epochs == 1 or time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self.stage(text)
        else:
            self._live.update(self._task, description=text)


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    samples: Annotated[int, typer.Option(min=1, help="Configurations to choose from.")] = 64,
    epochs: Annotated[int, typer.Option(min=1, help="Length of a full trial.")] = 40,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the samples.")] = 0,
    out: Annotated[Path, typer.Option(help="Folder for the experiment.")] = Path("dabo-demo"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Tune a small network through Ray Tune; print the winner and what it cost."""
    print(
        f"Tuning a network on scikit-learn's digits: {samples} samples, up to {epochs} epochs each",
        file=sys.stderr,
    )
    # Tune and the scheduler print while the progress line is up; their text follows it.
    printed = io.StringIO()
    with DemoProgress(samples) as progress, redirect_stdout(printed):
        progress.stage("Loading PyTorch and Ray")
        from dabo.report.totals import Totals
        from dabo.schedulers.demo import run_demo

        record = run_demo(out, samples, epochs, seed, progress.stage, progress.epoch)
    if (best := record.best()) is None:
        raise DaboError("no trial reported a finite loss: try more --samples or another --seed")
    (winner, report), totals = best, Totals.of(record)
    accuracy = progress.accuracies[winner.id, report.step]
    if not as_json:
        print(f"{printed.getvalue().strip()}\nThe winner's validation accuracy is {accuracy:.1%}.")
        return
    figures = {
        "winner": {"config": winner.config, "loss": report.value, "accuracy": accuracy},
        "trials": dict(totals.fates),
        "epochs_trained": totals.spent,
        "epochs_without_dabo": totals.full_cost,
        "compute_saved": totals.saved,
        "experiment": str(out),
    }
    print(json.dumps(figures, indent=2, default=lambda number: number.item()))
