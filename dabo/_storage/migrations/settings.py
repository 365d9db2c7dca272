"""The settings events of versions 1 and 2."""

from typing import Any


def current_settings(stored: dict[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    if "unit" in stored:
        settings.setdefault("clock", "known")
    if "borrowed_clock" in stored:
        settings["clock"] = "borrowed" if stored["borrowed_clock"] else "known"
    if "proposing" in stored:
        settings["undrawn"] = None if stored["proposing"] else 0
    return settings
