"""What a sweep that has ended leaves the user."""

from dataclasses import dataclass
from pathlib import Path

from dabo._history.trial import Trial
from dabo.errors import DaboError
from dabo.record import Record
from dabo.schedulers.script.files import FILES, not_kept
from dabo.schedulers.script.progress import say
from dabo.schedulers.tune import BestStep, best_step

_MOST_DOUBTS = 5


@dataclass(frozen=True)
class Outcome:
    best: BestStep | None
    trial: Trial
    """The winner, or else the one that came nearest to counting."""
    files: Path | None
    not_kept: dict[str, str]


def outcome_of(record: Record, folder: Path) -> Outcome:
    """It says which of the winner's files are not kept."""
    if (nearest := record.nearest()) is None:
        raise DaboError(f"no trial reported a finite {record.settings.metric}: see {folder}")
    best, trial = best_step(folder), (record.best() or nearest)[0]
    files, doubts = folder / trial.id / FILES, not_kept(folder / trial.id) if best else {}
    for name, reason in list(doubts.items())[:_MOST_DOUBTS]:
        say(f"dabo: {name} is not kept as the winner's: {reason}")
    if len(doubts) > _MOST_DOUBTS:
        say(f"dabo: nor are {len(doubts) - _MOST_DOUBTS:,} more: see {files}.json")
    has_files = best and any(file.is_file() for file in files.rglob("*"))
    return Outcome(best, trial, files if has_files else None, doubts)
