"""`dabo status`: where an experiment stands, from its folder."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(status)


def status(
    run: Annotated[str, typer.Argument(help="An experiment's folder or URI.")],
    watch: Annotated[
        bool, typer.Option("--watch", help="Print again at each change, until the run ends.")
    ] = False,
    every: Annotated[float, typer.Option(min=0.1, help="Seconds between looks.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
) -> None:
    """Show where a running or finished experiment stands."""
    from dabo.record import read_record
    from dabo.report.status import Status

    shown = None
    with suppress(KeyboardInterrupt):
        while True:
            record = read_record(run)
            if shown != (shown := (record.updated, len(record.events))):
                now = Status.of(record)
                typer.echo(json.dumps(asdict(now)) if as_json else now)
            if not watch or record.settings.complete:
                return
            time.sleep(every)
