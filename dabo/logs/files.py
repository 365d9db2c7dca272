"""Folders, text, JSON and settings files, as all readers need them."""

import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from dabo.errors import DaboError
from dabo.logs import sizes
from dabo.logs.cells import DIVERGED

_SETTINGS = ("params.json", "hparams.yaml", "config.json", "config.yaml", "args.yaml")
_RUN_LOGS = (
    "result.json",
    "trainer_state.json",
    "metrics.csv",
    "results.csv",
    "*tfevents*",
    "*.wandb",
)
JSON = json.JSONDecoder(parse_constant=lambda word: math.inf if word == "Infinity" else DIVERGED)


def files_under(folder: Path) -> list[Path]:
    """In natural order, without hidden files, Tune's checkpoints or MLflow's artifacts.

    Each is listed once, whatever links to it. A link to a folder is followed only if that holds a
    run's log, for it may as well lead to a data set.
    """
    own, linked = list[Path](), list[Path]()
    for parent, folders, found in os.walk(folder):
        is_mlflows = "meta.yaml" in found or "mlruns" in Path(parent).resolve().parts[-4:-1]
        skipped = (".", "checkpoint_", *["artifacts"] * is_mlflows)
        folders[:] = [name for name in folders if not name.startswith(skipped)]
        for file in (Path(parent, name) for name in found if not name.startswith(".")):
            (linked if file.is_symlink() else own).append(file)
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            linked += [file for pattern in _RUN_LOGS for file in link.glob(pattern)]
        sizes.check(folder, files=len(own) + len(linked))
    targets = {file.resolve(): file for file in sorted(linked, reverse=True) if file.is_file()}
    for file in own if targets else ():
        targets.pop(file.resolve(), None)
    files = [*own, *targets.values()]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(12), str(file)))


def relative(path: Path, folder: Path) -> str:
    inside = path != folder and path.is_relative_to(folder)
    return path.relative_to(folder).as_posix() if inside else path.resolve().name


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DaboError(f"{path} is not UTF-8 text: save it as CSV or JSON, in UTF-8") from error


def json_lines(text: str, path: Path, notes: list[str]) -> Iterable[tuple[int, dict[str, Any]]]:
    sizes.check(path, rows=text.count("\n"))
    lines = text.split("\n")
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield number, as_record(JSON.decode(line))
        except (ValueError, RecursionError) as error:
            if number < len(lines) or (number == 1 and path.name != "result.json"):
                cause = getattr(error, "msg", error)
                raise DaboError(f"{path}, line {number} is not JSON ({cause})") from error
            notes.append(f"The last line of {path} is cut short, and was left out.")


def as_record(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else {"value": item}


class _PlainYaml(yaml.SafeLoader):
    """Lightning writes Python objects into hparams.yaml. They are read as their tag, not built."""


_PlainYaml.add_multi_constructor("", lambda loader, tag, node: tag.rpartition(":")[2])
yaml.add_constructor("tag:yaml.org,2002:python/tuple", _PlainYaml.construct_sequence, _PlainYaml)


def read_mapping(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        found = json.loads(text) if path.suffix == ".json" else yaml.load(text, _PlainYaml)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DaboError(f"{path} is damaged: {' '.join(str(error).split())}") from error
    return found if isinstance(found, dict) else {}


def config_in(folder: Path) -> dict[str, Any]:
    path = next((folder / name for name in _SETTINGS if (folder / name).is_file()), None)
    labels = ("name", "project", "save_dir") if path and path.name == "args.yaml" else ()
    return {k: v for k, v in read_mapping(path).items() if k not in labels} if path else {}
