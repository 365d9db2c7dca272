"""`dabo run`: tune a script from a sweep file."""

import json
import os
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dabo.errors import DaboError

_INTERRUPTED = 130
_MOST_DOUBTS = 5


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    sweep_file: Annotated[
        Path, typer.Argument(metavar="SWEEP.yaml", help="In Weights & Biases' format.")
    ],
    budget: Annotated[
        float | None, typer.Option(help="Steps over all trials, in place of the file's.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Trials to run at once.")] = None,
    address: Annotated[
        str | None, typer.Option(help="A running Ray cluster: `auto` or HOST:PORT.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(help="Folder for the experiment. By default dabo-runs/SWEEP.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Tune a script that logs or prints its metric. The same command again resumes."""
    if os.name != "posix":
        raise DaboError("dabo run needs Linux or macOS; on Windows, use WSL")
    if out and "://" in out:
        raise DaboError("--out must be a folder; on a cluster, one on a shared disk")
    from dabo.report.status import Status
    from dabo.schedulers.script.files import FILES, RUNS, not_kept
    from dabo.schedulers.script.progress import say
    from dabo.schedulers.script.sweep import read_sweep
    from dabo.schedulers.script.trainable import (
        CHECKPOINT_VARIABLE,
        USES_WANDB,
        WANDB_FILE,
        WANDB_VARIABLE,
    )
    from dabo.schedulers.script.tuning import run_sweep
    from dabo.schedulers.tune import best_step

    sweep = read_sweep(sweep_file)
    folder = Path(out or Path(RUNS, sweep_file.stem)).expanduser().resolve()
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        record = run_sweep(sweep, folder, budget, workers, address)
    if not record.settings.complete:
        typer.echo("Interrupted. The same command again resumes.", err=True)
        raise typer.Exit(_INTERRUPTED)
    if (nearest := record.nearest()) is None:
        raise DaboError(f"no trial reported a finite {record.settings.metric}: see {folder}")
    best, trial = best_step(folder), (record.best() or nearest)[0]
    variables = f'{CHECKPOINT_VARIABLE}="$(mktemp -d)" ' if sweep.resumable else ""
    if trial.results[-1].get(USES_WANDB):
        variables += f"{WANDB_VARIABLE}={shlex.quote(str(folder / trial.id / WANDB_FILE))} "
    files = folder / trial.id / FILES
    kept = str(files) if best and any(file.is_file() for file in files.rglob("*")) else None
    command = sweep.command.to_paste(trial.config, folder / trial.id, variables)
    doubts = not_kept(folder / trial.id) if best else {}
    for name, reason in list(doubts.items())[:_MOST_DOUBTS]:
        say(f"dabo: {name} is not kept as the winner's: {reason}")
    if len(doubts) > _MOST_DOUBTS:
        say(f"dabo: nor are {len(doubts) - _MOST_DOUBTS:,} more, which --json lists")
    if not as_json:
        if kept:
            print(f"\nThe files that the winner wrote are in {kept}")
        title = "No trial met the constraints" if trial.excesses else "No result counts"
        title = "The winning command" if best else f"{title}. The nearest ran"
        print(f"\n{title}:\n{command}")
        return
    figures = asdict(Status.of(record))
    figures.update(command=best and command, experiment=str(folder), files=kept, not_kept=doubts)
    if best:
        figures["best"]["checkpoint"] = best.checkpoint and best.checkpoint.path
    print(json.dumps(figures, indent=2))
