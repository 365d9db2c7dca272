"""A sweep's `command`: its macros, and the arguments that a configuration makes of them."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dabo._history.events import Config
from dabo.errors import DaboError

ARGUMENTS_FILE = "arguments.json"
_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
_INTERPRETER, _JSON_FILE = "${interpreter}", "${args_json_file}"
_VARIABLE = re.compile(r"\$\{envvar:(\w+)\}")


def _dotted(config: Config, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value}"


_ARGUMENTS: dict[str, Callable[[Config], list[str]]] = {
    "${args}": lambda config: [f"--{key}={value}" for key, value in config.items()],
    "${args_no_equals}": lambda config: [
        word for key, value in config.items() for word in (f"--{key}", str(value))
    ],
    "${args_no_boolean_flags}": lambda config: [
        f"--{key}" if value is True else f"--{key}={value}"
        for key, value in config.items()
        if value is not False
    ],
    "${args_no_hyphens}": lambda config: list(_dotted(config)),
    "${args_json}": lambda config: [json.dumps(config)],
}
_MACROS = ["${env}", _INTERPRETER, "${program}", *_ARGUMENTS, _JSON_FILE]


@dataclass(frozen=True)
class Command:
    words: list[str]
    """With only those macros left that depend on the trial or on its machine."""
    folder: Path
    """Where it runs."""

    @classmethod
    def parse(cls, command: Any, program: Any, beside: Path) -> Self:
        """It runs in the folder `beside` if its program is there, or else in the current one."""
        words = _checked_words(_DEFAULT if command is None else command)
        if "${program}" in words and not (program and isinstance(program, str)):
            raise DaboError("program must name the script to run, as in `program: train.py`")
        files = [program] if "${program}" in words else words
        moves = any(os.path.isfile(beside / f) and not Path(f).is_absolute() for f in files)  # noqa: PTH113
        folder = beside.resolve() if moves else Path.cwd()
        is_file = "${program}" in words[1:] and words[words.index("${program}") - 1] != "-m"
        if is_file and not (folder / program).exists() and not shutil.which(program):
            raise DaboError(f"program {program!r} is neither in {folder} nor beside the sweep file")
        fixed = {"${env}": "/usr/bin/env", "${program}": program}
        words = [fixed.get(word) or _VARIABLE.sub(_variable, word) for word in words]
        if words[0] == "/usr/bin/env" and not re.match(r"-|\w+=", words[1]):
            del words[0]  # it has nothing to set
        if words[0] == program and "/" not in program and (folder / program).exists():
            words[0] = f"./{program}"
        return cls(words, folder)

    def check_executable(self) -> None:
        first = self.words[0]
        path = str(self.folder / first) if "/" in first else first
        if first != _INTERPRETER and not shutil.which(path):
            raise DaboError(f"the command begins with {first!r}, which is no executable file")

    def arguments(self, config: Config, trial: Path, interpreter: str | None = None) -> list[str]:
        """`trial` is the folder that holds the trial's `ARGUMENTS_FILE`."""
        single = {
            _INTERPRETER: interpreter or sys.executable,
            _JSON_FILE: str(trial / ARGUMENTS_FILE),
        }
        arguments = []
        for word in self.words:
            arguments += (
                _ARGUMENTS[word](config) if word in _ARGUMENTS else [single.get(word, word)]
            )
        return arguments

    def to_paste(self, config: Config, trial: Path, variables: str = "") -> str:
        """For a shell in the current folder."""
        interpreter = "python" if shutil.which("python") == sys.executable else None
        line = variables + shlex.join(self.arguments(config, trial, interpreter))
        return (
            line if self.folder == Path.cwd() else f"cd {shlex.quote(str(self.folder))} && {line}"
        )


def _checked_words(command: Any) -> list[str]:
    if not isinstance(command, list) or any(isinstance(word, dict | list) for word in command):
        raise DaboError("command must be a list with one argument in each item")
    words = [str(word) for word in command]
    for word in words:
        if word not in _MACROS and re.fullmatch(r"\$\{\w+\}", word):
            raise DaboError(f"command has the unknown macro {word}: use {', '.join(_MACROS)}")
        if word not in _MACROS and any(macro in word for macro in _MACROS):
            raise DaboError(f"in command, a macro must be an item of its own, unlike in {word!r}")
    passing = [word in _ARGUMENTS or word == _JSON_FILE for word in words]
    if not any(passing):
        raise DaboError("command passes no parameters to the script: add the item ${args}")
    if set(words[: passing.index(True)]) <= {"${env}"}:
        raise DaboError("command must name a program before its arguments")
    return words


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise DaboError(f"command needs the environment variable {match[1]}, which is not set")
    return os.environ[match[1]]
