"""A script as a Tune trainable: one step is one report that it prints."""

import json
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray.tune import Trainable
from ray.tune.result import RESULT_DUPLICATE, TIME_TOTAL_S, TRAINING_ITERATION

from dabo._history.events import Config
from dabo._history.settings import own_length
from dabo.schedulers.script.command import ARGUMENTS_FILE, Command
from dabo.schedulers.script.output import Metrics, OutputReader
from dabo.schedulers.script.process import GRACE_SECONDS, Exit, Launch, ScriptProcess

CHECKPOINT_VARIABLE = "DABO_CHECKPOINT_DIR"
LOG_FILE, LOCK_FILE = "output.log", ".lock"
SAVED_FILES = "saved_files"
"""In the reports of a resumable script: how many entries its checkpoint has."""
_UNREPORTED = ".unreported.json"
_COUNTED_BY_TUNE = (TRAINING_ITERATION, TIME_TOTAL_S)
_COUNTERS = ("epoch", "step")
"""The scheduler tells from them whether a resumed script has started over."""


class ScriptError(Exception):
    """The script failed its trial."""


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


class ScriptTrainable(Trainable):
    """A class, since Tune gives a function only two seconds to end before it reuses the worker."""

    def setup(self, config: Config, script: Script) -> None:
        self._script = script
        self._reset()

    def _reset(self) -> None:
        self._process: ScriptProcess | None = None
        self._unreported: list[Metrics] = []
        """Printed before the script was held, so its checkpoint is that far ahead."""
        self._snapshot = Path(tempfile.mkdtemp(prefix="dabo-checkpoint-"))
        self._state: Path | None = None
        self._step_seconds = 0.0

    @property
    def _folder(self) -> Path:
        return self._script.experiment / self.trial_id

    def step(self) -> dict[str, Any]:
        script = self._script
        process = self._process = self._process or self._start()
        if not self._unreported:
            if isinstance(answer := process.advance(), Exit):
                if answer.code or not self.iteration:
                    raise ScriptError("\n".join([self._cause(answer.code), *answer.last_lines]))
                return {RESULT_DUPLICATE: True}
            self._unreported = answer
            if self._state:
                _replace(self._snapshot, self._state)
        report = self._unreported.pop(0)
        if script.time_attr not in (*report, *_COUNTED_BY_TUNE):
            raise ScriptError(f"printed no {script.time_attr} (time_attr) by its first report")
        if self._state:
            report[SAVED_FILES] = len(list(self._snapshot.iterdir()))
        if self._is_last(report):  # it may still have its model to test and to save
            process.wait(max(GRACE_SECONDS, 2 * self._step_seconds))
        return report

    def log_result(self, result: dict[str, Any]) -> None:
        self._step_seconds = result[TIME_TOTAL_S] / result[TRAINING_ITERATION]

    def _is_last(self, report: Metrics) -> bool:
        max_t, key = self._script.max_t, self._script.time_attr
        length = own_length(max_t, self.config) if isinstance(max_t, str) else max_t
        progress = self.iteration + 1 if key == TRAINING_ITERATION else report.get(key, 0)
        return length is not None and progress >= length

    def _start(self) -> ScriptProcess:
        script, folder = self._script, self._folder
        if not (script.experiment / LOCK_FILE).exists():
            raise ScriptError(f"found no {script.experiment} on its node: use a shared disk")
        folder.mkdir(exist_ok=True)
        (folder / ARGUMENTS_FILE).write_text(json.dumps(self.config))
        environment = dict(script.environment or os.environ)
        # Ray names the trial's accelerators in CUDA_VISIBLE_DEVICES and the like.
        environment |= {k: v for k, v in os.environ.items() if "_VISIBLE_" in k and v}
        if script.resumable:
            self._state = folder / "state"
            _replace(self._state, self._snapshot)
            environment[CHECKPOINT_VARIABLE] = str(self._state)
        counters = {script.time_attr, *_COUNTERS}.difference(_COUNTED_BY_TUNE)
        launch = Launch(
            script.command.arguments(self.config, folder),
            script.command.folder,
            environment,
            OutputReader(script.metric, sorted(counters), script.others),
            folder / LOG_FILE,
            script.experiment / LOCK_FILE,
            exact=script.resumable,
        )
        return ScriptProcess(launch)

    def _cause(self, code: int) -> str:
        if code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        if code:
            return f"exited with status {code}"
        metric = self._script.metric
        return f"ended without printing {metric} on a line, as in `{metric}=0.31`"

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        shutil.copytree(self._snapshot, checkpoint_dir, copy_function=os.link, dirs_exist_ok=True)
        Path(checkpoint_dir, _UNREPORTED).write_text(json.dumps(self._unreported))

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        _replace(self._snapshot, Path(checkpoint_dir))
        self._unreported = json.loads((self._snapshot / _UNREPORTED).read_text())
        (self._snapshot / _UNREPORTED).unlink()

    def reset_config(self, new_config: Config) -> bool:
        self.cleanup()
        self._reset()
        return True

    def cleanup(self) -> None:
        if self._process:
            self._process.stop()
        for folder in filter(None, (self._state, self._snapshot)):
            shutil.rmtree(folder, ignore_errors=True)


def _replace(folder: Path, source: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore_dangling_symlinks=True)
