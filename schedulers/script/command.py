"""A sweep's `command`: its macros, and the arguments that a configuration makes of them."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dabo._history.events import Config
from dabo.errors import DaboError
from dabo.schedulers.script.files import FILES
from dabo.schedulers.script.hydra import overrides

ARGUMENTS_FILE = "arguments.json"
_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
_INTERPRETER, _JSON_FILE = "${interpreter}", "${args_json_file}"
_TRIAL_DIR = "${trial_dir}"
_VARIABLE = re.compile(r"\$\{envvar:(\w+)\}")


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
    "${args_no_hyphens}": lambda config: list(overrides(config)),
    "${args_append_hydra}": lambda config: list(overrides(config, "+")),
    "${args_override_hydra}": lambda config: list(overrides(config, "++")),
    "${args_json}": lambda config: [json.dumps(config)],
}
_MACROS = ["${env}", _INTERPRETER, "${program}", *_ARGUMENTS, _JSON_FILE]


@dataclass(frozen=True)
class Command:
    words: list[str]
    """With only those macros left that depend on the trial or on its machine, and the
    variables, whose values may be secret."""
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
        words = [fixed.get(word) or word for word in words]
        if words[0] == "/usr/bin/env" and not re.match(r"-|\w+=", words[1]):
            del words[0]  # it has nothing to set
        if words[0] == program and "/" not in program and (folder / program).exists():
            words[0] = f"./{program}"
        return cls(words, folder)

    @property
    def passes_values(self) -> bool:
        """If not, the script must take them from `wandb.config`."""
        return any(word in _ARGUMENTS or word == _JSON_FILE for word in self.words)

    def variables(self) -> dict[str, str]:
        """The values of those that it names."""
        names = [name for word in self.words for name in _VARIABLE.findall(word)]
        if missing := [name for name in names if name not in os.environ]:
            raise DaboError(
                f"command needs the environment variable {missing[0]}, which is not set"
            )
        return {name: os.environ[name] for name in names}

    def program(self) -> Path | None:
        """The first file that it names."""
        files = (
            self.folder / word
            for word in self.words
            if not Path(word).is_absolute() or word.endswith(".py")
        )
        return next((file.resolve() for file in files if os.path.isfile(file)), None)  # noqa: PTH113

    def check_executable(self) -> None:
        first = _VARIABLE.sub(lambda match: os.environ[match[1]], self.words[0])
        path = str(self.folder / first) if "/" in first else first
        if first != _INTERPRETER and not shutil.which(path):
            raise DaboError(f"the command begins with {first!r}, which is no executable file")

    def arguments(self, config: Config, trial: Path, variables: dict[str, str]) -> list[str]:
        """`trial` is the folder that holds the trial's `ARGUMENTS_FILE`."""
        words = self._words(config, trial, trial / FILES, sys.executable)
        return [_VARIABLE.sub(lambda m: variables[m[1]], w) if own else w for w, own in words]

    def shown(self, config: Config, trial: Path, files: Path, interpreter: str) -> str:
        """For a shell, which is left to fill in the variables."""

        def quoted(word: str) -> str:
            parts = enumerate(_VARIABLE.split(word))
            return (
                "".join(f'"${{{p}}}"' if i % 2 else p and shlex.quote(p) for i, p in parts) or "''"
            )

        words = self._words(config, trial, files, interpreter)
        return " ".join(quoted(word) if own else shlex.quote(word) for word, own in words)

    def to_paste(self, config: Config, trial: Path, variables: str = "") -> str:
        """For a shell in the current folder. It overwrites none of the trial's files."""
        interpreter = "python" if shutil.which("python") == sys.executable else sys.executable
        if any(_TRIAL_DIR in word for word in self.words):
            (trial / "again").mkdir(exist_ok=True)
        line = variables + self.shown(config, trial, trial / "again", interpreter)
        return (
            line if self.folder == Path.cwd() else f"cd {shlex.quote(str(self.folder))} && {line}"
        )

    def _words(
        self, config: Config, trial: Path, files: Path, interpreter: str
    ) -> list[tuple[str, bool]]:
        """Each with whether it is the command's own, and not made of the configuration."""
        single = {_INTERPRETER: interpreter, _JSON_FILE: str(trial / ARGUMENTS_FILE)}
        words = []
        for word in self.words:
            if word in _ARGUMENTS:
                words += [(argument, False) for argument in _ARGUMENTS[word](config)]
            else:
                words.append((single.get(word, word).replace(_TRIAL_DIR, str(files)), True))
        return words


def _checked_words(command: Any) -> list[str]:
    if not isinstance(command, list) or any(isinstance(word, dict | list) for word in command):
        raise DaboError("command must be a list with one argument in each item")
    words = [str(word) for word in command]
    for word in words:
        if word not in (known := [*_MACROS, _TRIAL_DIR]) and re.fullmatch(r"\$\{\w+\}", word):
            raise DaboError(f"command has the unknown macro {word}: use {', '.join(known)}")
        if word not in _MACROS and any(macro in word for macro in _MACROS):
            raise DaboError(f"in command, a macro must be an item of its own, unlike in {word!r}")
    passing = [word in _ARGUMENTS or word == _JSON_FILE for word in words]
    if set(words[: [*passing, True].index(True)]) <= {"${env}"}:
        raise DaboError("command must name a program before its arguments")
    return words
