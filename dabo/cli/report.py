"""`dabo report`: one HTML page that explains a run."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dabo.errors import DaboError
from dabo.text import printable

_PAGE = "dabo-report.html"


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    run: Annotated[
        str, typer.Argument(help="An experiment's folder or URI, or the file of a saved Study.")
    ],
    out: Annotated[Path, typer.Option(help="The .html file, or a folder for it.")] = Path(_PAGE),
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Explain a finished or running experiment in one HTML page."""
    if out.suffix.lower() not in (".html", ".htm"):
        if out.is_file():
            raise DaboError(f"--out must be an .html file or a folder, and {out} is neither")
        out = out / _PAGE
    from dabo.report import write_report

    summary = write_report(run, out)
    if as_json:
        typer.echo(json.dumps(summary | {"page": str(out)}, indent=2))
        return
    if winner := summary["winner"]:
        title = "Winner" if summary["complete"] else "Leader"
        best = f"best {summary['metric']} {winner['value']:.6g}"
        typer.echo(printable(f"{title:<8} {winner['trial']}: {best}"))
    states = ", ".join(f"{count:,} {state}" for state, count in summary["trials"].items())
    typer.echo(f"Trials   {states or 'none yet'}")
    typer.echo(f"Page     {out}")
