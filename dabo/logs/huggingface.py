"""Hugging Face's Trainer: `trainer_state.json`, in a run's folder and in each checkpoint."""

import re
from pathlib import Path
from typing import Any

from dabo.errors import DaboError
from dabo.logs import sizes
from dabo.logs.files import as_record, read_mapping, relative
from dabo.logs.log import Log, Records, Scalars, Stated

_MOMENT = 0.01
"""Seconds within which the values of one report are written."""


def read_trainer_folder(folder: Path, files: list[Path]) -> Log:
    """Each state repeats the earlier ones, so a run is its last checkpoint's or its final one."""
    newest: dict[str, dict[bool, Path]] = {}
    for file in files:
        saved = bool(re.fullmatch(r"checkpoint-\d+", file.parent.name))
        newest.setdefault(relative(file.parents[saved], folder), {})[saved] = file
    sizes.check_files(folder, [file for own in newest.values() for file in own.values()])
    states = {run: max(map(read_mapping, own.values()), key=_length) for run, own in newest.items()}
    return read_trainer_states(folder, states)


def without_closing(scalars: Scalars) -> Scalars:
    """A tracker's copy of the history, less the Trainer's summary and the evaluations after it."""
    summary = [reports for tag, reports in scalars.items() if tag.endswith("train_runtime")]
    if not summary:
        return scalars
    trained = [
        time for tag, own in scalars.items() if tag.endswith("learning_rate") for *_, time in own
    ]

    def closes(time: float) -> bool:
        """After a summary, unless training has gone on since."""
        ended = max((when for *_, when in summary[0] if when <= time), default=None)
        return ended is not None and (
            ended >= max(trained[-1:], default=0) or time - ended < _MOMENT
        )

    kept = {tag: [r for r in reports if not closes(r[2])] for tag, reports in scalars.items()}
    return {tag: reports for tag, reports in kept.items() if reports}


def _length(state: dict[str, Any]) -> int:
    return len(state.get("log_history") or ())


def read_trainer_states(source: Path, states: dict[str, dict[str, Any]]) -> Log:
    def run(name: str, state: dict[str, Any]) -> tuple[str, Stated, Records]:
        if not isinstance(history := state.get("log_history"), list):
            raise DaboError(f"the trainer_state.json of {name!r} in {source} has no log_history")
        reports, ended = [], -1
        for row in map(as_record, history):
            # Training ends with a summary. An evaluation after it may be of an earlier checkpoint.
            ended = row.get("step", 0) if "total_flos" in row else ended
            reports += [row] if row.get("step") != ended else []
        planned = {"step": state.get("max_steps", 0), "epoch": state.get("num_train_epochs", 0)}
        status: Any = "finished" if ended == state.get("global_step") else None
        return name, Stated(state.get("trial_params") or {}, status, planned), enumerate(reports, 1)

    runs = map(run, states, states.values())
    return Log.of(source, runs, place="record", stored={"step": "step"})
