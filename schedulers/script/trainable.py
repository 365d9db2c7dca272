"""A script as a Tune trainable: one step is one report that it prints or logs."""

import fcntl
import json
import os
import shutil
import signal
import sys
import tempfile
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from ray.tune import Trainable
from ray.tune.result import RESULT_DUPLICATE, TIME_TOTAL_S, TRAINING_ITERATION

from dabo._history.events import Config
from dabo._history.settings import own_length
from dabo._ray.failures import PreemptedError
from dabo.logs.printed import Metrics
from dabo.schedulers.script.command import ARGUMENTS_FILE, Command
from dabo.schedulers.script.files import FILES, Workplace
from dabo.schedulers.script.listener import Memory, ScriptListener
from dabo.schedulers.script.process import Exit, Launch, ScriptProcess

CHECKPOINT_VARIABLE = "DABO_CHECKPOINT_DIR"
LOG_FILE, LOCK_FILE = "output.log", ".lock"
SAVED_FILES = "saved_files"
"""In the reports of a resumable script: how many entries its checkpoint has."""
_UNREPORTED, _MEMORY = ".unreported.json", ".memory.json"
_CUT_SHORT = ".cut-short"
_COUNTED_BY_TUNE = (TRAINING_ITERATION, TIME_TOTAL_S)
NOTES, USES_WANDB, USES_AGENT = "notes", "uses_wandb", "uses_agent"
"""In a report: what the user should hear of, and what the script has called of W&B's."""
WANDB_FILE, WANDB_VARIABLE = "wandb-config.yaml", "WANDB_SWEEP_PARAM_PATH"


class ScriptError(Exception):
    """The script failed its trial."""


class UnheardScriptError(ScriptError):
    """No trial of this script could do better: it is not heard, or does not get its values."""


class PreemptedScriptError(ScriptError, PreemptedError):
    """The script was ended from outside, so its trial may go on."""


@dataclass(frozen=True)
class Script:
    command: Command
    experiment: Path
    metric: str
    others: list[str]
    time_attr: str
    max_t: float | str | None
    resumable: bool
    environment: dict[str, str] | None
    """The user's, in place of a private Ray's, which has a scratch home. None on a cluster."""
    variables: dict[str, str]
    """Those that its command names."""
    added_variables: dict[str, str]
    timeout: float | None
    unfinished_may_win: bool
    own_output: frozenset[int]
    """The inodes that the driver prints to."""


class ScriptTrainable(Trainable):
    """A class, since Tune gives a function only two seconds to end before it reuses the worker."""

    def setup(self, config: Config, script: Script) -> None:
        self._script = script
        self._reset()

    def _reset(self) -> None:
        self._process: ScriptProcess | None = None
        self._unreported: deque[Metrics] = deque()
        """Printed before the script was held, so its checkpoint is that far ahead."""
        self._snapshot = Path(tempfile.mkdtemp(prefix="dabo-checkpoint-"))
        self._state: Path | None = None
        self._remarks: dict[str, Any] = {}
        self._exit: Exit | None = None
        self._first_epoch: float | None = None
        self._memory: Memory = {}

    @property
    def _folder(self) -> Path:
        return self._script.experiment / self.trial_id

    def step(self) -> dict[str, Any]:
        script = self._script
        self._process = self._process or self._start()
        if not self._unreported and not self._listen(script.timeout):
            raise ScriptError(f"was silent for over {script.timeout:g} s, which is trial_timeout_s")
        if not self._unreported:
            self._check_exit()
            self._end(finished=True)
            return {RESULT_DUPLICATE: True}
        report = self._unreported.popleft()
        if script.time_attr not in (*report, *_COUNTED_BY_TUNE):
            raise ScriptError(f"gave no {script.time_attr} (time_attr) by its first report")
        if not (script.command.passes_values or self._remarks.get(USES_WANDB, True)):
            raise UnheardScriptError(
                "gets no values: it calls no wandb.init(), so add ${args} to its command, or to a "
                "function an argument for them"
            )
        if self._first_epoch is None:
            self._first_epoch = report.get("epoch", 1)
        if self._is_last(report):
            report = self._let_finish(report)
        if self._state:
            report[SAVED_FILES] = len(os.listdir(self._snapshot))  # noqa: PTH208
        return report | self._remarks

    def _listen(self, seconds: float | None) -> bool:
        """Let the script run to its next reports or its end. False if it takes longer than this."""
        assert self._process
        if not self._exit:
            try:
                if not self._process.wait(seconds):
                    return False
                answer = self._process.advance()
            except (EOFError, ConnectionError):  # its supervisor was ended
                answer = Exit(-signal.SIGTERM, [], from_outside=True)
            if isinstance(answer, Exit):
                self._exit = answer
            else:
                self._unreported += answer
                self._memory = answer.memory or {}
                self._remarks = {USES_WANDB: "wandb" in answer.trackers}
                self._remarks |= {USES_AGENT: True} if "agent" in answer.trackers else {}
                self._remarks |= {NOTES: "\n".join(answer.notes)} if answer.notes else {}
                if self._state:
                    _replace(self._snapshot, self._state)
        return True

    def _let_finish(self, report: Metrics) -> Metrics:
        """It may still have its model to test and to save. A further step shows that it has not."""
        timeout, state, self._state = self._script.timeout, self._state, None
        while self._unreported or (self._listen(timeout) and self._unreported):
            # A check before training had the epoch 0, and the last is still within `max_t`.
            if self._first_epoch != 0 or self._unreported[0].get("epoch") != self._length:
                break
            report, self._first_epoch = self._unreported.popleft(), 1
            if state:
                _replace(self._snapshot, state)
        self._state = state
        # Only once, since a script may be used to ending so.
        if self._exit and self._exit.from_outside and not (self._folder / _CUT_SHORT).exists():
            (self._folder / _CUT_SHORT).touch()
            self._check_exit()
        self._end(finished=True)
        return report

    @property
    def _length(self) -> float | None:
        max_t = self._script.max_t
        return own_length(max_t, self.config) if isinstance(max_t, str) else max_t

    def _is_last(self, report: Metrics) -> bool:
        key, length = self._script.time_attr, self._length
        progress = self.iteration + 1 if key == TRAINING_ITERATION else report.get(key, 0)
        return length is not None and progress >= length

    def _start(self) -> ScriptProcess:
        script, folder = self._script, self._folder
        if not (script.experiment / LOCK_FILE).exists():
            raise ScriptError(f"found no {script.experiment} on its node: use a shared disk")
        folder.mkdir(exist_ok=True)
        with (folder / LOG_FILE).open("ab") as log, suppress(OSError):
            fcntl.flock(log, fcntl.LOCK_EX)  # a worker that was lost may have left it running
        (folder / ARGUMENTS_FILE).write_text(arguments := json.dumps(self.config))
        for_wandb = {key: {"value": value} for key, value in json.loads(arguments).items()}
        (folder / WANDB_FILE).write_text(yaml.safe_dump({"wandb_version": 1} | for_wandb))
        environment = dict(script.environment or os.environ) | script.added_variables
        environment |= {
            WANDB_VARIABLE: str(folder / WANDB_FILE),
            "DABO_TRIAL_DIR": str(folder / FILES),
        }
        # Ray names the trial's accelerators in CUDA_VISIBLE_DEVICES and the like.
        environment |= {k: v for k, v in os.environ.items() if "_VISIBLE_" in k and v}
        if script.resumable:
            self._state = folder / "state"
            _replace(self._state, self._snapshot)
            environment[CHECKPOINT_VARIABLE] = str(self._state)
        counter = None if script.time_attr in _COUNTED_BY_TUNE else script.time_attr
        length = self._length if script.time_attr == TRAINING_ITERATION else None
        launch = Launch(
            script.command.arguments(self.config, folder, script.variables),
            script.command.folder,
            environment,
            ScriptListener(script.metric, script.others, counter, length, self._memory),
            folder / LOG_FILE,
            script.experiment / LOCK_FILE,
            exact=script.resumable,
            shown=script.command.shown(self.config, folder, folder / FILES, sys.executable),
            place=Workplace(script.command.folder, folder, script.own_output),
        )
        return ScriptProcess(launch)

    def _check_exit(self) -> None:
        assert self._exit
        code, metric, lines = self._exit.code, self._script.metric, self._exit.last_lines
        if self._exit.fault:
            raise UnheardScriptError("\n".join([self._exit.fault, *lines]))
        how = f"exited with status {code}"
        if code < 0:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        if self._exit.from_outside:
            self.cleanup()  # before its next worker takes up its folder
            raise PreemptedScriptError("\n".join([how if code else "was sent SIGTERM", *lines]))
        if code:
            how += " for want of memory" * self._exit.lacked_memory
            raise ScriptError("\n".join([how, *lines]))
        if not self.iteration:
            seen = ", ".join(self._exit.names_seen) or "none"
            cause = f"ended without logging {metric}, or printing it as in `{metric}=0.31`"
            raise UnheardScriptError(
                "\n".join([f"{cause}. The names that it gave: {seen}", *lines])
            )

    def _end(self, *, finished: bool) -> None:
        if self._process:
            self._process.stop(keep=finished or self._script.unfinished_may_win)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        shutil.copytree(self._snapshot, checkpoint_dir, copy_function=os.link, dirs_exist_ok=True)
        Path(checkpoint_dir, _UNREPORTED).write_text(json.dumps(list(self._unreported)))
        Path(checkpoint_dir, _MEMORY).write_text(json.dumps(self._memory))

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        _replace(self._snapshot, Path(checkpoint_dir))
        self._unreported = deque(json.loads((self._snapshot / _UNREPORTED).read_text()))
        (self._snapshot / _UNREPORTED).unlink()
        with suppress(FileNotFoundError):  # an earlier release's checkpoint
            self._memory = json.loads((self._snapshot / _MEMORY).read_text())
            (self._snapshot / _MEMORY).unlink()

    def reset_config(self, new_config: Config) -> bool:
        self.cleanup()
        self._reset()
        return True

    def cleanup(self) -> None:
        self._end(finished=False)
        for folder in filter(None, (self._state, self._snapshot)):
            shutil.rmtree(folder, ignore_errors=True)
        self._state = None


def _replace(folder: Path, source: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore_dangling_symlinks=True)
