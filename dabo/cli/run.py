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


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    sweep_file: Annotated[
        Path,
        typer.Argument(
            metavar="SWEEP",
            help="A Weights & Biases sweep file, or a script that calls wandb.agent.",
        ),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGUMENTS]", help="Such a script's own.")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(help="Steps over all trials, or compute such as 40h, in place of the file's."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Trials to run at once.")] = None,
    address: Annotated[
        str | None, typer.Option(help="A running Ray cluster: `auto` or HOST:PORT.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(help="Folder for the experiment. By default dabo-runs/SWEEP.")
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="On resuming, run the failed trials again.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Tune a script that logs or prints its metric. The same command again resumes."""
    if os.name != "posix":
        raise DaboError("dabo run needs Linux or macOS; on Windows, use WSL")
    from dabo.report.status import Status
    from dabo.report.summary import next_of
    from dabo.schedulers.script.agent import AS_ONE_TRIAL, read_script
    from dabo.schedulers.script.files import RUNS
    from dabo.schedulers.script.outcome import outcome_of
    from dabo.schedulers.script.sweep import read_sweep
    from dabo.schedulers.script.trainable import (
        CHECKPOINT_VARIABLE,
        USES_AGENT,
        USES_WANDB,
        WANDB_FILE,
        WANDB_VARIABLE,
    )
    from dabo.schedulers.script.tuning import Options, run_sweep

    options = Options(
        Path(out or Path(RUNS, sweep_file.stem)), budget, workers, address, retry_failed
    )
    folder, is_script = options.out, sweep_file.suffix.lower() == ".py"
    if arguments and not is_script:
        raise DaboError(f"a sweep file takes no arguments, such as {arguments[0]!r}: use `command`")
    sweep = read_script(sweep_file, arguments or ()) if is_script else read_sweep(sweep_file)
    given = {"--out": folder, "--workers": workers, "--address": address}
    argv = ["dabo", "run", str(sweep_file.resolve())]
    argv += [str(word) for pair in given.items() if pair[1] for word in pair]
    launch = {"argv": argv, "arguments": arguments or [], "cwd": str(Path.cwd())}
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        record = run_sweep(sweep, options, launch)
    if not record.settings.complete:
        typer.echo("Interrupted. The same command again resumes.", err=True)
        raise typer.Exit(_INTERRUPTED)
    outcome = outcome_of(record, folder)
    best, trial, kept = outcome.best, outcome.trial, outcome.files and str(outcome.files)
    variables = f'{CHECKPOINT_VARIABLE}="$(mktemp -d)" ' if sweep.resumable else ""
    if trial.results[-1].get(USES_WANDB):
        variables += f"{WANDB_VARIABLE}={shlex.quote(str(folder / trial.id / WANDB_FILE))} "
    if trial.results[-1].get(USES_AGENT):
        variables += AS_ONE_TRIAL
    command = sweep.command.to_paste(trial.config, folder / trial.id, variables)
    if not as_json:
        if kept:
            print(f"\nThe files that the winner wrote are in {kept}")
        title = "No trial met the constraints" if trial.excesses else "No result counts"
        title = "The winning command" if best else f"{title}. The nearest ran"
        print(f"\n{title}:\n{command}")
        return
    figures = asdict(Status.of(record))
    figures.update(command=best and command, experiment=str(folder), files=kept)
    figures.update(not_kept=outcome.not_kept, next=next_of(record, str(folder)))
    if best:
        figures["best"]["checkpoint"] = best.checkpoint and best.checkpoint.path
    print(json.dumps(figures, indent=2))
