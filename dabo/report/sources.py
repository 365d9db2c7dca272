"""Whatever ran, as a `Record`."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np

from dabo._history.events import Event
from dabo._storage.study_file import FORMAT, read_state
from dabo.decisions import Decision
from dabo.errors import DaboError
from dabo.logs import Runs, read_runs
from dabo.record import FOLDER, Record, read_record


class HasRecord(Protocol):
    """A study, or a scheduler that has run."""

    @property
    def record(self) -> Record: ...


Source: TypeAlias = HasRecord | Record | Runs | str | os.PathLike[str]


def record_of(source: Source) -> Record:
    if experiment := experiment_of(source):
        return read_record(experiment)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        source = read_state(path) if is_saved_study(path) else read_runs(source)
    if isinstance(source, Runs):
        return Record.from_events(_events_of(source))
    record = source if isinstance(source, Record) else source.record
    return record if "metric" in record.settings else _as_a_run(record)


def experiment_of(source: Source) -> str | None:
    """The folder or URI of a run under DABO: the one named, or the one in a `storage_path`."""
    if not isinstance(source, str | os.PathLike) or str(source).startswith("sqlite:"):
        return None
    if "://" in os.fspath(source):
        return os.fspath(source)
    folder = Path(source).expanduser().resolve()
    parts = [*folder.glob(f"{FOLDER}/*.jsonl")] or folder.glob(f"*/{FOLDER}/*.jsonl")
    inside = sorted({part.parent.parent for part in parts})
    if len(inside) > 1:
        listed = ", ".join(repr(path.name) for path in inside[-20:])
        raise DaboError(f"{folder} holds several experiments: name one of its folders {listed}")
    return str(inside[0]) if inside else None


def is_saved_study(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(256)


def is_timed(record: Record) -> bool:
    """False for a study and for logs, whose only clock is the steps spent."""
    return record.settings.get("timed", True)


def is_logged(record: Record) -> bool:
    """True for runs that were read from logs, which hold no decisions."""
    return record.settings.get("logged", False)


def decisions_by_trial(record: Record) -> dict[int, list[Decision]]:
    own = defaultdict(list)
    for decision in record.decisions:
        own[decision.trial].append(decision)
    return own


def _as_a_run(study: Record) -> Record:
    """A study's events, with those added that only a back end would have logged."""
    earlier = [bool(study.spent and t.reports and not t.charged) for t in study.trials]
    events = [
        event | {"earlier": earlier[event["trial"]]} if event["event"] == "trial" else event
        for event in study.events
    ]
    # A job that follows the same trial's job goes on with no pause, whatever it is called.
    previous = None
    for job in (decision for decision in study.decisions if decision.stop):
        if job.action != "continue" and job.trial != previous:
            events.append({"event": "start", "time": job.spent, "trial": job.trial})
        previous = job.trial
    budget, waiting = study.settings.get("budget"), study.having("running", "paused").any()
    used_up = budget is not None and study.spent >= budget
    settings = {
        "metric": "value",
        "time_attr": "step",
        "samples": earlier.count(False),
        "complete": used_up or (bool(study.decisions) and not waiting),
        "timed": False,
    }
    return Record.from_events([*events, {"event": "settings", "time": study.spent, **settings}])


def _events_of(runs: Runs) -> Iterator[Event]:
    """Logs as a search that ran them one after another. Its steps are positive integers."""
    logged = np.unique(np.concatenate([run.steps for run in runs.runs]))
    gap = np.diff(logged).min(initial=1)
    unit = 1 if (logged % 1 == 0).all() else 10.0 ** max(math.floor(math.log10(gap)) - 2, -6)
    first, last = (round(step / unit) for step in logged[[0, -1]].tolist())
    offset, going = max(0, 1 - first), any(run.status == "running" for run in runs.runs)
    named = {"metric": runs.metric, "mode": runs.mode, "time_attr": runs.step, "notes": runs.notes}
    lengths = {"unit": unit, "offset": offset, "max_t": last + offset, "samples": len(runs.runs)}
    kind = {"complete": not going, "timed": False, "logged": True}
    yield {"event": "settings", "time": 0, **named, **lengths, **kind}
    for index, run in enumerate(runs.runs):
        own = {"trial": index, "time": index}
        steps = [round(step / unit) + offset for step in run.steps.tolist()]
        yield {"event": "trial", "name": run.name, "config": run.config, **own}
        for step, value in zip(steps, run.values.tolist(), strict=True):
            yield {"event": "report", "step": step, "value": value, "seconds": None, **own}
        status = run.status or ("finished" if steps[-1] == last + offset else "stopped")
        if run.diverged or status != "running":
            fate = "diverged" if run.diverged else "killed" if status == "stopped" else status
            yield {"event": "end", "fate": fate, "reason": run.reason, "final": True, **own}
