"""`dabo collect`: fresh real learning curves, from small models trained on Ray."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dabo.cli.train import Address, AsJson, Workers
from dabo.errors import DaboError


class CollectedSuite(StrEnum):
    CORPUS = "corpus"
    EVERYDAY = "everyday"
    SCALING = "scaling"
    DENSE = "dense"


def collect(
    suite: Annotated[
        CollectedSuite,
        Option(help="Numbered problems, everyday or dense families, or small and large models."),
    ] = CollectedSuite.CORPUS,
    problems: Annotated[
        int | None, Option(min=1, help="Tuning problems; about 15 CPU seconds each. [default: 36]")
    ] = None,
    runs: Annotated[
        int | None,
        Option(
            min=8,
            help="Random configurations for each problem. [default: 128; a suite: 150 to 300]",
        ),
    ] = None,
    steps: Annotated[int | None, Option(min=3, help="Reports in each run. [default: 50]")] = None,
    family: Annotated[
        list[str] | None, Option(help="Only this family of the suite; may be repeated.")
    ] = None,
    tasks: Annotated[
        int | None, Option(min=1, help="Only the first so many tasks of each family.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Another seed gives other problems.")] = 0,
    workers: Workers = None,
    address: Address = None,
    out: Annotated[Path, Option(help="Run again to resume, or to add problems.")] = Path(
        "dabo-curves"
    ),
    as_json: AsJson = False,
) -> None:
    """Record real learning curves, as a corpus for `dabo train`."""
    by_family = suite is not CollectedSuite.CORPUS
    if by_family and (problems or steps):
        raise DaboError(f"--suite {suite} takes --family and --tasks, not --problems or --steps")
    if not by_family and (family or tasks):
        raise DaboError("--family and --tasks choose from a suite: add --suite everyday or dense")

    from dabo.training.collect.catalogue import collect_problems
    from dabo.training.collect.suites import collect_suite
    from dabo.training.pipeline.cluster import Cluster

    gpu = None if suite is CollectedSuite.DENSE else False  # only these families can use one
    with Cluster(workers, gpu=gpu, address=address) as cluster:
        if by_family:
            counts = collect_suite(
                suite.value, out.resolve(), cluster, family or (), tasks, runs, seed
            )
        else:
            sizes = problems or 36, runs or 128, steps or 50
            counts = collect_problems(out.resolve(), cluster, *sizes, seed)
    if as_json:
        typer.echo(json.dumps({"path": str(out)} | counts, indent=2))
    else:
        typer.echo(f"{counts['curves']} curves of {counts['tasks']} tasks are in {out}.")
        typer.echo(f"Train on them with: dabo train --corpus {out}")


def register(app: typer.Typer) -> None:
    app.command()(collect)
