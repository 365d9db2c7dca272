"""Sweeps that are a dict, and a function for `wandb.agent`: in a script, or in this process."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dabo.errors import DaboError, whole_number
from dabo.schedulers.script.command import Command
from dabo.schedulers.script.listener import HOOK_FOLDER
from dabo.schedulers.script.sweep import Sweep, parse_sweep

_OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
AS_ONE_TRIAL = (
    f"WANDB_MODE=offline DABO_REPORT_PIPE={os.devnull} "
    f'PYTHONPATH={shlex.quote(str(HOOK_FOLDER))}"${{PYTHONPATH:+:$PYTHONPATH}}" '
)
"""Before a command, it makes `wandb.agent` call its function once."""


def sweep_of(config: Any, count: Any, command: Command | None, folder: Path) -> Sweep:
    """With no `command`, the config names its own, as a sweep file in `folder` would."""
    if not isinstance(config, Mapping):
        raise DaboError(f"a sweep must be a dict with metric and parameters, not {config!r:.60}")
    data = dict(config)
    if count is not None:
        count = whole_number("count", count)
        data["run_cap"] = min(count, whole_number("run_cap", data.get("run_cap") or count))
    sweep = parse_sweep(data, folder, command)
    chosen = {name: os.environ.get(name, value) for name, value in _OFFLINE.items()}
    return replace(sweep, variables=sweep.variables | chosen)


def read_script(path: Path, arguments: Sequence[str] = ()) -> Sweep:
    """Runs the script as far as its `wandb.agent`, to learn its sweep."""
    try:
        if b"agent" not in path.read_bytes():  # or a whole training would be run to find that out
            raise DaboError(
                "it calls no wandb.agent(...). Give a sweep file that names it as its `program`"
            )
        found = _found_by([sys.executable, str(path), *arguments])
        if found["config"] is None:
            raise DaboError(
                "its wandb.agent gets the id of a sweep on W&B's server: let it call "
                "wandb.sweep(...) with the dict, or give a sweep file that names it as `program`"
            )
        command = Command(["${interpreter}", str(path), *arguments], Path.cwd())
        own = command if found["has_function"] else None
        return sweep_of(found["config"], found["count"], own, path.parent)
    except OSError as error:
        raise DaboError(f"cannot read {path}: {error.strerror}") from None
    except DaboError as error:
        raise DaboError(f"{path}: {error}") from None


def _found_by(command: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="dabo-") as scratch:
        found = Path(scratch, "sweep.json")
        path = os.pathsep.join(filter(None, [str(HOOK_FOLDER), os.environ.get("PYTHONPATH")]))
        ours = {"PYTHONPATH": path, "DABO_REPORT_PIPE": os.devnull, "DABO_SWEEP_FOUND": str(found)}
        environment = _OFFLINE | dict(os.environ) | ours
        code = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=2
        ).returncode
        if not found.exists():
            how = f"exited with status {code}" if code else "ended"
            raise DaboError(f"it {how} before it called wandb.agent(...)")
        return json.loads(found.read_bytes())
