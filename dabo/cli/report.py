"""`dabo report`: one HTML page that explains a run."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dabo.cli import log_options
from dabo.errors import DaboError

_PAGE = "dabo-report.html"


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    source: Annotated[
        str,
        typer.Argument(
            metavar="RUN", help="An experiment's folder or URI, a saved Study, or any tuner's logs."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The .html file, or a folder for it.")] = Path(_PAGE),
    metric: log_options.Metric = None,
    mode: log_options.Mode = None,
    step: log_options.Step = None,
    run: log_options.RunColumn = None,
    study: log_options.StudyName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Say what to ship, whether to go on, and what to change, in one HTML page."""
    if out.suffix.lower() not in (".html", ".htm"):
        if out.is_file():
            raise DaboError(f"--out must be an .html file or a folder, and {out} is neither")
        out = out / _PAGE
    from dabo.logs import read_runs
    from dabo.report import summary, write_report

    options = {"metric": metric, "mode": mode, "step": step, "run": run, "study": study}
    figures = write_report(read_runs(source, **options) if any(options.values()) else source, out)
    if as_json:
        typer.echo(json.dumps(figures | {"page": str(out)}, indent=2))
    else:
        last = {"Notes": " ".join(figures["notes"])} if figures["notes"] else {}
        typer.echo("\n".join(summary.terminal_lines(figures, last | {"Page": str(out)})))
