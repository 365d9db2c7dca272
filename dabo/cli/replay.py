"""`dabo replay`: schedulers on recorded curves, from a benchmark or the user's own experiment."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dabo._text import printable
from dabo.cli.log_options import Metric, Mode, RunColumn, Step, StudyName
from dabo.errors import DaboError


def replay(
    source: Annotated[
        Path,
        Argument(
            help="Your runs (a Ray Tune folder, an Optuna database, a long CSV or Parquet table), "
            "or a benchmark (curve tables, or what `dabo bench fetch` downloaded)."
        ),
    ],
    methods: Annotated[
        str,
        Option(
            help="With commas: dabo, asha, random, median; and with the peers extra, tpe-halving, "
            "tpe-hyperband, tpe-median, tpe-dalce, optuna-dabo, random-median, random-dalce, "
            "asha-cqr."
        ),
    ] = "dabo,asha,random",
    seeds: Annotated[
        int | None, Option(min=1, help="Replays of each task. [default: 1; 5 for your runs]")
    ] = None,
    budget: Annotated[
        int | None, Option(min=1, help="Steps for each replay. [default: 1000; all of your runs']")
    ] = None,
    workers: Annotated[int, Option(help="Simulated asynchronous workers, up to 64.")] = 1,
    task: Annotated[
        list[str] | None, Option(help="Suites or tasks (wildcards), 'tuning' or 'reporting'.")
    ] = None,
    metric: Metric = None,
    mode: Mode = None,
    step: Step = None,
    run: RunColumn = None,
    study: StudyName = None,
    policy: Annotated[
        str | None, Option(help="DABO's rule: default, paper or mfpi-random.")
    ] = None,
    model: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Other weights for DABO.")
    ] = None,
    pause: Annotated[bool, Option(help="--no-pause: DABO only continues or stops.")] = True,
    switch_seconds: Annotated[
        float, Option(min=0, help="What it takes to start or resume a trial.")
    ] = 0,
    checkpoint_every: Annotated[int, Option(min=0, help="Steps; 0 is no checkpoints.")] = 1,
    jobs: Annotated[int | None, Option(min=1, help="Replays at once. [default: all cores]")] = None,
    out: Annotated[Path, Option(help="Folder for the plot, figures and cache.")] = Path(
        "dabo-replay"
    ),
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Replay DABO, ASHA and random search on recorded learning curves."""
    from dabo.benchmarks.figures import figures_json, figures_text
    from dabo.benchmarks.replay import commands
    from dabo.benchmarks.replay.methods import parse_methods
    from dabo.benchmarks.replay.runner import Runner
    from dabo.benchmarks.replay.simulation import Setup
    from dabo.benchmarks.suites import find_benchmarks, read_suites, select_tasks
    from dabo.logs import read_runs

    options = {
        "policy": policy,
        "model": model and model.resolve(),
        "pause": None if pause else False,
    }
    chosen = parse_methods(methods, **{key: x for key, x in options.items() if x is not None})
    runner, plot = Runner(out / "cache", jobs), out / "replay.png"
    setup = Setup(budget, workers, switch_seconds=switch_seconds, checkpoint_every=checkpoint_every)
    notes: list[str] = []
    if find_benchmarks(source):
        if mode or step or run or study:
            raise DaboError(
                f"{source} is a benchmark: it takes no --mode, --step, --run or --study"
            )
        suites = select_tasks(read_suites(source, metric), task or [])
        figures = commands.replay_suites(suites, chosen, seeds or 1, setup, runner, plot)
    else:
        if task:
            raise DaboError(f"--task selects from a benchmark, and {source} is not one")
        runs = read_runs(source, metric=metric, mode=mode, step=step, run=run, study=study)
        figures, notes = commands.replay_runs(runs, chosen, seeds or 5, setup, runner, plot)
    (out / "replay.json").write_text(figures_json(figures, notes), "utf-8")
    if as_json:
        typer.echo(figures_json(figures, notes))
    else:
        typer.echo(
            "\n".join([figures_text(figures), *map(printable, notes), f"The plot is {plot}"])
        )


def register(app: typer.Typer) -> None:
    app.command()(replay)
