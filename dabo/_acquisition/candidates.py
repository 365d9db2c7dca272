"""Where untried configurations come from, and the numbers that stand for each configuration."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from dabo._acquisition.prior import baseline_trust
from dabo._history.events import Config
from dabo._history.state import State
from dabo._space.encoding import Encoder, flatten
from dabo._space.space import Space
from dabo.policy import Policy

_REFERENCE_SAMPLES = 400
_ATTEMPTS = 25
_MOST_COMPARED = 4096


class Proposals(NamedTuple):
    configs: list[Config]
    encoded: NDArray[np.float32]


class Candidates:
    def __init__(self, state: State, space: Space | None, policy: Policy) -> None:
        self.space = space
        self.length_of: Callable[[Config], int | None] = lambda config: None
        """A configuration's own planned steps, where trials differ in them."""
        self._state, self._policy = state, policy
        rng = np.random.default_rng([state.settings["seed"], 0])
        self.reference = [space.sample(rng) for _ in range(_REFERENCE_SAMPLES)] if space else []
        self._tried: set[frozenset[Any]] = set()
        self._identified = 0
        self.fit(0, 0)

    @property
    def unproposed(self) -> float:
        if self.space is None:
            return 0
        return max((self.space.size or math.inf) - len(self._state.trials), 0)

    @property
    def progress(self) -> list[int]:
        """The arguments with which `fit` rebuilds this state."""
        return [self._fitted, len(self._rows)]

    def fit(self, fitted: int, encoded: int) -> None:
        """Fit the encoder on the first `fitted` trials, and encode the first `encoded`."""
        configs = [trial.sample for trial in self._state.trials[:encoded]]
        self._fitted = fitted
        self._encoder = Encoder(self.reference + configs[:fitted])
        self._rows = self.encode(configs)

    def encode(self, configs: list[Config]) -> NDArray[np.float32]:
        rows = self._encoder.encode(configs)
        return rows if rows.shape[1] else np.zeros((len(configs), 1), np.float32)

    def rows(self) -> NDArray[np.float32]:
        """[trials, columns], for every trial of the search."""
        trials = self._state.trials
        added = [trial.sample for trial in trials[len(self._rows) :]]
        outgrown = len(trials) > 2 * self._fitted and not self.reference
        if added and (outgrown or not all(map(self._encoder.covers, added))):
            self.fit(len(trials), len(trials))
        elif added:
            self._rows = np.concatenate([self._rows, self.encode(added)])
        return self._rows

    def untried(self, shortlist: list[int], rng: np.random.Generator) -> NDArray[np.int64]:
        """New trials to score: the last decision's best, some near a leader, some at random."""
        policy, is_new = self._policy, self._state.having("new")
        new = np.flatnonzero(is_new)
        if len(new) <= policy.sampled + policy.nearby:
            return new
        rows = self.rows()
        sample = rng.choice(new, min(len(new), _MOST_COMPARED), replace=False)
        distances = np.square(rows[sample] - rows[rng.choice(self._leaders())]).sum(1)
        nearby = sample[np.argpartition(distances, policy.nearby)[: policy.nearby]]
        kept = np.array([index for index in shortlist if is_new[index]], dtype=np.int64)
        return np.unique(np.concatenate([kept, nearby, sample[: policy.sampled]]))

    def propose(self, shortlist: list[Config], rng: np.random.Generator) -> Proposals:
        """Configurations that no trial has: the shortlist, variations on the best, random ones."""
        assert self.space is not None
        trials, policy = self._state.trials, self._policy
        self._tried.update(_identity(trial.sample) for trial in trials[self._identified :])
        self._identified = len(trials)
        # Varying the shortlist too would climb the forecaster's errors, not the metric.
        parents = [trials[index].sample for index in self._leaders()]
        drafts = list(shortlist)
        drafts += self._variations(parents, policy.proposed // 2, rng)
        leaning = round(policy.proposed // 4 * baseline_trust(self._state, policy))
        baseline = [trials[self._state.settings["baseline"]].sample] if leaning else []
        near = self._untried_of(self._variations(baseline, leaning, rng))
        for _ in range(_ATTEMPTS):
            drafts += [self.space.sample(rng) for _ in range(policy.proposed // 2)]
            if fresh := self._untried_of(drafts):
                return self._kept_apart(near + fresh, exempt=len(near))
            drafts = []
        return Proposals(near, self.encode(near))

    def _variations(
        self, parents: list[Config], count: int, rng: np.random.Generator
    ) -> list[Config]:
        assert self.space is not None
        sizes = self._policy.log_least_variation, self._policy.log_most_variation
        return [
            self.space.perturb(parents[rng.integers(len(parents))], rng, 10 ** rng.uniform(*sizes))
            for _ in range(count if parents else 0)
        ]

    def _untried_of(self, drafts: list[Config]) -> list[Config]:
        distinct = {_identity(draft): draft for draft in drafts}
        return [draft for key, draft in distinct.items() if key not in self._tried]

    def _kept_apart(self, drafts: list[Config], exempt: int) -> Proposals:
        """The first `exempt` drafts, and those not too near a trial. The last ones are random.

        Without a gap, the search crowds round its first decent trial. The gap closes as trials
        are added, so that the best region can still be refined.
        """
        tried, policy = self.rows(), self._policy
        encoded = self.encode(drafts)
        if not len(tried):
            return Proposals(drafts, encoded)
        gaps = cdist(encoded, tried[-policy.gap_trials :]).min(1)
        share = min(1, policy.survey / len(tried)) ** policy.gap_decay
        kept = gaps >= share * np.median(gaps[-policy.proposed // 2 :])
        kept[:exempt] = True
        return Proposals([drafts[index] for index in np.flatnonzero(kept)], encoded[kept])

    def _leaders(self) -> NDArray[np.int64]:
        return self._state.ranking[: self._policy.parents]


def _identity(config: Config) -> frozenset[Any]:
    return frozenset(flatten(config).items())
