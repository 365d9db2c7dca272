"""Seeds and folds: a configuration is worth its mean over its repeats, known or estimated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dabo._history.events import Config
from dabo._history.luck import Floats, report_noise
from dabo._history.settings import Repetition
from dabo._history.trial import Trial

_SEED_NOISE, _LEAST_SCATTER = 1.5, 0.3
"""Until repeats show their scatter, it is guessed from these multiples of a report's noise and of
the scatter between configurations."""


def _path(config: Config, key: str) -> list[str]:
    """`train/seed` is nested, if the configuration has a group `train`."""
    head, slash, rest = key.partition("/")
    nested = slash and isinstance(config.get(head), Mapping)
    return [head, *_path(config[head], rest)] if nested else [key]


def with_key(config: Config, key: str, value: Any) -> Config:
    head, *rest = _path(config, key)
    return {**config, head: with_key(config[head], "/".join(rest), value) if rest else value}


def without_key(config: Config, key: str) -> Config:
    head, *rest = _path(config, key)
    if rest:
        return {**config, head: without_key(config[head], "/".join(rest))}
    return {name: value for name, value in config.items() if name != head}


def has_key(config: Config, key: str) -> bool:
    head, *rest = _path(config, key)
    return has_key(config[head], "/".join(rest)) if rest else head in config


class Configurations:
    """A row for each configuration that has a result, and has lost none of its repeats.

    A result is the configuration's level, plus its repeat's offset, plus noise.
    """

    def __init__(self, trials: Sequence[Trial], losses: Floats, repeat: Repetition | None) -> None:
        self._trials, self._key = trials, repeat and repeat[0]
        self.count = count = len(repeat[1]) if repeat else 1
        members, places = np.arange(len(trials))[:, None], np.zeros(len(trials), int)
        ended = known = np.isfinite(losses)[:, None]
        if repeat:  # each is then its own trial, and has a result only once it has finished
            members = np.full((len(trials), count), -1)
            for index, trial in enumerate(trials):
                if trial.first is not None:
                    members[trial.first, trial.repeat], places[index] = index, trial.repeat
            fates = np.array([trial.fate or "" for trial in trials] + [""])[members]
            ended, known = fates != "", (fates == "finished") & np.isfinite(losses)[members]
        kept = known.any(1) & (ended == known).all(1)
        self.firsts, self.members, self.known = np.flatnonzero(kept), members[kept], known[kept]
        """[rows, repeats]: each one's trial or -1, and whether it has its result."""
        self.rows = np.full(len(trials), -1)
        """For each trial that has its result."""
        self.rows[self.members[self.known]] = np.nonzero(self.known)[0]
        self.complete = self.known.all(1)
        self.offsets, self.scatter = np.zeros(count), 0.0
        self.means, self.deviations = losses[self.members[:, 0]], np.zeros(len(self.firsts))
        """Of each row's mean over all its repeats."""
        if kept.any() and count > 1:
            self._fit(np.where(self.known, losses[self.members], np.nan), trials)
        self.trial_offsets = self.offsets[places]
        """What each trial's seed or fold adds to its loss, beside a typical one."""

    @property
    def compared(self) -> NDArray[np.int64]:
        """The repeats whose offsets something is known of."""
        return np.union1d([0], np.nonzero(self.known[self.known.sum(1) > 1])[1])

    def trials_of(self, row: int) -> list[int]:
        return list(self.members[row][self.known[row]].tolist())

    def config_of(self, index: int) -> Config:
        config = self._trials[index].config
        return without_key(config, self._key) if self._key else config

    def _fit(self, results: Floats, trials: Sequence[Trial]) -> None:
        known, counts = self.known, self.known.sum(1)
        repeated = counts > 1
        guess = self._guessed_scatter(results, trials)
        self.scatter = guess
        if repeated.any():
            table, seen = results[repeated], known[repeated].sum(0)
            offsets = np.zeros(len(seen))
            for _ in range(8):
                within = table - np.nanmean(table - offsets, 1, keepdims=True)
                offsets = np.nansum(within, 0) / np.maximum(seen, 1)
            freedom = max(0, seen.sum() - len(table) - np.count_nonzero(seen) + 1)
            variance = (np.nansum(np.square(within - offsets)) + guess**2) / (freedom + 1)
            # Seeds have no offsets but by chance, and folds do: keep what chance cannot explain.
            chance = variance / np.maximum(seen, 1)
            real = max(0, float(np.mean((offsets**2 - chance)[seen > 0])))
            self.offsets = offsets * real / (real + chance + 1e-300)
            self.offsets -= self.offsets.mean()
            self.scatter = float(np.sqrt(variance))

        noise = self.scatter**2 + 1e-300
        own = np.nanmean(results - self.offsets, 1)
        centre = float(np.median(own))
        between = max(float(np.var(_tamed(own))) - noise * np.mean(1 / counts), noise / 2)
        share = between / (between + noise / counts)
        levels, doubts = centre + share * (own - centre), share * noise / counts
        missing = len(self.offsets) - counts
        self.means = np.where(known, results, levels[:, None] + self.offsets).mean(1)
        # What one configuration shows of the offsets may be its own whim.
        doubts += np.var(self.offsets) * (repeated.sum() == 1)
        self.deviations = np.sqrt(missing**2 * doubts + missing * noise) / len(self.offsets)

    def _guessed_scatter(self, results: Floats, trials: Sequence[Trial]) -> float:
        firsts = np.nanmean(results, 1)
        best = trials[self.members[firsts.argmin()][self.known[firsts.argmin()]][0]]
        curve = best.curve[np.isfinite(best.curve)]
        noise = report_noise(curve, len(curve) - 1)
        return max(_SEED_NOISE * noise, _LEAST_SCATTER * float(np.std(_tamed(firsts))))


def _tamed(losses: Floats) -> Floats:
    """No further above the median than the best is below it, so that no wild run sets a scale."""
    return losses.clip(max=2 * np.median(losses) - losses.min())
