"""Where untried configurations come from, and the numbers that stand for each configuration."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dabo.encoding import Encoder, flatten
from dabo.space import Space
from dabo.trials import Ledger

Config = dict[str, Any]

REFERENCE_SAMPLES = 400
SAMPLED = 64
"""Untried trials that one decision draws at random, besides its shortlist."""
NEARBY = 16
PROPOSED = 64
PARENTS = 6
ATTEMPTS = 25
SURVEY = 20
"""Up to this many trials, a proposal lies as far from them all as a typical random one does."""
RECENT = 256


class Pool:
    def __init__(self, ledger: Ledger, space: Space | None, seed: int) -> None:
        self.space = space
        self._ledger = ledger
        rng = np.random.default_rng([seed, 0])
        self._reference = [space.sample(rng) for _ in range(REFERENCE_SAMPLES)] if space else []
        self._tried: set[frozenset[Any]] = set()
        self._identified = 0
        self.fit(0, 0)

    @property
    def unproposed(self) -> float:
        if self.space is None:
            return 0
        return max((self.space.size or math.inf) - len(self._ledger.trials), 0)

    @property
    def progress(self) -> list[int]:
        """The arguments with which `fit` rebuilds this state."""
        return [self._fitted, len(self._rows)]

    def fit(self, fitted: int, encoded: int) -> None:
        """Fit the encoder on the first `fitted` trials, and encode the first `encoded`."""
        configs = [trial.config for trial in self._ledger.trials[:encoded]]
        self._fitted = fitted
        self._encoder = Encoder(self._reference + configs[:fitted])
        self._rows = self.encode(configs)

    def encode(self, configs: list[Config]) -> NDArray[np.float32]:
        rows = self._encoder.encode(configs)
        return rows if rows.shape[1] else np.zeros((len(configs), 1), np.float32)

    def rows(self) -> NDArray[np.float32]:
        """[trials, columns], for every trial of the ledger."""
        trials = self._ledger.trials
        added = [trial.config for trial in trials[len(self._rows) :]]
        outgrown = len(trials) > 2 * self._fitted and not self._reference
        if added and (outgrown or not all(map(self._encoder.covers, added))):
            self.fit(len(trials), len(trials))
        elif added:
            self._rows = np.concatenate([self._rows, self.encode(added)])
        return self._rows

    def untried(self, shortlist: list[int], rng: np.random.Generator) -> NDArray[np.int64]:
        """New trials to score: the last decision's best, some near a leader, some at random."""
        is_new = self._ledger.having("new")
        new = np.flatnonzero(is_new)
        if len(new) <= SAMPLED + NEARBY:
            return new
        rows = self.rows()
        sample = rng.choice(new, min(len(new), 4096), replace=False)
        distances = np.square(rows[sample] - rows[rng.choice(self._leaders())]).sum(1)
        nearby = sample[np.argpartition(distances, NEARBY)[:NEARBY]]
        kept = np.array([index for index in shortlist if is_new[index]], dtype=np.int64)
        return np.unique(np.concatenate([kept, nearby, sample[:SAMPLED]]))

    def propose(self, shortlist: list[Config], rng: np.random.Generator) -> list[Config]:
        """Configurations that no trial has: the shortlist, variations on the best, random ones."""
        assert self.space is not None
        trials = self._ledger.trials
        self._tried.update(_identity(trial.config) for trial in trials[self._identified :])
        self._identified = len(trials)
        # Varying the shortlist too would climb the forecaster's errors, not the metric.
        parents = [trials[index].config for index in self._leaders()]
        drafts = list(shortlist)
        for _ in range(PROPOSED // 2 if parents else 0):
            parent = parents[rng.integers(len(parents))]
            drafts.append(self.space.perturb(parent, rng, 10 ** rng.uniform(-1.4, -0.5)))
        for _ in range(ATTEMPTS):
            drafts += [self.space.sample(rng) for _ in range(PROPOSED // 2)]
            distinct = {_identity(draft): draft for draft in drafts}
            if fresh := [draft for key, draft in distinct.items() if key not in self._tried]:
                return self._kept_apart(fresh)
            drafts = []
        return []

    def _kept_apart(self, drafts: list[Config]) -> list[Config]:
        """The drafts that are not too near a trial. Their last half-batch is the random one.

        Without a gap, the search crowds round its first decent trial. The gap closes as trials
        are added, so that the best region can still be refined.
        """
        tried = self.rows()
        if not len(tried):
            return drafts
        gaps = np.linalg.norm(self.encode(drafts)[:, None] - tried[-RECENT:], axis=-1).min(1)
        least = np.median(gaps[-PROPOSED // 2 :]) * min(1, SURVEY / len(tried)) ** 1.5
        return [draft for draft, gap in zip(drafts, gaps, strict=True) if gap >= least]

    def _leaders(self) -> NDArray[np.int64]:
        started = np.flatnonzero(self._ledger.steps)
        return started[np.argsort(self._ledger.losses[started], kind="stable")[:PARENTS]]


def _identity(config: Config) -> frozenset[Any]:
    return frozenset(flatten(config).items())
