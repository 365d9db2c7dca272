"""`dabo demo`."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from dabo.errors import DaboError


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    samples: Annotated[int, typer.Option(min=1, help="Configurations to choose from.")] = 64,
    epochs: Annotated[int, typer.Option(min=1, help="Length of a full trial.")] = 40,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the samples.")] = 0,
    out: Annotated[Path, typer.Option(help="Folder for the experiment.")] = Path("dabo-demo"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Tune a small network through Ray Tune; print the winner and the compute saved."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from dabo.schedulers.demo import run_demo
    from dabo.tally import Tally

    console = Console(stderr=True)
    console.print(f"Tuning a network on scikit-learn's digits: {samples} samples, {epochs} epochs")
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = progress.add_task("starting Ray", total=None)
    results: list[dict[str, Any]] = []

    def on_epoch(result: dict[str, Any]) -> None:
        results.append(result)
        accuracy = max(each["accuracy"] for each in results)
        progress.update(task, description=f"{len(results)} epochs, best accuracy {accuracy:.1%}")

    # Tune and the scheduler print while the bar is up; their text follows once it is gone.
    printed = io.StringIO()
    with progress, redirect_stdout(printed):
        record = run_demo(out, samples, epochs, seed, on_epoch)
    if (best := record.best()) is None:
        raise DaboError("no trial reported a finite loss: try more --samples or another --seed")
    (winner, report), tally = best, Tally.of(record)
    at_best = (winner.id, report.step)
    accuracy = next(r["accuracy"] for r in results if (r["trial_id"], r["epoch"]) == at_best)
    if not as_json:
        print(f"{printed.getvalue().strip()}\nThe winner's validation accuracy is {accuracy:.1%}.")
        return
    figures = {
        "winner": {"config": winner.config, "loss": report.value, "accuracy": accuracy},
        "trials": dict(tally.fates),
        "epochs_trained": tally.spent,
        "epochs_without_dabo": tally.full_cost,
        "compute_saved": tally.saved,
        "experiment": str(out),
    }
    print(json.dumps(figures, indent=2, default=lambda number: number.item()))
