"""Many searches in lock step, so that one pass of the network serves a batch of decisions.

It has the scheduler's rule, context, shortlist and prior, for one worker with free pauses. It kills
no trial. It serves to compare policies and weights, not to publish.
"""

from collections.abc import Sequence

import numpy as np
import torch

from dabo._acquisition.candidates import PARENTS, shortlist
from dabo._acquisition.earlier_runs import EarlierRuns
from dabo._acquisition.prior import blind_choice, prior_weights
from dabo._acquisition.rule import Choices, acquire, highest
from dabo._history.events import Remembered
from dabo._history.timeline import Timeline
from dabo._history.warping import Warping
from dabo._models.dapfn.history import History, Memory
from dabo._models.dapfn.network import DAPFN
from dabo._models.inference import quiet_inference
from dabo._posterior.network_outlook import NetworkOutlook
from dabo._posterior.observations import CONTEXT, context_of
from dabo._space.encoding import Encoder
from dabo.benchmarks.data.table import Table
from dabo.policy import Floats, Policy

_BATCH = 24


class TableSearch:
    """One search of a table, as arrays over its rows. Values are signed so that lower is better."""

    def __init__(
        self,
        table: Table,
        budget: int,
        policy: Policy,
        seed: int,
        network: DAPFN,
        earlier: Sequence[Remembered] = (),
    ) -> None:
        self._table, self._budget, self._policy = table, budget, policy
        self._rng, self.timeline = np.random.default_rng(seed), Timeline(table.max_t, 1, True)
        encoder = Encoder(table.configs)
        self.encoded = encoder.encode(table.configs)
        self.earlier = EarlierRuns(list(earlier), encoder, network) if earlier else None
        self._recorded = np.array([len(row.curve) for row in table.rows])
        key = table.length_key
        self.ends = np.array([each[key] if key else table.max_t for each in table.configs])
        self.steps, self._bests = np.zeros_like(self.ends), np.full(len(self.ends), np.inf)
        self._curves: dict[int, Floats] = {}
        """Of the started rows on the timeline's grid, the latest to run last."""
        self._seen: list[float] = []
        self._highest = -np.inf
        while np.isinf(self._bests.min()) and not self.over:
            new = np.flatnonzero(self.steps == 0)
            untried, started = self.encoded[new], len(self._curves)
            hints = self.earlier.hints(untried) if self.earlier else None
            self._run(new[blind_choice(untried, started, policy, self._rng, hints)])

    @property
    def over(self) -> bool:
        return self.left <= 0 or self._bests.min() == self._table.best_losses.min()

    @property
    def left(self) -> int:
        return self._budget - len(self._seen)

    @property
    def context_size(self) -> int:
        return min(len(self._curves), CONTEXT)

    def regret(self) -> Floats:
        """After each step of the budget."""
        regret = self._table.regret(self._table.sign * np.array(self._seen))
        return np.pad(regret, (0, self.left), "edge")

    def observe(self) -> tuple[Floats, float]:
        """Choose the `rows` to score. Returns the started ones' losses, and the lowest possible."""
        started, rng = np.array(list(self._curves)), self._rng
        ranking = started[np.argsort(self._bests[started], kind="stable")]
        self.open, recent = self.steps < self._recorded, started[-(CONTEXT // 8) :].tolist()
        context = context_of(ranking, self.steps, self.open, recent, rng)
        waiting = np.flatnonzero(self.steps == 0)
        new = shortlist(waiting, self.encoded, ranking[:PARENTS], rng)
        if self.earlier:
            new = np.union1d(new, waiting[self.earlier.favourites(self.encoded[waiting], rng)])
        self.rows, self.weights = np.r_[context, new], np.ones(len(context) + len(new))
        if len(untried := self.encoded[new]):
            self.weights[len(context) :] = prior_weights(untried, len(started), self._policy)
        warping = Warping.fit(1, (self._bests.min(), self._highest), self._bests)
        return warping.losses([self._curves[row] for row in context]), warping.lowest_loss

    def advance(self, scores: Floats) -> None:
        policy, rows, to_go = self._policy, self.rows, self.ends - self.steps
        searched = len(self._seen) >= policy.search_share * self._budget
        preferences = [to_go[rows] <= self.left] * searched
        preferences += [self.steps[rows] == 0] * (len(self._curves) < policy.first_trials)
        best = highest(scores, self.open[rows], preferences)
        row = int(self.open.argmax() if best is None else rows[best])
        leader, job = int(self._bests.argmin()), self._stop(row) - self.steps[row]
        crowded_out = searched and self.open[leader] and self.left - job < to_go[leader]
        self._run(leader if crowded_out else row)

    def _stop(self, row: int) -> int:
        return int(self.timeline.next_stop(self.steps[row], self._policy.growth))

    def _run(self, row: int) -> None:
        curve, start = self._table.sign * self._table.rows[row].curve, self.steps[row]
        self.steps[row] = stop = min(self._stop(row), len(curve), start + self.left)
        self._seen += curve[start:stop].tolist()
        self._bests[row] = np.fmin.reduce(curve[:stop], initial=np.inf)
        self._highest = np.fmax.reduce(curve[:stop], initial=self._highest)
        self._curves.pop(row, None)
        self._curves[row] = curve[np.minimum(self.timeline.grid, stop) - 1]


def run_in_lock_step(searches: Sequence[TableSearch], network: DAPFN, policy: Policy) -> None:
    """Those with the fewest started trials go first: they catch up, and batches stay full."""
    rng = np.random.default_rng(0)
    while live := [search for search in searches if not search.over]:
        shapes = [(s.timeline.length, s.encoded.shape[1], s.context_size) for s in live]
        smallest = min(shapes)
        batch = [search for search, shape in zip(live, shapes, strict=True) if shape == smallest]
        for start in range(0, len(batch), _BATCH):
            _decide(batch[start : start + _BATCH], network, policy, rng)


@quiet_inference()
def _decide(
    batch: list[TableSearch], network: DAPFN, policy: Policy, rng: np.random.Generator
) -> None:
    curves, floors = zip(*(search.observe() for search in batch), strict=True)
    timeline, started = batch[0].timeline, batch[0].context_size
    length, widest = timeline.length, max(len(search.rows) for search in batch)

    def stacked(name: str) -> np.ndarray:
        """A short list of rows is filled with repeats of its last."""
        padded = (np.pad(s.rows, (0, widest - len(s.rows)), "edge") for s in batch)
        return np.stack([getattr(s, name)[rows] for s, rows in zip(batch, padded, strict=True)])

    steps, ends = stacked("steps"), stacked("ends") / length
    points = np.searchsorted(timeline.grid, steps[:, :started], "right").clip(1)
    configs, values, lengths = map(torch.from_numpy, (stacked("encoded"), np.stack(curves), points))
    times, shares = (torch.from_numpy(each).float() for each in (timeline.grid / length, ends))
    each = [
        s.earlier.memory(own.numpy()) for s, own in zip(batch, configs, strict=True) if s.earlier
    ]
    parts = zip(*(vars(memory).values() for memory in each), strict=True)
    memory = Memory(*map(torch.cat, parts)) if each else None
    history = History.observe(configs, values, lengths, times, shares, memory)
    choices = Choices(
        done=steps / length,
        stops=timeline.next_stop(steps, policy.growth) / length,
        ends=ends,
        open=stacked("open"),
        left=np.array([search.left for search in batch]) / length,
        steps=length,
        weights=np.stack([np.pad(s.weights, (0, widest - len(s.weights))) for s in batch]),
    )
    outlook = NetworkOutlook(network, history, np.array(floors))
    for search, scores in zip(batch, acquire(policy, outlook, choices, rng).scores(), strict=True):
        search.advance(scores[: len(search.rows)])
