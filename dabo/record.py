"""The record of a tuning run: the state that its stored events fold into."""

import os

from pyarrow import fs

from dabo._history.events import Fate
from dabo._history.state import State as Record
from dabo._history.trial import Report
from dabo._history.trial import Trial as TrialRecord
from dabo._storage.migrations.record import complete_record
from dabo._storage.run_record import FOLDER, DamagedRecordError, locate, read_events

__all__ = ["FOLDER", "DamagedRecordError", "Fate", "Record", "Report", "TrialRecord", "read_record"]


def read_record(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> Record:
    """Read the record of a finished or running experiment, from its folder or storage URI."""
    try:
        record = Record.from_events(read_events(*locate(experiment, filesystem)))
    except IndexError as error:
        raise DamagedRecordError(f"DABO's record has a broken entry ({error!r})") from error
    if not record.settings.metric:
        raise DamagedRecordError("DABO's record has lost its first line")
    complete_record(record)
    return record
