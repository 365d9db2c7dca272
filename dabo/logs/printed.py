"""Finds the reports in what a script prints."""

import json
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dabo._text import plain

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
_UNSURE = re.compile(r"[-+]?\d+,\d+(?![\d,]*\.\d)|[-+]?[\d.]+[kKMBG]\b")
"""`0,312` and `1,250` may have a decimal comma, and `1.2k` a factor."""
_ANY_NAME = re.compile(r"((?:[A-Za-z]+ )?[A-Za-z][\w/.-]*)" + _ASSIGNED + _NUMBER)
_WORD_BEFORE = re.compile(r"([A-Za-z]+) $")
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "eval", "dev"}
_MOST_NAMES = 40


class Assembler:
    """A report is the metric with the latest other values. Those of `others` that a script gives
    after the metric are waited for."""

    def __init__(self, metric: str, others: Sequence[str]) -> None:
        self.latest: Metrics = {}
        self._metric, self._trailing = metric, set(others) - {metric}
        self._held: Metrics = {}
        self._awaited: set[str] = set()

    def take(self, found: Metrics) -> list[Metrics]:
        reports = []
        if self._metric in found:
            self._trailing -= self._awaited
            reports = self.release()
            self._held, self._awaited = self.latest | found, set(self._trailing)
        self.latest |= found
        if not self._held:
            self._trailing -= found.keys()
        self._held |= {name: found[name] for name in self._awaited & found.keys()}
        self._awaited -= found.keys()
        return reports if self._awaited else reports + self.release()

    def release(self) -> list[Metrics]:
        held, self._held, self._awaited = self._held, {}, set()
        return [held] if held else []


class OutputReader:
    """A line is what a terminal would show once it has ended, so a redrawn bar counts once."""

    def __init__(self, metric: str, counters: Sequence[str] = (), others: Sequence[str] = ()):
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.names_seen: dict[str, None] = {}
        self.fault: str | None = None
        """Why its reports cannot be trusted."""
        self._metric, self._counters = metric, counters
        self._patterns = {name: _pattern(name, _COUNTED) for name in counters}
        self._patterns |= {name: _pattern(name, _ASSIGNED) for name in (metric, *others)}
        self._assembler = Assembler(metric, others)
        self.latest = self._assembler.latest
        self._unended: dict[int, bytes] = {}
        self._stream: int | None = None
        """The one that held the last report."""
        self._splits: dict[str, str] = {}
        """For each name, the split that stood before it when it was first read."""
        self._settings: Metrics = {}
        """Counters that may be none, as in a listing of the arguments, until they change."""

    def feed(self, stream: int, data: bytes) -> list[Metrics]:
        *lines, rest = (self._unended.get(stream, b"") + data).split(b"\n")
        self._unended[stream] = _last_drawn(rest)[-_LONGEST_LINE:]
        return [report for line in lines for report in self._read(stream, line)]

    def close(self) -> list[Metrics]:
        reports = [report for stream in list(self._unended) for report in self.feed(stream, b"\n")]
        return [*reports, *self._assembler.release()]

    def _read(self, stream: int, raw: bytes) -> list[Metrics]:
        line = _ESCAPE.sub("", _last_drawn(raw).decode(errors="replace")).strip()
        if not line:
            return []
        self.last_lines.append(line)
        if self._stream is None and len(self.names_seen) < _MOST_NAMES:
            self.names_seen |= dict.fromkeys(match[1] for match in _ANY_NAME.finditer(line[:1000]))
        found = self._numbers(line)
        if self._metric in found and self._is_echo(stream, found[self._metric]):
            del found[self._metric]
        if self._metric in found:
            self._stream = stream
        elif self._stream is None:
            listed = (
                name
                for name in self._counters
                if name not in self.latest and found.get(name, 0) > 1
            )
            self._settings |= {name: found[name] for name in listed}
        self._settings = {
            n: v
            for n, v in self._settings.items()
            if found.get(n, v) == v and not (n in found and self._metric in found)
        }
        reports = self._assembler.take(found)
        return [
            {n: v for n, v in report.items() if self._settings.get(n) != v} for report in reports
        ]

    def _is_echo(self, stream: int, value: float) -> bool:
        """Whether a logger or a progress bar repeats the last report on the other stream."""
        return self._stream not in (None, stream) and math.isclose(
            value, self.latest[self._metric], rel_tol=_ECHO_TOLERANCE
        )

    def _numbers(self, line: str) -> Metrics:
        found, exact = {}, {plain(path): value for path, value in _json_numbers(line)}
        for name, pattern in self._patterns.items():
            if plain(name) in exact:
                found[name] = exact[plain(name)]
            elif match := self._chosen(name, list(pattern.finditer(line))):
                text = match[1].replace(",", "")
                found[name] = int(text) if text.isdigit() and len(text) < 16 else float(text)
        return found

    def _chosen(self, name: str, matches: list[re.Match[str]]) -> re.Match[str] | None:
        """`loss` fits `train loss` and `val loss` alike, so it may not meet both."""
        if not matches or name in self._counters:
            return next(iter(matches), None)
        line = matches[0].string
        before = (_WORD_BEFORE.search(line[max(0, m.start() - 20) : m.start()]) for m in matches)
        words = [word[1] if word else "" for word in before]
        place = words.index("") if "" in words else 0
        split = words[place] if words[place].lower() in _SPLITS else ""
        first = self._splits.setdefault(name, split)
        if split and not first:
            return None
        rivals = (
            [*dict.fromkeys(words)]
            if words[place] and len(words) > 1
            else [*dict.fromkeys([first, split])]
        )
        if len(rivals) > 1:
            offered = " and ".join(repr(f"{word} {name}".strip()) for word in rivals)
            self.fault = (
                self.fault or f"prints {offered}, which both fit {name!r}: name one in full"
            )
        elif unsure := _UNSURE.match(line, matches[place].start(1)):
            self.fault = (
                self.fault or f"prints {name} as {unsure[0]}: write a plain number, as 0.312"
            )
        return matches[place]


def _pattern(name: str, joint: str) -> re.Pattern[str]:
    """In any letter case, and with any punctuation between its words."""
    loose = "[ _/.-]?".join(map(re.escape, plain(name).split("_")))
    whole = f"{_WHOLE_NAME}(?:{re.escape(name)}|{loose or '(?!)'})"
    return re.compile(whole + joint + _NUMBER, re.IGNORECASE)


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
        path = prefix + key
        if isinstance(value, dict):
            yield from _flattened(value, f"{path}.")
        elif type(value) in (int, float):
            yield path, value
