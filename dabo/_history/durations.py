"""A budget that is a duration, such as "40h": compute, and not a number of steps."""

import math
import re
from datetime import timedelta
from typing import Any

from dabo.errors import DaboError

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"\s*(\d+\.?\d*|\.\d+)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_LONGEST = 10**12


def parse_budget(budget: Any) -> Any:
    """A duration becomes text, such as "40h", and other text a number. The rest stays as it is."""
    if isinstance(budget, timedelta):
        budget = f"{budget.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if not isinstance(budget, str):
        return budget
    try:
        number = float(budget)
    except ValueError:
        seconds_of(budget)
        return budget.strip()
    return int(number) if number.is_integer() else number


def seconds_of(budget: Any) -> float | None:
    """Of a parsed budget. None unless it is a duration."""
    if not isinstance(budget, str):
        return None
    text, seconds = budget.strip().lower(), math.nan
    # A capital M is as likely to mean millions of steps as minutes.
    if re.fullmatch(f"(?:{_PART})+", text) and not re.search(r"M(?![A-Za-z])", budget):
        seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, text))
    if not 0 < seconds <= _LONGEST:
        raise DaboError(
            'budget must be a positive number of steps, or a duration such as "40h" or "90m" '
            f"(in s, m, h or d), not {budget!r}"
        )
    return seconds


def duration_text(seconds: float) -> str:
    """As a budget is written, rounded up to three digits."""
    unit = "h" if seconds >= _UNITS["h"] else "m" if seconds >= _UNITS["m"] else "s"
    count = max(seconds / _UNITS[unit], 0.001)
    digits = max(0, 2 - math.floor(math.log10(count)))
    return f"{math.ceil(round(count * 10**digits, 6)) / 10**digits:.12g}{unit}"
