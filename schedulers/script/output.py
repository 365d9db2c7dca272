"""Finds the reports in what a script prints."""

import json
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

Metrics = dict[str, float]

_LONGEST_LINE = 2**20
_LAST_LINES = 12
_ECHO_TOLERANCE = 0.005  # tqdm rounds to three digits
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_NUMBER = (
    r"([-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
    r"|[-+]?(?i:nan|inf|infinity)\b)"
)
# Not the end of `best_val_loss`, `train/val_loss` or `Best val_loss`.
_WHOLE_NAME = r"(?<!\w)(?<!\w[/.-])(?<![Bb]est )"
# A number may stand in quotes, or in `tensor(`, `np.float64(` or `[`.
_ASSIGNED = r"""["']?\s*[:=]\s*(?:[A-Za-z_][\w.]*\()?[\["']*"""
# `Epoch 3/10`, `epoch: 3`, `Epoch [3/10]` and `step #3`.
_COUNTED = r"""["']?[\s:=#\["']+"""


class OutputReader:
    """A line is what a terminal would show once it has ended, so a redrawn bar counts once.

    A report is the metric with the latest `counters` and `others`. Those of `others` that the
    script prints after the metric are waited for.
    """

    def __init__(self, metric: str, counters: Sequence[str] = (), others: Sequence[str] = ()):
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._metric = metric
        self._patterns = {
            name: re.compile(_WHOLE_NAME + re.escape(name) + _COUNTED + _NUMBER, re.IGNORECASE)
            for name in counters
        } | {
            name: re.compile(_WHOLE_NAME + re.escape(name) + _ASSIGNED + _NUMBER)
            for name in (metric, *others)
        }
        self._unended: dict[int, bytes] = {}
        self._latest: Metrics = {}
        self._stream: int | None = None
        """The one that held the last report."""
        self._trailing = set(others) - {metric}
        self._held: Metrics = {}
        self._awaited: set[str] = set()

    def feed(self, stream: int, data: bytes) -> list[Metrics]:
        *lines, rest = (self._unended.get(stream, b"") + data).split(b"\n")
        self._unended[stream] = _last_drawn(rest)[-_LONGEST_LINE:]
        return [report for line in lines for report in self._read(stream, line)]

    def close(self) -> list[Metrics]:
        reports = [report for stream in list(self._unended) for report in self.feed(stream, b"\n")]
        return [*reports, *self._release()]

    def _read(self, stream: int, raw: bytes) -> Iterator[Metrics]:
        line = _ESCAPE.sub("", _last_drawn(raw).decode(errors="replace")).strip()
        if not line:
            return
        self.last_lines.append(line)
        found = self._numbers(line)
        if self._metric in found and not self._is_echo(stream, found[self._metric]):
            self._trailing -= self._awaited
            yield from self._release()
            self._stream, self._held = stream, self._latest | found
            self._awaited = set(self._trailing)
        self._latest |= found
        if self._held:
            self._held |= {name: found[name] for name in self._awaited & found.keys()}
            self._awaited -= found.keys()
            if not self._awaited:
                yield from self._release()
        else:
            self._trailing -= found.keys()

    def _release(self) -> list[Metrics]:
        held, self._held = self._held, {}
        return [held] if held else []

    def _is_echo(self, stream: int, value: float) -> bool:
        """Whether a logger or a progress bar repeats the last report on the other stream."""
        return self._stream not in (None, stream) and math.isclose(
            value, self._latest[self._metric], rel_tol=_ECHO_TOLERANCE
        )

    def _numbers(self, line: str) -> Metrics:
        found, exact = {}, dict(_json_numbers(line))
        for name, pattern in self._patterns.items():
            if (key := name.replace("/", ".")) in exact:
                found[name] = exact[key]
            elif match := pattern.search(line):
                text = match[1].replace(",", "")
                found[name] = int(text) if text.isdigit() and len(text) < 16 else float(text)
        return found


def _last_drawn(line: bytes) -> bytes:
    text = line.rstrip(b"\r\b")
    return line[max(text.rfind(b"\r"), text.rfind(b"\b")) + 1 : len(text) + 1]


def _json_numbers(line: str) -> Iterator[tuple[str, float]]:
    """By their dotted paths, if the line holds a JSON object."""
    if (start := line.find('{"')) >= 0:
        with suppress(ValueError, RecursionError):
            yield from _flattened(json.JSONDecoder().raw_decode(line, start)[0], "")


def _flattened(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in values.items():
        path = prefix + key.replace("/", ".")
        if isinstance(value, dict):
            yield from _flattened(value, f"{path}.")
        elif type(value) in (int, float):
            yield path, value
