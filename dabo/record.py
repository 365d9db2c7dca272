"""The durable record of a tuning run: its format, and its reader.

The record is JSON Lines under `EXPERIMENT/dabo/`, in files named `GENERATION-PART.jsonl`. The
newest generation is the record; a new one begins when the folder is reused or the record is
rebuilt. Every line has `event` and `time` (Unix seconds):

    settings    any of the keys of `Record.settings`; later lines override earlier ones
    trial       trial (its index), id, name, folder, config, required, earlier
    start       trial: it was given a worker
    report      trial, step, value, seconds, result (the report's other scalars)
    checkpoint  trial, step, name (a folder inside the trial's)
    decision    the fields of `Decision`
    end         trial, fate, reason, final (false: more budget may take it up again)
    reopen      trial: an end that was not final is withdrawn
"""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pyarrow import fs

from dabo import literals
from dabo.decisions import Decision
from dabo.errors import DaboError

VERSION = 1
FOLDER = "dabo"
_PART_NAME = re.compile(r"(\d+)-(\d+)\.jsonl")

Event = dict[str, Any]
Fate = Literal["finished", "killed", "diverged", "failed", "never started"]


class DamagedRecordError(DaboError):
    """The record is missing, or part of it cannot be read."""


class Report(NamedTuple):
    step: int
    value: float
    time: float
    seconds: float | None


@dataclass
class TrialRecord:
    id: str
    name: str
    folder: str
    config: dict[str, Any]
    required: bool = False
    earlier: bool = False
    """From a warm start: it ran in another experiment and cost this one nothing."""
    reports: list[Report] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    """When it was given a worker: once at first, then at each resume."""
    checkpoints: dict[int, str] = field(default_factory=dict)
    fate: Fate | None = None
    """None while it is waiting, running or paused."""
    reason: str = ""
    final: bool = False
    ended: float | None = None

    @property
    def step(self) -> int:
        return self.reports[-1].step if self.reports else 0


@dataclass
class Record:
    """A run so far. Steps are positive integers: `progress` turns one into `time_attr` units."""

    settings: dict[str, Any] = field(default_factory=dict)
    """version, metric, mode, time_attr, policy, max_t and budget (in steps, or None), offset and
    unit (see `progress`), complete (the run has ended), and keys private to the scheduler."""
    trials: list[TrialRecord] = field(default_factory=list)
    """`Decision.trial` is an index into this list."""
    decisions: list[Decision] = field(default_factory=list)
    decision_times: list[float] = field(default_factory=list)
    started: float = math.inf
    updated: float = -math.inf

    @classmethod
    def from_events(cls, events: Iterable[Event]) -> "Record":
        record = cls()
        try:
            for event in events:
                record.apply(event)
        except (KeyError, IndexError, TypeError) as error:
            raise DamagedRecordError(f"DABO's record has a broken entry ({error!r})") from error
        if not {"metric", "mode", "time_attr"} <= record.settings.keys():
            raise DamagedRecordError("DABO's record has lost its first line")
        return record

    @property
    def spent(self) -> int:
        return sum(trial.step for trial in self.trials if not trial.earlier)

    def progress(self, step: int) -> float:
        return (step - self.settings.get("offset", 0)) * self.settings.get("unit", 1)

    def best(self, *, earlier: bool = False) -> tuple[TrialRecord, Report] | None:
        """The best finite report at any step, of this run's trials or of the warm start's."""
        sign = 1 if self.settings["mode"] == "min" else -1
        reports = (
            (trial, report)
            for trial in self.trials
            if trial.earlier == earlier
            for report in trial.reports
            if math.isfinite(report.value)
        )
        return min(reports, key=lambda pair: sign * pair[1].value, default=None)

    def apply(self, event: Event) -> None:
        kind, time = event["event"], event["time"]
        self.started, self.updated = min(self.started, time), max(self.updated, time)
        if kind == "settings":
            self.settings |= {k: v for k, v in event.items() if k not in ("event", "time")}
        elif kind == "trial":
            self._add_trial(event)
        else:
            self._update_trial(self.trials[event["trial"]], event)

    def _add_trial(self, event: Event) -> None:
        if event["trial"] > len(self.trials):
            raise IndexError(f"trial {len(self.trials)} is missing")
        if event["trial"] == len(self.trials):
            names = (event["id"], event["name"], event["folder"])
            config = literals.from_json(event["config"])
            self.trials.append(TrialRecord(*names, config, event["required"], event["earlier"]))

    def _update_trial(self, trial: TrialRecord, event: Event) -> None:
        time = event["time"]
        match event["event"]:
            case "start":
                trial.starts.append(time)
            case "report" if event["step"] > trial.step:
                trial.reports.append(Report(event["step"], event["value"], time, event["seconds"]))
            case "checkpoint":
                trial.checkpoints[event["step"]] = event["name"]
            case "decision":
                self.decisions.append(_decision(event))
                self.decision_times.append(time)
            case "end":
                trial.fate, trial.reason = event["fate"], event["reason"]
                trial.final, trial.ended = event["final"], time
            case "reopen":
                trial.fate, trial.reason, trial.ended = None, "", None


def _decision(event: Event) -> Decision:
    values = {item.name: event[item.name] for item in fields(Decision) if item.name in event}
    if values.get("forecast") is not None:
        values["forecast"] = tuple(values["forecast"])
    return Decision(**values)


def read_record(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> Record:
    """Read the record of a finished or running experiment, from its folder or storage URI."""
    return Record.from_events(read_events(*locate(experiment, filesystem)))


def locate(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> tuple[fs.FileSystem, str]:
    path = os.fspath(experiment)
    if filesystem is not None:
        return filesystem, path.rstrip("/")
    if "://" in path:
        return fs.FileSystem.from_uri(path.rstrip("/"))
    return fs.LocalFileSystem(), Path(path).expanduser().resolve().as_posix()


def part_path(experiment: str, generation: int, part: int) -> str:
    return f"{experiment}/{FOLDER}/{generation:03}-{part:06}.jsonl"


def newest_parts(filesystem: fs.FileSystem, experiment: str) -> tuple[int, list[int]]:
    """The newest generation (0 if there is none) and the numbers of its parts, in order."""
    listing = fs.FileSelector(f"{experiment}/{FOLDER}", allow_not_found=True)
    names = (_PART_NAME.fullmatch(info.base_name) for info in filesystem.get_file_info(listing))
    found = [(int(name[1]), int(name[2])) for name in names if name]
    newest = max((generation for generation, _ in found), default=0)
    return newest, sorted(part for generation, part in found if generation == newest)


def read_events(filesystem: fs.FileSystem, experiment: str) -> Iterator[Event]:
    generation, parts = newest_parts(filesystem, experiment)
    if not parts:
        raise DamagedRecordError(
            f"{experiment} holds no DABO record: name the folder of an experiment that ran with "
            "DABOScheduler (storage_path/name)"
        )
    if parts != list(range(len(parts))):
        raise DamagedRecordError(f"a file of the record in {experiment}/{FOLDER} is missing")
    for part in parts:
        path = part_path(experiment, generation, part)
        with filesystem.open_input_stream(path) as stream:
            # What follows the last line break is a write that a crash cut short.
            lines = stream.readall().split(b"\n")[:-1]
        for number, line in enumerate(lines, start=1):
            if line.strip():
                yield _parse(line, f"line {number} of {path}")


def _parse(line: bytes, where: str) -> Event:
    try:
        event = json.loads(line)
        version = event.get("version", VERSION)
    except (ValueError, AttributeError) as error:
        raise DamagedRecordError(f"{where} is damaged") from error
    if version != VERSION:
        raise DaboError(f"{where} has format version {version}: upgrade dabo-tune to read it")
    return event
