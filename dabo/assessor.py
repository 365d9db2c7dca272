"""One look at the search: pick a bounded set of trials, forecast them, and score them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dabo.forecast import Forecast
from dabo.limits import Limits
from dabo.outlook import Floats, NetworkOutlook, Outlook, RankOutlook, Scene, network_at
from dabo.policy import NARROWING, Policy
from dabo.pool import Config, Pool
from dabo.reading import Reading
from dabo.step_times import step_seconds
from dabo.timeline import ENDLESS_REPORTS, Timeline
from dabo.trials import Ledger, Trial

CONTEXT = 144
"""The most curves that one forecast reads, so that its cost levels off."""
SHORTLIST = 24
REAL_MARGIN = 0.004
"""A gain of fewer spreads than this is not worth more compute."""
TYPICAL_SEARCH = 6
"""With no budget, a search counts as half done after this many full trials."""
MOST_ALLOWANCE = 0.2
"""Spreads by which a new trial may trail a warm start's best, and still count as a gain."""
PROPOSAL = -1

Result = TypeVar("Result")


@dataclass(frozen=True)
class Assessment:
    """One row for each scored trial: the started, then the new, then proposed configurations."""

    trials: NDArray[np.int64]
    """Each row's trial, or PROPOSAL."""
    proposals: list[Config]
    steps: NDArray[np.int64]
    horizons: NDArray[np.int64]
    margin: float
    chances: Floats
    """Of passing the best by `margin` spreads, by the horizon."""
    hopes: Floats
    """Of passing the best by REAL_MARGIN before the trial ends."""
    scores: Floats
    seconds: Floats | None
    """The time of one step."""
    outlook: Outlook
    timeline: Timeline
    reading: Reading
    allowance: float
    """Spreads by which the value to beat lies behind the history's best."""

    def row(self, trial: int) -> int:
        return int(np.flatnonzero(self.trials == trial)[0])

    def proposal(self, row: int) -> Config:
        return self.proposals[row - len(self.trials)]

    def threshold(self, margin: float) -> float:
        loss = self.outlook.best - (margin - self.allowance) * self.outlook.spread
        return float(self.reading.values(loss))

    def forecast(self, row: int, step: int) -> Forecast:
        return _forecast(self.outlook, row, step / self.timeline.length, self.reading)


@dataclass
class Memory:
    """What one decision passes to the next, so that a small sample searches a large pool."""

    shortlist: list[int] = field(default_factory=list)
    proposals: list[Config] = field(default_factory=list)
    hopes: dict[int, float] = field(default_factory=dict)

    def update(self, assessment: Assessment) -> None:
        trials, started = assessment.trials, assessment.steps > 0
        unstarted = np.flatnonzero(~started)
        top = unstarted[np.argsort(-assessment.scores[unstarted], kind="stable")[:SHORTLIST]]
        self.shortlist = [int(trials[row]) for row in top if trials[row] != PROPOSAL]
        self.proposals = [assessment.proposal(row) for row in top if trials[row] == PROPOSAL]
        self.hopes.update(
            zip(trials[started].tolist(), assessment.hopes[started].tolist(), strict=True)
        )


class Assessor:
    def __init__(self, ledger: Ledger, pool: Pool, policy: Policy, model: str | Path | None):
        self.memory = Memory()
        self._ledger, self._pool, self._policy, self._model = ledger, pool, policy, model
        # Weights that the user named must load; only the bundled ones may fall back.
        self._network = None if model is None else network_at(model)
        self._faulty = False
        self._curves: dict[int, tuple[tuple[Timeline, int], Floats, int]] = {}

    def assess(
        self, timeline: Timeline, limits: Limits, focus: int | None, rng: np.random.Generator
    ) -> Assessment:
        """Score the search, with the started trial `focus` sure to have a row."""
        ledger, policy = self._ledger, self._policy
        started = self._context(focus, rng)
        new = self._pool.untried(self.memory.shortlist, rng)
        proposals = self._pool.propose(self.memory.proposals, rng) if limits.unproposed else []
        reading = Reading(ledger.sign, limits.log_scale)
        scene = self._scene(timeline, reading, started, new, proposals)
        trials = np.concatenate([started, new, np.full(len(proposals), PROPOSAL)])
        steps = np.where(trials == PROPOSAL, 0, ledger.steps[trials])
        seconds = None
        if limits.seconds_left is not None or limits.switch_seconds:
            seconds = step_seconds([ledger.trials[index] for index in started], scene.configs)
        if seconds is not None and limits.seconds_left is not None:
            seconds = seconds + limits.report_seconds / timeline.stride

        endless = (steps >= ENDLESS_REPORTS * timeline.stride) & (not timeline.known)
        ends = np.where(endless, 2 * steps, timeline.length)
        stalled = [row for row in np.flatnonzero(endless) if self._has_stalled(trials[row])]
        points = np.searchsorted(timeline.grid, steps, side="right")
        reach = steps + limits.affordable_steps(ledger.spent, seconds)
        reach = np.minimum(ends, np.maximum(reach, steps + timeline.grid[0]))

        is_open = (trials == PROPOSAL) | ledger.having("new", "paused", "running")[trials]
        progress = ledger.spent / (limits.budget or ledger.spent + TYPICAL_SEARCH * timeline.length)

        def score(outlook: Outlook) -> Assessment:
            ahead = policy.horizons(timeline.length, outlook.config_difficulty, rng)
            horizons = np.minimum(steps + np.maximum(ahead, timeline.grid[0]), reach)
            ladder = policy.margin(outlook.task_difficulty, progress, rng) * NARROWING
            allowance = min(self._lag(reading) / outlook.spread, MOST_ALLOWANCE)
            targets = np.stack([ends, *[horizons] * len(ladder)], 1) / timeline.length
            answers = outlook.chances(targets, np.r_[REAL_MARGIN, ladder] - allowance)
            rung = policy.widest_in_reach(answers[is_open, 1:])
            margin, hopes, chances = float(ladder[rung]), answers[:, 0], answers[:, 1 + rung]
            chances[stalled] = hopes[stalled] = 0
            scores = policy.scores(chances, points, rng)
            if seconds is not None and limits.seconds_left is not None:
                scores = scores / seconds
            return Assessment(
                trials, proposals, steps, horizons.astype(np.int64), margin, chances, hopes,
                scores, seconds, outlook, timeline, reading, allowance,
            )  # fmt: skip

        return self._guarded(scene, score)

    def forecast(self, timeline: Timeline, limits: Limits, trial: int, step: int) -> Forecast:
        reading = Reading(self._ledger.sign, limits.log_scale)
        is_started = bool(self._ledger.trials[trial].steps)
        started = self._context(trial if is_started else None, np.random.default_rng(0))
        new = np.array([] if is_started else [trial], dtype=np.int64)
        row = int(np.flatnonzero(np.concatenate([started, new]) == trial)[0])
        return self._guarded(
            self._scene(timeline, reading, started, new, []),
            lambda outlook: _forecast(outlook, row, step / timeline.length, reading),
        )

    def _lag(self, reading: Reading) -> float:
        """How far this search's own best trails that of a warm start's ended trials.

        Against a value that nothing can beat, all chances would be noise.
        """
        ledger = self._ledger
        if ledger.best is None or not _is_earlier(ledger.trials[ledger.best.trial]):
            return 0.0
        own = ledger.losses[[not _is_earlier(trial) for trial in ledger.trials]]
        if not np.isfinite(own).any():
            return np.inf
        return float(reading.losses(ledger.sign * own.min()) - reading.losses(ledger.best.value))

    def _has_stalled(self, trial: int) -> bool:
        """Whether a trial's last doubling gained next to nothing.

        The forecast cannot tell: on an ever longer grid, what is left of a curve is its plateau.
        """
        losses = self._ledger.sign * np.array(self._ledger.trials[trial].values)
        halfway, best = losses[: len(losses) // 2].min(), losses.min()
        return bool(halfway - best <= REAL_MARGIN * (losses[0] - best))

    def _guarded(self, scene: Scene, use: Callable[[Outlook], Result]) -> Result:
        """A fault in the network must not cost the user the experiment."""
        if not self._faulty:
            try:
                self._network = self._network or network_at(self._model)
                return use(NetworkOutlook(self._network, scene))
            except Exception as fault:
                self._faulty = True
                warnings.warn(
                    f"DABO's forecaster failed ({type(fault).__name__}: {fault}). "
                    "Trials are ranked by their values so far for the rest of the run.",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return use(RankOutlook(scene))

    def _context(self, focus: int | None, rng: np.random.Generator) -> NDArray[np.int64]:
        """The started trials to read: the best, the most hopeful, and others in rotation."""
        ledger = self._ledger
        started = np.flatnonzero(ledger.steps)
        if len(started) <= CONTEXT:
            return started
        priority = rng.random(len(ledger.trials))
        paused = np.flatnonzero(ledger.having("paused"))
        hopes = np.array([self.memory.hopes.get(index, 1.0) for index in paused.tolist()])
        priority[paused[np.argsort(-hopes, kind="stable")[: CONTEXT // 4]]] = 2
        priority[started[np.argsort(ledger.losses[started], kind="stable")[: CONTEXT // 3]]] = 2
        priority[[index for index in (focus, ledger.leader) if index is not None]] = 3
        return np.sort(started[np.argpartition(-priority[started], CONTEXT)[:CONTEXT]])

    def _scene(
        self,
        timeline: Timeline,
        reading: Reading,
        started: NDArray[np.int64],
        new: NDArray[np.int64],
        proposals: list[Config],
    ) -> Scene:
        curves = []
        for index in started.tolist():
            trial = self._ledger.trials[index]
            key = (timeline, len(trial.steps))
            if index not in self._curves or self._curves[index][0] != key:
                self._curves[index] = (key, *timeline.curve(trial, self._ledger.sign))
            curves.append(self._curves[index])
        configs = self._pool.rows()[np.concatenate([started, new])]
        if proposals:
            configs = np.concatenate([configs, self._pool.encode(proposals)])
        _, values, lengths = zip(*curves, strict=True)
        losses = reading.losses(reading.sign * np.array(values))
        return Scene(configs, losses, np.array(lengths), timeline.grid / timeline.length)


def _is_earlier(trial: Trial) -> bool:
    return trial.status in ("finished", "killed") and not trial.charged


def _forecast(outlook: Outlook, row: int, target: float, reading: Reading) -> Forecast:
    edges, probabilities = outlook.histogram(row, min(target, 1.0))
    return Forecast(reading.values(edges), probabilities)
