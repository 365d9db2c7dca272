"""Where untried configurations come from, and the numbers that stand for each configuration."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from dabo._acquisition.earlier_runs import EarlierRuns
from dabo._acquisition.failures import likely_to_fail
from dabo._acquisition.prior import baseline_trust
from dabo._history.events import Config
from dabo._history.state import State
from dabo._posterior.forecaster import Forecaster, NetworkForecaster
from dabo._space.encoding import Encoder, flatten
from dabo._space.space import Space

_REFERENCE_SAMPLES = 400
_ATTEMPTS = 25
_MOST_COMPARED = 4096
_MOST_BEATEN = 128
_UNTRIED = 32, 128
"""One decision scores a quarter of the new trials, within these two numbers..."""
_NEARBY = 0.25
"""...and this share of those are the nearest to one of..."""
PARENTS = 6
"""...the best trials."""
_PROPOSED = 48
"""Half are variations on the best trials, and half are random."""
_VARIATION = (-1.4, -0.5)
"""A variation's size, as a share of each range, is 10 to a power between these two."""
SURVEY = 20
"""Up to this many trials, a proposal lies as far from them as a typical random one does..."""
_GAP_DECAY = 1.5
"""...and then that gap shrinks with their number to this power."""
_GAP_TRIALS = 256
"""The latest trials, from which the gap is kept."""


class Proposals(NamedTuple):
    configs: list[Config]
    encoded: NDArray[np.float32]


def shortlist(
    new: NDArray[np.int64],
    rows: NDArray[np.float32],
    parents: NDArray[np.int64],
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """The `new` trials to score: some near one of the `parents`, and some at random."""
    count = int(np.clip(len(new) // 4, *_UNTRIED))
    if len(new) <= count:
        return new
    sample = rng.permutation(new)[:_MOST_COMPARED]
    distances = cdist(rows[[rng.choice(parents)]], rows.take(sample, 0), "sqeuclidean")[0]
    distances[: count - round(_NEARBY * count)] = -1
    return np.sort(sample[np.argpartition(distances, count)[:count]])


class Candidates:
    def __init__(self, state: State, space: Space | None, forecaster: Forecaster) -> None:
        self.length_of: Callable[[Config], int | None] = lambda config: None
        """A configuration's own planned steps, where trials differ in them."""
        self._state, self._forecaster = state, forecaster
        self._reference_lengths = np.zeros(0, np.int64)
        self._tried: set[frozenset[Any]] = set()
        self._identified = 0
        self.use_space(space)

    def use_space(self, space: Space | None) -> None:
        self.space, rng, since = space, np.random.default_rng(0), self._state.space_set_at
        self.reference = [space.sample(rng) for _ in range(_REFERENCE_SAMPLES)] if space else []
        before = self._samples(range(since.trials))
        inside = {_identity(sample) for sample in before if space and space.holds(sample)}
        self._size = ((space and space.size) or math.inf) + since.configurations - len(inside)
        self._fit(0)

    @property
    def untried_in_space(self) -> float:
        return max(self._size - self._state.configurations, 0)

    @property
    def unproposed(self) -> float:
        """How many more configurations the space may supply: often none, or infinitely many."""
        if self.space is None:
            return 0
        undrawn = self._state.settings.undrawn
        return min(self.untried_in_space, math.inf if undrawn is None else undrawn)

    @property
    def planned_lengths(self) -> NDArray[np.int64]:
        """Of random samples, or else of the pool. Empty unless each trial has its own."""
        lengths = self._reference_lengths if self.reference else self._state.own_lengths
        return lengths[lengths > 0]

    def use_lengths(self, length_of: Callable[[Config], int]) -> None:
        self.length_of = length_of
        self._reference_lengths = np.array(list(map(length_of, self.reference)), np.int64)

    def _fit(self, count: int) -> None:
        configs = [trial.sample for trial in self._state.trials[:count]]
        self._encoder = Encoder(self.reference + configs)
        self._rows = self.encode([])
        self._checked = count
        self._earlier: EarlierRuns | None = None

    @property
    def keys(self) -> list[str]:
        """The flattened keys that vary."""
        self.rows()
        return list(dict.fromkeys(self._encoder.keys))

    @property
    def earlier(self) -> EarlierRuns | None:
        """As the results so far judge them. None also where there is no network to read them."""
        runs, reader = self._state.earlier_runs, self._forecaster
        self.rows()
        read = self._earlier.runs if self._earlier else []
        if len(runs) != len(read) and isinstance(reader, NetworkForecaster):
            self._earlier = reader.attempt(partial(EarlierRuns, list(runs), self._encoder))
            self._reference_rows = self.encode(self.reference)
            self._judged: tuple[list[int], EarlierRuns] | None = None
        if not self._earlier or len(results := _best_and_beaten(self._state)) < 2:
            return self._earlier
        if self._judged is None or self._judged[0] != results:
            self._judged = results, self._earlier.judged(self._rows[results])
        return self._judged[1]

    def encode(self, configs: list[Config]) -> NDArray[np.float32]:
        rows = self._encoder.encode(configs)
        return rows if rows.shape[1] else np.zeros((len(configs), 1), np.float32)

    def rows(self) -> NDArray[np.float32]:
        """[trials, columns], for every trial of the search."""
        trials = self._state.trials
        if len(trials) > self._checked:
            # Which trials the encoder is fitted on follows from their number, not from past calls.
            dropped_bits = max(0, len(trials).bit_length() - 4)
            round_number = len(trials) >> dropped_bits << dropped_bits
            if round_number > self._checked and not self.reference:
                self._fit(round_number)
            for index in range(self._checked, len(trials)):
                if not self._encoder.covers(trials[index].sample):
                    self._fit(index + 1)
            added = self.encode([trial.sample for trial in trials[len(self._rows) :]])
            self._rows, self._checked = np.concatenate([self._rows, added]), len(trials)
        return self._rows

    def untried(self, rng: np.random.Generator) -> list[int]:
        new = np.flatnonzero(self._state.having("new"))
        new = new[~likely_to_fail(self._state, self.rows(), self.rows()[new])]
        chosen = shortlist(new, self.rows(), self._parents(rng), rng)
        if earlier := self.earlier:
            chosen = np.union1d(chosen, new[earlier.favourites(self.rows()[new], rng)])
        return chosen.tolist()

    def propose(self, rng: np.random.Generator) -> Proposals:
        """New configurations: variations on the best trials and the baseline, and random ones."""
        if self.space is None or not self.unproposed:
            return Proposals([], self.encode([]))
        state, trials = self._state, self._state.trials
        self._tried.update(_identity(trial.sample) for trial in trials[self._identified :])
        self._identified = len(trials)
        # Varying untested proposals too would climb the forecaster's errors, not the metric.
        drafts = self._variations(self._samples(self._parents(rng)), _PROPOSED // 2, rng)
        fading = min(1, SURVEY / (len(trials) or 1)) ** _GAP_DECAY
        baseline = [] if state.settings.baseline is None else [state.settings.baseline]
        count = round(_PROPOSED // 4 * baseline_trust(state) * fading)
        near = self._variations(self._samples(baseline), count, rng) + self._remembered(rng)
        near = self._untried_of(near)
        for _ in range(_ATTEMPTS):
            drafts += [self.space.sample(rng) for _ in range(_PROPOSED // 2)]
            if fresh := self._untried_of(drafts):
                return self._kept_apart(near + fresh, fading, exempt=len(near))
            drafts = []
        return Proposals(near, self.encode(near))

    def _parents(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """The best trials, and with several objectives some from along the front."""
        state = self._state
        if not state.settings.objectives:
            return state.ranking[:PARENTS]
        front = rng.permutation(np.unique(state.scoreboard.incumbents.trials))[:PARENTS]
        return np.r_[front, state.ranking[: max(2, PARENTS - len(front))]]

    def _samples(self, trials: Iterable[int]) -> list[Config]:
        return [self._state.trials[index].sample for index in trials]

    def _remembered(self, rng: np.random.Generator) -> list[Config]:
        """The earlier runs' winners, and variations on those and on what the runs favour."""
        if not (earlier := self.earlier):
            return []
        assert self.space is not None
        winners = [self.space.perturb(config, rng, 0) for config in earlier.winners(rng)]
        favourites = earlier.favourites(self._reference_rows, rng)
        parents = winners + [self.reference[index] for index in favourites]
        return winners + self._variations(parents, len(parents), rng)

    def _variations(
        self, parents: list[Config], count: int, rng: np.random.Generator
    ) -> list[Config]:
        assert self.space is not None
        return [
            self.space.perturb(parents[parent], rng, 10 ** rng.uniform(*_VARIATION))
            for parent in (rng.choice(len(parents), count) if parents else [])
        ]

    def _untried_of(self, drafts: list[Config]) -> list[Config]:
        distinct = {_identity(draft): draft for draft in drafts}
        return [draft for key, draft in distinct.items() if key not in self._tried]

    def _kept_apart(self, drafts: list[Config], share: float, exempt: int) -> Proposals:
        """The first `exempt` drafts, and those not too near a trial. The last ones are random.

        Without a gap, the search crowds round its first decent trial. The gap closes as trials
        are added, so that the best region can still be refined.
        """
        tried = self.rows()
        encoded = self.encode(drafts)
        if not len(tried):
            return Proposals(drafts, encoded)
        gaps = cdist(encoded, tried[-_GAP_TRIALS:]).min(1)
        kept = gaps >= share * np.median(gaps[-_PROPOSED // 2 :])
        kept[:exempt] = True
        kept[kept] = ~likely_to_fail(self._state, tried, encoded[kept])
        return Proposals([drafts[index] for index in np.flatnonzero(kept)], encoded[kept])


def _identity(config: Config) -> frozenset[Any]:
    return frozenset(flatten(config).items())


def _best_and_beaten(state: State) -> list[int]:
    """The best finished trial, and a bounded sample of those behind it that are not running."""
    ranking = state.ranking
    if not (finished := state.having("finished")[ranking]).any():
        return []
    best, behind = ranking[finished.argmax()], ranking[finished.argmax() + 1 :]
    beaten = behind[~state.having("running")[behind]]
    return [int(best), *beaten[:: 1 + len(beaten) // _MOST_BEATEN].tolist()]
