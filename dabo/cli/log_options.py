"""The options of every command that reads a user's own runs (`dabo.logs.read_runs`)."""

from typing import Annotated

import typer

Metric = Annotated[
    str | None,
    typer.Option("--metric", help="The column or tag of the values, if there are several."),
]
Mode = Annotated[
    str | None, typer.Option("--mode", help="min or max, if the metric's name does not say.")
]
Step = Annotated[
    str | None, typer.Option("--step", help="The column that counts progress; 'row' counts rows.")
]
RunColumn = Annotated[
    str | None,
    typer.Option(
        "--run", help="The columns that tell runs apart: A,B. 'reset' splits where steps go back."
    ),
]
StudyName = Annotated[
    str | None,
    typer.Option("--study", help="One of several studies, Tune or MLflow experiments, or tasks."),
]
