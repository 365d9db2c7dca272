"""Whatever ran, as a `Record`."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from dabo._history import events
from dabo._storage.study_file import read_state
from dabo._storage.study_format import is_saved_study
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
    return record if record.settings.metric else _as_a_run(record)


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


def decisions_by_trial(record: Record) -> dict[int, list[Decision]]:
    own = defaultdict(list)
    for decision in record.decisions:
        own[decision.trial].append(decision)
    return own


def _as_a_run(study: Record) -> Record:
    """A study's events, with those added that only a back end would have logged."""
    log = list(study.events)
    # A job that follows the same trial's job goes on with no pause, whatever it was called.
    previous = None
    for place, event in enumerate(study.events):
        if isinstance(event, events.Decided) and (job := event.decision).stop:
            if job.action != "continue" and job.trial != previous:
                log.append(events.Started(job.trial, time=job.spent))
            elif job.action == "resume":
                log[place] = replace(event, decision=replace(job, action="continue"))
            previous = job.trial
    budget, waiting = study.settings.budget, study.having("running", "paused").any()
    used_up = budget is not None and study.spent >= budget
    settings = {
        "metric": "value",
        "time_attr": "step",
        "samples": study.configurations,
        "complete": used_up or (bool(study.decisions) and not waiting),
        "timed": False,
    }
    return Record.from_events([*log, events.Configured(settings, time=study.spent)])


def _events_of(runs: Runs) -> Iterator[events.Event]:
    """Logs as a search that ran them one after another. Its steps are positive integers."""
    logged = np.unique(np.concatenate([run.steps for run in runs.runs]))
    gap = np.diff(logged).min(initial=1)
    unit = 1 if (logged % 1 == 0).all() else 10.0 ** max(math.floor(math.log10(gap)) - 2, -6)
    first, last = (round(step / unit) for step in logged[[0, -1]].tolist())
    offset, going = max(0, 1 - first), any(run.status == "running" for run in runs.runs)
    named = {
        "metric": runs.metric,
        "mode": runs.mode,
        "time_attr": runs.step,
        "notes": tuple(runs.notes),
    }
    lengths = {"unit": unit, "offset": offset, "max_t": last + offset, "samples": len(runs.runs)}
    kind = {"complete": not going, "timed": False, "logged": True}
    yield events.Configured({**named, **lengths, **kind, **_declared_settings(runs)})
    for index, run in enumerate(runs.runs):
        steps = [round(step / unit) + offset for step in run.steps.tolist()]
        yield events.Added(index, run.config, name=run.name, time=index)
        for place, (step, value) in enumerate(zip(steps, run.values.tolist(), strict=True)):
            others = {name: float(own[place]) for name, own in (run.others or {}).items()}
            yield events.Reported(index, step, value, result=others or None, time=index)
        status = run.status or ("finished" if steps[-1] == last + offset else "stopped")
        # An objective may return the best that it saw before it diverged.
        returned = runs.declared.score == "last" and status == "finished"
        diverged = math.isnan(run.values[-1]) if returned else run.diverged
        if diverged or status != "running":
            fate: Any = "diverged" if diverged else "killed" if status == "stopped" else status
            yield events.Ended(index, fate, run.reason, final=True, time=index)


def _declared_settings(runs: Runs) -> dict[str, Any]:
    declared, signs = runs.declared, {"min": 1, "max": -1}
    further = [(name, mode) for name, mode in declared.objectives.items() if name != runs.metric]
    return {
        "space": declared.space,
        "objectives": tuple((name, signs[mode]) for name, mode in further),
        "constraints": declared.constraints,
        "score": declared.score,
    }
