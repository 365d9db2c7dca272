"""The settings events of versions 1 and 2."""

from typing import Any


def current_settings(stored: dict[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    if "unit" in stored:
        settings.setdefault("clock", "known")
    if stored.get("borrowed_clock") or stored.get("clock") == "borrowed":
        settings["clock"] = "assumed"  # it was a warm start's, whose steps no longer count
    elif "borrowed_clock" in stored:
        settings["clock"] = "known"
    if "proposing" in stored:
        settings["undrawn"] = None if stored["proposing"] else 0
    return settings
