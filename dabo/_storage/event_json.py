"""An event as the flat dict that is stored: its kind under `event`, then its fields."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from dabo._history import events
from dabo._history.settings import SearchSettings
from dabo._storage.migrations.settings import current_settings
from dabo.decisions import Decision

_KINDS: dict[str, Any] = {
    vars(kind)["kind"]: kind
    for kind in vars(events).values()
    if isinstance(kind, type) and "kind" in vars(kind)
}
_adapter = cache(TypeAdapter)


def to_dict(event: events.Event) -> dict[str, Any]:
    match event:
        case events.Configured():
            fields = event.changes
        case events.Decided():
            fields = vars(event.decision)
        case _:
            fields = {name: value for name, value in vars(event).items() if value is not None}
    return {"event": event.kind, "time": event.time, **fields}


def from_dict(stored: dict[str, Any]) -> events.Event:
    """From any version. A missing field or a wrong type raises `KeyError` or `ValueError`."""
    kind, time = _KINDS[stored["event"]], stored["time"]
    if kind is events.Configured:
        changes = current_settings(stored)
        checked = vars(_adapter(SearchSettings).validate_python(changes))
        return events.Configured(
            {name: checked[name] for name in changes if name in checked}, time=time
        )
    if kind is events.Decided:
        return events.Decided(_adapter(Decision).validate_python(stored), time=time)
    event: events.Event = _adapter(kind).validate_python(stored)
    return event
