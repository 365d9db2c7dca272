"""What the scheduler prints when a run ends."""

import shlex
from typing import Any

from pyarrow import fs

from dabo.errors import warn
from dabo.record import Record
from dabo.report import content, summary

_SCHEMES = {"s3": "s3://", "gcs": "gs://"}
"""Tune's path lacks them, and the commands that are printed need them."""


def summarise(
    record: Record, experiment: str, filesystem: fs.FileSystem | None = None, model: Any = None
) -> str:
    state = "finished" if record.settings.complete else "interrupted, and can be restored"
    experiment = _SCHEMES.get(filesystem.type_name if filesystem else "", "") + experiment
    try:
        entries = content.entries_of(record)
        importance = content.effects(record, entries)
        figures = summary.figures_of(record, entries, importance, experiment, filesystem, model)
        last = {"Report": f"dabo report {shlex.quote(experiment)}"}
        lines = summary.terminal_lines(figures, last)
    except Exception as fault:  # raised here, it would cost the caller Tune's results
        warn(f"the closing summary failed ({type(fault).__name__}: {fault})")
        lines = []
    return "\n  ".join([f"DABO {state}", *lines])
