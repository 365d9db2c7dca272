"""DC-MFPI: pick a bounded set of trials, forecast them, and score them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dabo._acquisition.candidates import Candidates, Proposals
from dabo._acquisition.cost import Floats, expected_steps, looks_ahead
from dabo._acquisition.prior import plateau_weights, untried_weights
from dabo._history.constraints import Constraint
from dabo._history.events import Config, Report
from dabo._history.state import State
from dabo._history.timeline import Timeline, timeline_of
from dabo._history.warping import Warping
from dabo._posterior.forecaster import Forecaster, Observations
from dabo._posterior.improvement import Improvement
from dabo._scheduling.budget import Limits, step_seconds
from dabo.forecast import Forecast
from dabo.policy import Policy

PROPOSAL = -1
"""In place of a trial's index, for a configuration that is not a trial yet."""
GAINS = np.geomspace(0.002, 200, 44)
"""Margins, in spreads, about one bin of the forecaster apart."""


@dataclass(frozen=True)
class Scores:
    """One row for each scored trial: the started, then the new, then proposed configurations."""

    trials: NDArray[np.int64]
    configs: list[Config]
    steps: NDArray[np.int64]
    ends: NDArray[np.int64]
    horizons: NDArray[np.int64]
    margin: float
    chances: Floats
    """Of passing the best by `margin` spreads, by the horizon."""
    win_chances: Floats
    """Of passing the best by the policy's `least_gain` before the trial ends."""
    acquisition: Floats
    """What a decision maximises."""
    worth: Floats
    """The expected gain for each full trial's steps, as a share of a typical trial's regret."""
    seconds: Floats | None
    """The time of one step."""
    hardest_constraints: list[tuple[float, Constraint]]
    improvement: Improvement
    timeline: Timeline

    def row(self, trial: int) -> int:
        return int(np.flatnonzero(self.trials == trial)[0])


@dataclass
class Shortlist:
    """What one decision passes to the next, so that a small sample searches a large pool."""

    new: list[int] = field(default_factory=list)
    proposals: list[Config] = field(default_factory=list)
    win_chances: dict[int, float] = field(default_factory=dict)

    def update(self, scores: Scores, size: int) -> None:
        trials, started = scores.trials, scores.steps > 0
        unstarted = np.flatnonzero(~started)
        top = unstarted[np.argsort(-scores.acquisition[unstarted], kind="stable")[:size]]
        self.new = [int(trials[row]) for row in top if trials[row] != PROPOSAL]
        self.proposals = [scores.configs[row] for row in top if trials[row] == PROPOSAL]
        chances = zip(trials[started].tolist(), scores.win_chances[started].tolist(), strict=True)
        self.win_chances.update(chances)


class Acquisition:
    def __init__(
        self, state: State, candidates: Candidates, policy: Policy, forecaster: Forecaster
    ) -> None:
        self.shortlist = Shortlist()
        self._state, self._candidates = state, candidates
        self._policy, self._forecaster = policy, forecaster
        self._curves: dict[int, tuple[object, Floats, int]] = {}

    def score(self, limits: Limits, focus: int | None, rng: np.random.Generator) -> Scores:
        """Score the search, with the started trial `focus` sure to have a row."""
        state, policy = self._state, self._policy
        timeline, warping = timeline_of(state, policy), state.warping
        started = self._context(focus, rng)
        new = self._candidates.untried(self.shortlist.new, rng)
        proposals = None
        if limits.unproposed:
            proposals = self._candidates.propose(self.shortlist.proposals, rng)
        histories = [(index, state.trials[index].reports) for index in started.tolist()]
        observations = self._observe(timeline, warping, histories, new.tolist(), proposals)
        trials = np.full(len(observations.configs), PROPOSAL)
        trials[: len(started) + len(new)] = np.concatenate([started, new])
        improvement = self._improvement(histories, observations, timeline)
        posterior, length = improvement.posterior, timeline.length

        # How far each row may go, and what looks along the way would settle.
        steps = np.where(trials == PROPOSAL, 0, state.steps[trials])
        is_open = (trials == PROPOSAL) | state.having("new", "paused", "running")[trials]
        seconds = self._step_seconds(limits, timeline, started, observations)
        endless = (steps >= policy.endless_reports * timeline.stride) & (not timeline.known)
        stalled = [row for row in np.flatnonzero(endless) if self._stalled(trials[row], warping)]
        ends = np.where(endless, 2 * steps, np.rint(observations.ends * length).astype(np.int64))
        ahead = policy.horizons(ends, posterior.config_difficulty, rng)
        ahead = np.minimum(ahead, limits.affordable_steps(state.spent, seconds))
        horizons = np.minimum(steps + np.maximum(ahead, timeline.grid[0]), ends).astype(np.int64)
        jobs = timeline.next_stop(steps, policy.growth) - steps
        looks = looks_ahead(jobs, np.maximum(ends - steps, 1)) / length
        resolved = posterior.resolved(steps[:, None] / length + looks)

        def chances_by(targets: NDArray[np.int64], margins: Floats) -> Floats:
            chances = improvement.chances(targets.astype(float), margins)
            chances[stalled] = 0
            return chances

        # DC-MFPI, by the horizon.
        whole = limits.budget or state.spent + policy.typical_search * length
        widest = policy.margin(posterior.task_difficulty, state.spent / whole, rng)
        margins = np.r_[widest * np.array(policy.narrowing), GAINS]
        chances = chances_by(horizons, margins)
        within = np.minimum(looks, np.maximum(horizons - steps, 1)[:, None] / length)
        costs, left = expected_steps(chances, within, resolved), (whole - state.spent) / length
        chosen = policy.choose_margin(margins, chances[is_open], costs[is_open], left)
        tied = improvement.ties(policy.tie_width)
        acquisition = policy.scores(chances[:, chosen], costs[:, chosen], rng, int(tied.sum()))
        tried, untried = np.split(observations.encoded, [len(started)])
        if len(untried):
            weights = untried_weights(untried, self._candidates.rows(), state, policy)
            acquisition[len(started) :] *= weights * plateau_weights(untried, tried, tied, policy)
        if seconds is not None and limits.on_the_clock:
            acquisition = acquisition / seconds

        # What stopping rests on, by the end.
        final = chances_by(ends, np.r_[policy.least_gain, -GAINS, GAINS])
        wins, behind, beyond = np.split(final, [1, 1 + len(GAINS)], 1)
        cost = expected_steps(wins, looks, resolved)[:, 0]
        worth = _expected_gains(behind[is_open], beyond) / cost
        return Scores(
            trials, observations.configs, steps, ends, horizons, float(margins[chosen]),
            chances[:, chosen], wins[:, 0], acquisition, worth, seconds,
            improvement.hardest_constraints(ends.astype(float)), improvement, timeline,
        )  # fmt: skip

    def forecast(self, trial: int, step: int) -> Forecast:
        state = self._state
        timeline, warping = timeline_of(state, self._policy), state.warping
        if step > timeline.length:
            timeline = Timeline(step, timeline.stride, known=False)
        reports = state.trials[trial].reports
        before = [report for report in reports if report.step < step]
        started = self._context(trial if reports else None, np.random.default_rng(0)).tolist()
        histories = [(index, state.trials[index].reports) for index in started]
        if before and len(before) == len(reports):
            row = started.index(trial)
        else:
            # For a step that the trial has passed, a twin that has not asks in its place.
            row, histories = len(started), histories + [(trial, before)] * bool(before)
        observations = self._observe(timeline, warping, histories, [] if before else [trial])
        return self._improvement(histories, observations, timeline).forecast(row, step)

    def _improvement(
        self, histories: list[tuple[int, list[Report]]], seen: Observations, timeline: Timeline
    ) -> Improvement:
        started = [self._state.trials[index] for index, _ in histories]
        return Improvement(self._state, started, seen, timeline, self._forecaster, self._policy)

    def _context(self, focus: int | None, rng: np.random.Generator) -> NDArray[np.int64]:
        """The started trials to read: the best, the likeliest to win, and others in rotation."""
        state, size = self._state, self._policy.context
        started = np.flatnonzero(state.steps)
        if len(started) <= size:
            return started
        priority = rng.random(len(state.trials))
        paused = np.flatnonzero(state.having("paused"))
        chances = np.array([self.shortlist.win_chances.get(i, 1.0) for i in paused.tolist()])
        priority[paused[np.argsort(-chances, kind="stable")[: size // 4]]] = 2
        priority[state.ranking[: size // 3]] = 2
        priority[[index for index in (focus, state.leader) if index is not None]] = 3
        return np.sort(started[np.argpartition(-priority[started], size)[:size]])

    def _observe(
        self,
        timeline: Timeline,
        warping: Warping,
        histories: list[tuple[int, list[Report]]],
        new: list[int],
        proposals: Proposals | None = None,
    ) -> Observations:
        curves = []
        for index, reports in histories:
            key = (timeline, len(reports))
            if index not in self._curves or self._curves[index][0] != key:
                self._curves[index] = (key, *timeline.curve(reports))
            curves.append(self._curves[index])
        _, values, lengths = zip(*curves, strict=True)
        trials = [index for index, _ in histories] + new
        configs = [self._state.trials[index].sample for index in trials]
        encoded, full = self._candidates.rows()[trials], timeline.length
        ends = self._state.lengths(full)[trials] / full
        if proposals:
            configs, encoded = configs + proposals.configs, np.vstack([encoded, proposals.encoded])
            own = [self._candidates.length_of(config) or full for config in proposals.configs]
            ends = np.concatenate([ends, np.minimum(own, full) / full])
        losses, times = warping.losses(np.array(values)), timeline.grid / full
        return Observations(configs, encoded, losses, np.array(lengths), times, ends, warping)

    def _step_seconds(
        self, limits: Limits, timeline: Timeline, started: NDArray[np.int64], seen: Observations
    ) -> Floats | None:
        if not (limits.on_the_clock or limits.timing.switch_seconds):
            return None
        trials = [self._state.trials[index] for index in started]
        seconds = step_seconds(trials, seen.encoded, self._policy.step_time_ridge)
        if seconds is None or not limits.on_the_clock:
            return seconds
        return seconds + limits.timing.report_seconds / timeline.stride

    def _stalled(self, trial: int, warping: Warping) -> bool:
        """Whether a trial's last doubling gained next to nothing.

        The forecast cannot tell: on an ever longer grid, what is left of a curve is its plateau.
        """
        losses = warping.losses(self._state.trials[trial].values)
        losses = losses[np.isfinite(self._state.trials[trial].values)]
        if len(losses) < 2:
            return False
        halfway, best = losses[: len(losses) // 2].min(), losses.min()
        return bool(halfway - best <= self._policy.least_gain * (losses[0] - best))


def _expected_gains(behind: Floats, beyond: Floats) -> Floats:
    """As shares of the regret of a typical open trial, and counting none larger than that.

    `behind` and `beyond` are the chances to come within each of GAINS, and to pass by it.
    """
    typical = np.interp(0.5, behind.mean(0), GAINS) if len(behind) else GAINS[-1]
    return beyond @ np.diff(np.minimum(GAINS / typical, 1), prepend=0)
