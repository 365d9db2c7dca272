"""Notices a trainable that saves checkpoints but starts over when it is resumed."""

import math
import re
from dataclasses import dataclass
from typing import Any

_COUNTER = re.compile(r"epoch|step|iter|batch|round|episode", re.IGNORECASE)
_KEPT_BY_TUNE = {"training_iteration", "time_this_iter_s", "timesteps_total", "episodes_total"}
_PROOF = 2
_ENOUGH_PAIRS = 10
_CLEAR_GAIN = 6


@dataclass
class _Point:
    loss: float
    counters: dict[str, float]


class RestartDetector:
    """Compares each trial's first report after a pause with its very first and its last before.

    A counter back at its start is proof. A curve back at its start is only a vote, since noise
    and plateaus can look the same; a resume that keeps its gains votes the other way.
    """

    def __init__(self, time_attr: str) -> None:
        self._time_attr = time_attr
        self._first: dict[int, _Point] = {}
        self._last: dict[int, _Point] = {}
        self._paused: set[int] = set()
        self._rises: dict[str, bool] = {}
        """Per counter: whether it rose between every two reports with no pause between them."""
        self._rewound: dict[int, set[str]] = {}
        self._reporters: dict[float, int] = {}
        """The first trial to report each loss, until one is tied."""
        self._pairs = self._ties = self._repeats = self._votes = self._good_resumes = 0
        self._setbacks = 0.0
        self._suspects: set[int] = set()

    @property
    def trusts(self) -> bool:
        """Whether enough resumes have gone well to put a long trial at stake."""
        return self._good_resumes >= _PROOF

    def paused(self, trial: int) -> None:
        self._paused.add(trial)

    def suspects(self, trial: int) -> bool:
        """Whether the trial's last report looked like a restart, and the next should be seen."""
        return trial in self._suspects

    def observe(self, trial: int, loss: float, scalars: dict[str, Any], fresh: bool) -> bool:
        """Take in a report, `fresh` if a worker's first. Returns whether restarting is proven."""
        if not math.isfinite(loss):
            return False
        point = _Point(loss, self._counters(scalars))
        first = self._first.setdefault(trial, point)
        last, self._last[trial] = self._last.get(trial), point
        self._suspects.discard(trial)
        if not self._ties:  # two trials with one value show that the metric is discrete
            self._ties += self._reporters.setdefault(loss, trial) != trial
        if last is not None and trial in self._paused:
            self._paused.remove(trial)
            self._judge_resume(trial, first, last, point)
        elif last is not None and not fresh:
            self._learn(last, point)
        if any(self._rises.get(key) for key in self._rewound.get(trial, ())):
            return True
        # An exact repeat means something only for a metric that never repeats otherwise.
        never_repeats = self._pairs >= _ENOUGH_PAIRS and not self._ties
        repeats = self._repeats if never_repeats and trial not in self._suspects else 0
        return self._votes + repeats >= _PROOF

    def _counters(self, scalars: dict[str, Any]) -> dict[str, float]:
        return {
            key: value
            for key, value in scalars.items()
            if key not in _KEPT_BY_TUNE
            and (key == self._time_attr or _COUNTER.search(key))
            and not isinstance(value, str)
            and float(value).is_integer()
        }

    def _learn(self, before: _Point, after: _Point) -> None:
        self._pairs += 1
        self._ties += after.loss == before.loss
        self._setbacks += max(0.0, after.loss - before.loss)
        for key in before.counters.keys() & after.counters.keys():
            rose = after.counters[key] > before.counters[key]
            self._rises[key] = self._rises.get(key, True) and rose

    def _judge_resume(self, trial: int, first: _Point, last: _Point, now: _Point) -> None:
        counters = {key for key in now.counters if self._rises.get(key, True)}
        rewound = {key for key in counters if now.counters[key] == first.counters.get(key)}
        went_on = any(now.counters[key] > last.counters.get(key, math.inf) for key in counters)
        if rewound and not went_on:
            self._rewound[trial] = rewound
            self._suspects.add(trial)
        gain, kept = first.loss - last.loss, first.loss - now.loss
        noise = self._setbacks / self._pairs if self._pairs >= _ENOUGH_PAIRS else math.inf
        if now.loss == first.loss and not self._ties:
            self._repeats += 1 if last is first else _PROOF
            self._suspects.add(trial)
        elif gain > _CLEAR_GAIN * noise:
            self._votes += int(kept < gain / 4) - int(kept > gain / 2)
        if trial not in self._suspects and (went_on or kept > gain / 2):
            self._good_resumes += _PROOF if went_on else 1
