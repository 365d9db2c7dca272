"""The `dabo` command. Command modules import torch and Ray only once they run."""

import sys
from importlib import import_module

import typer

from dabo.errors import DaboError

COMMANDS = (
    "demo",
    "run",
    "replay",
    "bench",
    "forecast",
    "report",
    "status",
    "collect",
    "convert",
    "train",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Tune hyperparameters with a fraction of the compute.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        import_module(f"dabo.cli.{name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="dabo")
    except (DaboError, OSError) as error:
        sys.exit(f"dabo: {error}")
