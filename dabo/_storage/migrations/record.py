"""The run record of versions 1 and 2."""

from contextlib import suppress
from dataclasses import replace

from dabo._history.digest import digest_of_record
from dabo._history.state import State
from dabo.errors import DaboError


def complete_record(record: State) -> None:
    """Work out what later versions state. No event is added, so none is ever written back."""
    # A warm start's trials stood among the run's own.
    if earlier := [trial for trial in record.trials if trial.earlier]:
        with suppress(DaboError):
            record.earlier_runs.append(digest_of_record("its warm start", record, earlier))
    # Version 1 noted neither `proposes` nor a time budget, which endless samples imply.
    settings = record.settings
    if settings.proposes is None and not (settings.samples or settings.budget):
        record.settings = replace(settings, deadline=record.updated)
