"""The edits of a sweep that its search can take up: other ranges, and another `run_cap`."""

from functools import reduce
from pathlib import Path
from typing import Any

from dabo._space.space import Space
from dabo.errors import DaboError
from dabo.record import read_record
from dabo.schedulers.script.sweep import search_of
from dabo.schedulers.tune.results import reopen, set_space

Identity = dict[str, Any]
_EDITABLE = ("parameters", "run_cap")


def refused_edits(before: Identity, now: Identity) -> list[str]:
    """After these, the results so far could not be compared with those to come."""
    keys = [key for key in before | now if before.get(key) != now.get(key)]
    refused = [key for key in keys if key not in _EDITABLE]
    if "parameters" in keys and not refused:
        old, new = search_of(before)[0], search_of(now)[0]
        for path in old.domains | new.domains:
            is_range = path in old.varied + new.varied
            if not (path in old.domains and path in new.domains) or (
                not is_range and old.domains[path] != new.domains[path]
            ):
                refused.append(".".join(("parameters", *path)))
    return refused


def take_up_edits(folder: Path, before: Identity, now: Identity) -> list[str]:
    """Write them to the run's record. Returns notes for the user."""
    if all(before.get(key) == now.get(key) for key in _EDITABLE):
        return []
    old, new = search_of(before)[0], search_of(now)[0]
    paths = [path for path, domain in new.domains.items() if _differ(old.domains[path], domain)]
    record = read_record(folder)
    # An earlier release left the space off the record.
    reopen(folder, {} if record.settings.space else {"space": Space(old.config).to_json()})
    if not paths:
        return []
    changes: dict[str, Any] = {}
    for *groups, name in paths:
        group = reduce(lambda within, key: within.setdefault(key, {}), groups, changes)
        group[name] = new.domains[*groups, name]
    try:
        set_space(folder, changes)
    except DaboError as error:
        raise DaboError(f"{error}: undo that edit to resume, or give another --out") from None
    return [f"the search goes on with new ranges for {', '.join(map('.'.join, paths))}"]


def _differ(old: Any, new: Any) -> bool:
    return Space({"key": old}).to_json() != Space({"key": new}).to_json()
