"""Whatever ran, as a `Record`."""

import os
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from dabo.decisions import Decision
from dabo.errors import DaboError
from dabo.record import FOLDER, Fate, Record, Report, TrialRecord, read_record

if TYPE_CHECKING:
    from dabo.study import Study
    from dabo.trials import Trial

Source: TypeAlias = "Study | Record | str | os.PathLike[str]"
_FATES: dict[str, Fate] = {"finished": "finished", "killed": "killed", "diverged": "diverged"}


def record_of(source: Source) -> Record:
    if isinstance(source, Record):
        return source
    if not isinstance(source, str | os.PathLike):
        return _from_study(source)
    if "://" in os.fspath(source):
        return read_record(source)
    path = Path(source).expanduser()
    if path.is_file():
        from dabo.study import Study

        # Nothing is sampled here, so a space that a file cannot hold is not needed.
        return _from_study(Study.load(path, space={}))
    if not path.is_dir():
        raise DaboError(f"there is no file or folder {path}")
    return read_record(_experiment_in(path))


def _experiment_in(folder: Path) -> Path:
    """The folder itself, or the one experiment in a `storage_path`."""
    inside = sorted({part.parent.parent for part in folder.glob(f"*/{FOLDER}/*.jsonl")})
    if not inside or any(folder.glob(f"{FOLDER}/*.jsonl")):
        return folder
    if len(inside) > 1:
        listed = ", ".join(repr(path.name) for path in inside[-20:])
        raise DaboError(f"{folder} holds several experiments: name one of its folders {listed}")
    return inside[0]


def is_timed(record: Record) -> bool:
    """False for a study, whose only clock is the steps spent."""
    return record.settings.get("timed", True)


def decisions_by_trial(record: Record) -> dict[int, list[Decision]]:
    own = defaultdict(list)
    for decision in record.decisions:
        own[decision.trial].append(decision)
    return own


def _from_study(study: "Study") -> Record:
    record = Record(decisions=list(study.decisions), started=0, updated=study.spent)
    record.decision_times = [float(decision.spent) for decision in study.decisions]
    decisions = decisions_by_trial(record)
    for index, trial in enumerate(study.trials):
        record.trials.append(_trial_record(index, trial, decisions[index], study.spent > 0))
    # A job that follows the same trial's job goes on with no pause, whatever it is called.
    previous = None
    for job in (decision for decision in study.decisions if decision.stop):
        if job.action != "continue" and job.trial != previous:
            record.trials[job.trial].starts.append(job.spent)
        previous = job.trial
    waiting = any(trial.status in ("running", "paused") for trial in study.trials)
    used_up = study.budget is not None and study.spent >= study.budget
    record.settings = {
        "metric": "value",
        "mode": study.mode,
        "time_attr": "step",
        "max_t": study.max_t,
        "budget": study.budget,
        "samples": sum(not trial.earlier for trial in record.trials),
        "complete": used_up or (bool(study.decisions) and not waiting),
        "timed": False,
    }
    return record


def _trial_record(
    index: int, trial: "Trial", decisions: list[Decision], any_charged: bool
) -> TrialRecord:
    earlier = any_charged and bool(trial.steps) and not trial.charged
    record = TrialRecord(str(index), f"trial {index}", "", trial.config, trial.required, earlier)
    jobs = [decision for decision in decisions if decision.stop]
    begins = [job.step for job in jobs]
    for step, value in zip(trial.steps, trial.values, strict=True):
        position = bisect_left(begins, step) - 1
        time = jobs[position].spent + step - begins[position] if position >= 0 else 0
        record.reports.append(Report(step, value, time, None))
    record.fate = _FATES.get(trial.status)
    if record.fate and decisions:
        record.reason, record.ended = decisions[-1].reason, decisions[-1].spent
    return record
