"""`dabo convert`: a publisher's learning curves, as a corpus for `dabo train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from dabo.errors import DaboError

SourceName = Literal[
    "algoperf", "algoperf_v06", "arlbench", "baker", "deepobs", "stepback", "lcbench", "taskset"
]


def convert(
    source: Annotated[SourceName, Argument(help="Whose curves.")],
    folder: Annotated[
        Path, Argument(help="The publisher's repository, or what `dabo bench fetch` downloaded.")
    ],
    out: Annotated[Path, Option(help="The folder for SOURCE.parquet.")] = Path("dabo-public"),
) -> None:
    """Turn public learning curves into a curve table for `dabo train`.

    Of lcbench and taskset it takes only the tuning tasks.
    """
    path = out / f"{source}.parquet"
    if path.exists():
        raise DaboError(f"{path} exists: delete it, or choose another --out")

    from dabo.benchmarks.data import tuning_tasks
    from dabo.training.data.public import algoperf, arlbench, baker, deepobs, stepback
    from dabo.training.data.tables import write_table

    sources = {
        "algoperf": algoperf.V05,
        "algoperf_v06": algoperf.V06,
        "arlbench": arlbench.SOURCE,
        "baker": baker.SOURCE,
        "deepobs": deepobs.SOURCE,
        "stepback": stepback.SOURCE,
        "lcbench": tuning_tasks.LCBENCH,
        "taskset": tuning_tasks.TASKSET,
    }
    runs = sources[source].convert(folder)
    write_table(path, "curves", runs)
    typer.echo(f"{len(runs)} curves of {runs['task'].nunique()} tasks are in {path}.")


def register(app: typer.Typer) -> None:
    app.command()(convert)
