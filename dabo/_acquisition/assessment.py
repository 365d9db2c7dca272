"""One decision's forecast: a bounded set of trials and proposals, and what each may reach."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dabo._acquisition.candidates import Candidates, Proposals
from dabo._acquisition.prior import baseline_trust, hinted_choice, prior_weights
from dabo._history.state import State
from dabo._history.timeline import Curve, Timeline, timeline_of, typical_length
from dabo._history.trial import Report
from dabo._posterior.forecaster import Forecaster
from dabo._posterior.improvement import Improvement
from dabo._posterior.observations import CONTEXT, Observations, context_of
from dabo.forecast import Forecast
from dabo.policy import Floats, Policy

PROPOSAL = -1
"""In place of a trial's index, for a configuration that is not a trial yet."""


@dataclass(frozen=True)
class Assessment:
    """One row for each assessed trial: the started, then the new, then proposed configurations."""

    trials: NDArray[np.int64]
    seen: Observations
    improvement: Improvement
    weights: Floats
    timeline: Timeline
    typical_length: float

    def row(self, trial: int) -> int | None:
        return next(iter(np.flatnonzero(self.trials == trial).tolist()), None)


class Assessor:
    """What it keeps only saves work: the same log always gives the same assessment."""

    def __init__(
        self, state: State, candidates: Candidates, policy: Policy, forecaster: Forecaster
    ) -> None:
        self._state, self._candidates = state, candidates
        self._policy, self._forecaster = policy, forecaster
        self._curves: dict[int, tuple[object, Curve]] = {}
        self._latest: tuple[tuple[int, bytes, list[int]], Assessment] | None = None

    def assess(self, focus: int | None) -> Assessment:
        """The started trial `focus` is sure to have a row."""
        state, rng = self._state, self._state.rng()
        started = self._context(focus, rng).tolist()
        key = (state.revision, state.having("new").tobytes(), started)
        if self._latest is None or self._latest[0] != key:
            self._latest = key, self._assess(started, rng)
        return self._latest[1]

    def next_report(self, trial: int) -> Forecast | None:
        """By the latest assessment, if that still holds and has read the trial's whole curve."""
        state, known = self._state, self._state.trials[trial]
        if self._latest is None or self._latest[0][0] != state.revision or known.in_doubt:
            return None
        assessment = self._latest[1]
        row, improvement = assessment.row(trial), assessment.improvement
        if row is None or not known.reports or not improvement.posterior.probabilistic:
            return None
        return improvement.forecast(row, (known.step + state.stride) / assessment.timeline.length)

    def forecast(self, trial: int, step: int) -> Forecast:
        state, timeline = self._state, timeline_of(self._state)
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
        _, improvement = self._observe(timeline, histories, [] if before else [trial])
        return improvement.forecast(row, step / timeline.length)

    def _assess(self, started: list[int], rng: np.random.Generator) -> Assessment:
        state, timeline = self._state, timeline_of(self._state)
        new, proposals = self._candidates.untried(rng), self._candidates.propose(rng)
        histories = [(index, state.trials[index].reports) for index in started]
        histories = [(i, own[:-1] if state.trials[i].in_doubt else own) for i, own in histories]
        seen, improvement = self._observe(timeline, histories, new, proposals, state.ends_only)
        trials = np.array(started + new + [PROPOSAL] * len(proposals.configs))
        weights = np.ones(len(trials))
        if len(untried := seen.encoded[len(started) :]):
            weights[len(started) :] = self._prior(untried)
        typical = typical_length(state, self._candidates.planned_lengths)
        return Assessment(trials, seen, improvement, weights, timeline, typical)

    def _prior(self, untried: NDArray[np.float32]) -> Floats:
        state, policy, rows = self._state, self._policy, self._candidates.rows()
        anchors = []
        if (baseline := state.settings.baseline) is not None:
            anchors.append((rows[baseline], policy.baseline_pull * baseline_trust(state)))
        weights = prior_weights(untried, len(state.ranking), policy, anchors)
        if earlier := self._candidates.earlier:
            weights *= earlier.neglect(untried, tried := rows[~state.having("new")])
            # One trial says nothing of the runs' likeness. Their own choice, beside it, says most.
            if len(tried) == 1 and len(hints := earlier.hints(untried)):
                weights *= np.arange(len(untried)) == hinted_choice(untried, policy, hints)
        return weights

    def _context(self, focus: int | None, rng: np.random.Generator) -> NDArray[np.int64]:
        state = self._state
        recent = list(dict.fromkeys(state.reporters[: -8 * CONTEXT : -1]))[: CONTEXT // 8]
        needed = recent + [index for index in (focus, state.leader) if index is not None]
        if state.settings.objectives:
            needed += rng.permutation(state.scoreboard.incumbents.trials)[: CONTEXT // 4].tolist()
        waiting = state.having("paused", "running")
        return context_of(state.ranking, state.steps, waiting, needed, rng)

    def _observe(
        self,
        timeline: Timeline,
        histories: list[tuple[int, list[Report]]],
        new: list[int],
        proposals: Proposals | None = None,
        ends_only: bool = False,
    ) -> tuple[Observations, Improvement]:
        state, curves = self._state, []
        for index, reports in histories:
            key = (timeline, reports[-1].step, len(reports))
            if index not in self._curves or self._curves[index][0] != key:
                self._curves[index] = key, timeline.curve(reports)
            curves.append(self._curves[index][1])
        indices = [index for index, _ in histories] + new
        trials, encoded = [state.trials[i] for i in indices], self._candidates.rows()[indices]
        configs, ends = [trial.sample for trial in trials], [trial.length for trial in trials]
        if proposals and proposals.configs:
            configs, encoded = configs + proposals.configs, np.vstack([encoded, proposals.encoded])
            ends += map(self._candidates.length_of, proposals.configs)
        # First steps bear out a smaller model's run, however wrong it is about the end.
        earlier = self._candidates.earlier if state.having("finished").any() else None
        warping, shifts = state.warping, np.zeros(len(configs))
        if len(best := state.scoreboard.incumbents.losses[:1]):
            own, typical = (state.sign * loss for loss in (best + state.offsets[indices], best))
            shifts[: len(histories)] = (warping.losses(own) - warping.losses(typical))[
                : len(histories)
            ]
        known = configs, encoded, ends, curves, timeline, warping, shifts
        seen = Observations.of(*known, ends_only, earlier.memory(encoded) if earlier else None)
        started = trials[: len(histories)]
        return seen, Improvement(state, started, seen, timeline, self._forecaster)
