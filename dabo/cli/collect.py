"""`dabo collect`: fresh real learning curves, from small models trained on Ray."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dabo.cli.train import Address, AsJson, Workers


def collect(
    problems: Annotated[
        int, Option(min=1, help="Tuning problems; about 15 CPU seconds each.")
    ] = 36,
    runs: Annotated[int, Option(min=8, help="Random configurations for each problem.")] = 128,
    steps: Annotated[int, Option(min=3, help="Reports in each run.")] = 50,
    seed: Annotated[int, Option(min=0, help="Another seed gives other problems.")] = 0,
    workers: Workers = None,
    address: Address = None,
    out: Annotated[Path, Option(help="Run again to resume, or to add problems.")] = Path(
        "dabo-curves"
    ),
    as_json: AsJson = False,
) -> None:
    """Record real learning curves, with step times, as a corpus for `dabo train`."""
    from dabo.training.cluster import Cluster
    from dabo.training.collect.recorder import Recorder

    with Cluster(workers, gpu=False, address=address) as cluster:
        counts = Recorder(runs, steps, seed).collect(problems, out.resolve(), cluster)
    if as_json:
        typer.echo(json.dumps({"path": str(out)} | counts, indent=2))
    else:
        typer.echo(f"{counts['curves']} curves of {counts['tasks']} tasks are in {out}.")
        typer.echo(f"Train on them with: dabo train --corpus {out}")


def register(app: typer.Typer) -> None:
    app.command()(collect)
