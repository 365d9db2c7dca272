"""A study as one versioned JSON file: its events and its space. It holds data only, never code."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from dabo._history.state import State
from dabo._space import literals
from dabo._space.space import Space
from dabo._storage import event_json
from dabo._storage.atomic import replacing
from dabo._storage.migrations.policy import current_policy
from dabo._storage.migrations.study import events_of_version_1
from dabo._storage.study_format import FORMAT
from dabo.errors import DaboError
from dabo.policy import POLICIES, Policy

VERSION = 3


class SavedStudy(NamedTuple):
    state: State
    space: Space | None
    policy: Policy
    model: Any
    """Only a path is stored."""


def write(path: Path, study: SavedStudy) -> None:
    state, space, policy, model = study
    content = {
        "events": list(map(event_json.to_dict, state.events)),
        "policy": _stored_policy(policy),
        "model": str(Path(model).resolve()) if isinstance(model, str | Path) else None,
    }
    data = {"format": FORMAT, "version": VERSION, "space": space and space.to_json()}
    with replacing(path) as partial:
        partial.write_text(json.dumps(data | {"study": literals.to_json(content)}), "utf-8")


def read(
    path: Path, spec: Mapping[str, Any] | None, candidates: Iterable[Mapping[str, Any]] | None
) -> SavedStudy:
    """`spec` and `candidates` supply live objects."""
    given = None if spec is None else Space(spec)
    live = literals.objects_in(list(candidates or [])) | (given.objects() if given else {})
    with _reading(path, live) as (stored_space, content, state):
        with suppress(DaboError):  # changes that hold live objects must be in `spec`
            changes = map(Space.from_json, state.settings.space_changes)
            given = given and reduce(Space.changed, changes, given)
        space = stored_space and (given or Space.from_json(stored_space))
        return SavedStudy(state, space, _policy(content["policy"]), content["model"])


def read_state(path: Path) -> State:
    """What happened, for which neither the space nor the weights are needed."""
    with _reading(path, {}) as (_, _, state):
        return state


def _stored_policy(policy: Policy) -> list[Any]:
    """The name of its rule, and the fields in which it differs from that rule's defaults."""
    name = next(name for name, rule in reversed(POLICIES.items()) if isinstance(policy, type(rule)))
    defaults = asdict(POLICIES[name])
    return [
        name,
        {key: getattr(policy, key) for key in defaults if getattr(policy, key) != defaults[key]},
    ]


def _policy(stored: Any) -> Policy:
    if isinstance(stored, str):
        return POLICIES[stored]
    name, fields = current_policy(stored) if isinstance(stored, dict) else stored
    return replace(POLICIES[name], **fields)


@contextmanager
def _reading(path: Path, live: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any], State]]:
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise ValueError(f"its format is {data['format']!r}")
        if data["version"] > VERSION:
            raise DaboError(f"{path} has study format {data['version']}: upgrade dabo-tune")
        content = literals.from_json(data["study"], live)
        events = events_of_version_1(content) if data["version"] == 1 else content["events"]
        yield data["space"], content, State.from_events(map(event_json.from_dict, events))
    except DaboError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DaboError(f"{path} is damaged, or not a saved study ({error})") from error
