"""`dabo.sweep`: a W&B sweep that is a dict, over a function."""

import hashlib
import inspect
import json
import os
import pickle
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count as counting
from pathlib import Path
from typing import Any

from ray import cloudpickle

from dabo.errors import DaboError, whole_number
from dabo.schedulers.script.agent import sweep_of
from dabo.schedulers.script.command import Command
from dabo.schedulers.script.files import RUNS
from dabo.schedulers.script.folder import accepts
from dabo.schedulers.script.outcome import outcome_of
from dabo.schedulers.script.sweep import Sweep
from dabo.schedulers.script.tuning import Options, run_sweep
from dabo.schedulers.tune import BestStep

_PICKLE = ".function"
_CALL = ["${interpreter}", "-m", "dabo.schedulers.script.call", f"${{trial_dir}}/../../{_PICKLE}"]


@dataclass(frozen=True)
class SweepWinner(BestStep):
    experiment: Path = field(kw_only=True)
    files: Path | None = field(kw_only=True)
    """The folder with what it wrote, if it wrote anything."""


def sweep(
    config: Mapping[str, Any],
    function: Callable[..., Any],
    count: int | None = None,
    *,
    budget: float | str | timedelta | None = None,
    workers: int | None = None,
    address: str | None = None,
    out: str | os.PathLike[str] | None = None,
    retry_failed: bool = False,
) -> SweepWinner | None:
    """Run a Weights & Biases sweep with no account, and return its winner.

    It stands for `wandb.agent(wandb.sweep(config), function, count=count)`. Each trial calls the
    function in a process of its own. The same call again resumes. The keywords are the options of
    `dabo run`. There is no winner if no trial met the constraints.
    """
    if os.name != "posix":
        raise DaboError("dabo.sweep needs Linux or macOS; on Windows, use WSL")
    if "DABO_REPORT_PIPE" in os.environ:
        raise DaboError('a trial called dabo.sweep: put it under `if __name__ == "__main__":`')
    if not callable(function):
        raise DaboError(f"function must be the one that trains, not {function!r:.60}")
    words = [*_CALL, *["${args_json}"] * _takes_values(function)]
    parsed = sweep_of(_plain(config), count, Command(words, Path.cwd()), Path.cwd())
    name = re.sub(r"\W+", "", getattr(_unwrapped(function), "__name__", "")) or "sweep"
    parsed = replace(
        parsed,
        identity=parsed.identity | {"script": f"{name}()"},
        source=_source(function),
        attachments={_PICKLE: _pickled(function)},
    )
    folder = Path(out or _folder_for(parsed, name))
    workers = None if workers is None else whole_number("workers", workers)
    options = Options(folder, budget, workers, address, retry_failed)
    record = run_sweep(parsed, options, {"call": "dabo.sweep"})
    if not record.settings.complete:
        raise KeyboardInterrupt
    outcome = outcome_of(record, options.out)
    if outcome.best is None:
        return None
    return SweepWinner(**vars(outcome.best), experiment=options.out, files=outcome.files)


def _plain(config: Any) -> Any:
    def listed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if not (hasattr(value, "tolist") or isinstance(value, range)):
            raise DaboError(f"a sweep may hold only text, numbers, lists and mappings: {value!r}")
        return list(value) if isinstance(value, range) else value.tolist()

    return json.loads(json.dumps(config, default=listed))


def _takes_values(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    return False


def _unwrapped(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "func", function))


def _source(function: Callable[..., Any]) -> str:
    """A digest of its text, or where that is not to be had, of its code."""
    inner = _unwrapped(function)
    try:
        text = inspect.getsource(inner).encode()
    except (OSError, TypeError):
        code = getattr(inner, "__code__", None)
        constants = code and [each for each in code.co_consts if not inspect.iscode(each)]
        text = repr(code and (code.co_code, code.co_names, constants)).encode()
    return hashlib.sha256(text).hexdigest()


def _pickled(function: Callable[..., Any]) -> bytes:
    try:
        return pickle.dumps(sys.path) + cloudpickle.dumps(function)
    except Exception as error:
        raise DaboError(
            f"the function cannot be sent to a trial's process ({error}): create what it names, "
            "such as an open file or a W&B run, inside it"
        ) from error


def _folder_for(parsed: Sweep, name: str) -> Path:
    """In a notebook, one name stands for many functions and sweeps in turn."""
    folders = (Path(RUNS, name if n == 1 else f"{name}-{n}") for n in counting(1))
    return next(each for each in folders if accepts(each, parsed.identity, parsed.source))
