"""`dabo train`: the offline pipeline, from real curves to a forecaster's weights."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from dabo.cli.log_options import Metric, Mode, RunColumn, Step, StudyName
from dabo.errors import DaboError

Workers = Annotated[
    int | None,
    Option(min=0, help="Ray workers; 0 works in this process, with no Ray. [default: all]"),
]
Address = Annotated[
    str | None, Option(help="A running Ray cluster, such as 'auto'. [default: a private one]")
]
AsJson = Annotated[bool, Option("--json", help="Print the figures as JSON.")]


def train(
    corpus: Annotated[
        list[Path] | None,
        Option(help="Curve tables or past experiments. Repeatable. [default: a packaged sample]"),
    ] = None,
    model: Annotated[
        Literal["da-pfn", "cd-pfn"], Option(help="The scheduler's model, or extrapolate's.")
    ] = "da-pfn",
    recipe: Annotated[
        str | None,
        Option(
            help="A packaged recipe, such as tiny, or a YAML file. [default: adapt with --init]"
        ),
    ] = None,
    init: Annotated[str | None, Option(help="Weights to start from: a file, or 'bundled'.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", help="A change to the recipe, such as forecaster.optimisation.steps=900."),
    ] = None,
    stage: Annotated[
        list[str] | None, Option(help="Run only: corpus, diffusion, sampling or forecaster.")
    ] = None,
    workers: Workers = None,
    gpu: Annotated[
        bool | None, Option(help="Give each worker a CUDA GPU. [default: if there are any]")
    ] = None,
    address: Address = None,
    name: Annotated[str | None, Option(help="Name of the weights file. [default: MODEL]")] = None,
    out: Annotated[Path, Option(help="The work folder. Run again to resume.")] = Path("dabo-train"),
    metric: Metric = None,
    mode: Mode = None,
    step: Step = None,
    run: RunColumn = None,
    study: StudyName = None,
    as_json: AsJson = False,
) -> None:
    """Train a forecaster: corpus, diffusion prior, synthetic curves, then the network."""
    if name and not re.fullmatch(r"(?!corpus$|(task|curve)-diffusion)\w[\w.-]*", name):
        raise DaboError(f"--name must be a plain file name that no stage uses, not {name!r}")

    from dabo.training.data.corpus import read_corpus
    from dabo.training.pipeline.cluster import Cluster
    from dabo.training.pipeline.models import PIPELINES
    from dabo.training.pipeline.recipe import load_recipe

    changes = list(changes or [])
    if init:
        start = init if init == "bundled" else str(Path(init).resolve())
        changes.append(f"forecaster.init={json.dumps(start)}")
    settings = load_recipe(recipe or ("adapt" if init else "default"), model, changes)
    pipeline = PIPELINES[model](settings, out.resolve(), name)
    log_options = {"metric": metric, "mode": mode, "step": step, "run": run, "study": study}
    tasks = read_corpus(corpus, **log_options) if corpus else None
    with Cluster(workers, gpu, address) as cluster:
        results = pipeline.run(cluster, tasks, stage or ())
    if as_json:
        typer.echo(json.dumps(results, indent=2))
        return
    for done, result in results.items():
        path = result.pop("path")
        figures = ", ".join(f"{key} {round(value, 4)}" for key, value in result.items())
        typer.echo(f"{done}: {path} ({figures})")
    if "forecaster" in results:
        user = "DABOScheduler(" if model == "da-pfn" else "extrapolate(..., "
        typer.echo(f"Use it with {user}model={str(pipeline.outputs('forecaster')[0])!r})")


def register(app: typer.Typer) -> None:
    app.command()(train)
