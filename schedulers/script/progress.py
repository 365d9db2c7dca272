"""What a sweep says as it runs, and its early end if the script never works."""

import re
import sys
import time
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from ray.tune import Callback
from ray.tune.experiment import Trial

from dabo._text import amount, printable
from dabo.errors import DaboError
from dabo.schedulers.script.trainable import (
    CHECKPOINT_VARIABLE,
    LOG_FILE,
    NOTES,
    SAVED_FILES,
    ScriptError,
    UnheardScriptError,
)
from dabo.schedulers.tune import DABOScheduler

FAILURES_TO_GIVE_UP = 6
_SECONDS_BETWEEN_LINES = 10
_WIDEST = 300


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _last_failure(trial: Trial) -> list[str]:
    """Tune's text of it, its cause, and the script's last lines."""
    errors = Path(str(trial.error_file)).read_text(errors="replace").strip()
    error = re.split(r"^Failure # \d+ \(occurred", errors, flags=re.MULTILINE)[-1]
    _, ours, message = error.partition(f"{ScriptError.__name__}: ")
    if ours:
        return [error, *message.splitlines()]
    return [error, "lost its worker" if " died" in error else "failed", *error.splitlines()[-3:]]


class SweepProgress(Callback):
    def __init__(self, scheduler: DABOScheduler, varied: list[tuple[str, ...]]) -> None:
        self._scheduler, self._varied = scheduler, varied
        self._started: dict[str, Trial] = {}
        self._began, self._printed = time.monotonic(), -float("inf")
        self._notes: set[str] = set()
        self._unheard: str | None = None

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._started.setdefault(trial.trial_id, trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        for note in result.get(NOTES, "").splitlines():
            self._note(note)
        if result.get(SAVED_FILES) == 0:
            self._note(
                f"the script is resumable, but reported with nothing in ${CHECKPOINT_VARIABLE}: "
                "it must save first, and then report"
            )
        if (now := time.monotonic()) - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed, record = now, self._scheduler.record
            best, tried = record.winner, sum(bool(t.starts) for t in record.trials)
            say(
                f"{now - self._began:5.0f} s  Trials: {tried}, "
                f"{record.step_name}s: {amount(record.spent * record.settings.unit)}, "
                f"best {record.settings.metric}: {f'{best.value:.6g}' if best else 'none yet'}"
            )

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if trial.last_result.get("training_iteration") == 1 and any(
            known.id == trial.trial_id and known.fate == "finished"
            for known in self._scheduler.record.trials
        ):
            self._note(
                "a trial ended at its first report, so it could not be stopped early: log or "
                "print the metric at each step"
            )

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            say(f"dabo: {text}")

    def on_trial_recover(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        whence = "goes on from its checkpoint" if trial.has_checkpoint() else "starts again"
        say(f"Trial {trial.trial_id} {_last_failure(trial)[1]}, and {whence}")

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._started.setdefault(trial.trial_id, trial)
        error, cause, *lines = _last_failure(trial)
        heard = self._scheduler.record.reporters and cause.startswith("ended without")
        if UnheardScriptError.__name__ in error and not heard:
            self._unheard = self._unheard or f"the script {cause}"
        say(
            f"Trial {trial.trial_id} {cause}. Its output is in {Path(str(trial.path), LOG_FILE)}",
            *(f"  | {line[:_WIDEST]}" for line in lines),
        )

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        # Tune would wrap an error that came from `on_trial_error` in a traceback.
        if self._unheard:
            raise DaboError(self._unheard)
        if self._always_fails():
            raise DaboError(
                f"the first {FAILURES_TO_GIVE_UP} trials or more all failed, so the sweep ends "
                "early: mend the script, and run the same command again"
            )

    def _always_fails(self) -> bool:
        """Failures come sooner than results, so only the first trials to start count. No single
        value may be to blame: a grid tries all of one before the next."""
        configs = []
        for trial in self._started.values():
            if trial.status != Trial.ERROR:
                break
            configs.append(trial.config)
        return len(configs) >= FAILURES_TO_GIVE_UP and all(
            len({repr(reduce(getitem, path, config)) for config in configs}) > 1
            for path in self._varied
        )
