"""Works out a search's next moves, each with its reason, for the search to log."""

from dataclasses import dataclass, replace

import numpy as np

from dabo._acquisition.assessment import PROPOSAL, Acquisition, Scores
from dabo._acquisition.candidates import Candidates
from dabo._acquisition.prior import blind_choice
from dabo._history.events import Config
from dabo._history.state import State
from dabo._history.timeline import timeline_of
from dabo._scheduling.budget import Limits
from dabo._scheduling.rules import Rules, Verdict
from dabo.decisions import Action, Decision
from dabo.errors import DaboError
from dabo.policy import Policy

_BASELINE = "it is the baseline, which is trained to its end"


@dataclass(frozen=True)
class Move:
    decision: Decision
    config: Config | None = None
    """What to make a trial of, where the decision's trial is PROPOSAL."""
    keep_until: int = 0
    scores: Scores | None = None
    """What it rests on, if it needed a forecast."""


class Planner:
    def __init__(
        self, state: State, candidates: Candidates, acquisition: Acquisition, policy: Policy
    ) -> None:
        self._state, self._candidates = state, candidates
        self._acquisition, self._policy = acquisition, policy
        self._latest: Scores | None = None
        self._valid_for: tuple[int, Limits] | None = None

    def next_moves(self, limits: Limits) -> list[Move]:
        """Any kills that are due, then the next job if there is one."""
        state = self._state
        if limits.unassigned(state) <= 0:
            return []
        if move := self._owed(limits):
            return [move]
        if not state.has_value:
            return self._blind_start(limits)
        rules = self._rules(limits, None)
        if (choice := rules.choose()) is None:
            return [] if state.having("running").any() else self._wind_up(rules, limits)
        kills = [verdict for verdict in rules.kills() if verdict.row != choice.row]
        return [self._explained(verdict, rules, limits) for verdict in [*kills, choice]]

    def review(self, trial: int, can_pause: bool, limits: Limits) -> Move:
        if not self._state.trials[trial].reports:
            raise DaboError(f"trial {trial} has not reported yet, so there is nothing to review")
        promised = len(limits.promised(self._state)) > 0
        if limits.free(self._state) <= 0:
            reason = "the budget is spent" + promised * ", but for trials that must get one report"
            return self._plain(trial, "pause" if can_pause else "kill", reason, limits)
        if debt := self._debt(trial, limits):
            return self._plain(trial, "continue", debt, limits)
        if promised and can_pause:
            return self._plain(trial, "pause", "other trials must get one report first", limits)
        rules = self._rules(limits, trial)
        before = self._acquisition.shortlist.win_chances.get(trial, 0.0)
        verdict = rules.review(rules.scores.row(trial), can_pause, before)
        return self._explained(verdict, rules, limits)

    def commit(self, last: Move, limits: Limits) -> None:
        """Note that the moves were made, of which `last` is the final one."""
        if last.scores is not None:
            self._acquisition.shortlist.update(last.scores, self._policy.shortlist)
            # A trial that steps aside is replaced by the one it stepped aside for, not a new draw.
            if last.decision.action in ("pause", "kill"):
                self._valid_for = (self._state.revision, limits)

    def _rules(self, limits: Limits, focus: int | None) -> Rules:
        now, scores = (self._state.revision, limits), self._latest
        stale = now != self._valid_for
        if scores is None or stale or (focus is not None and focus not in scores.trials):
            scores = self._acquisition.score(limits, focus, self._state.rng())
            self._latest, self._valid_for = scores, now
        return Rules(self._state, limits, self._policy, scores)

    def _owed(self, limits: Limits) -> Move | None:
        """A job that needs no forecast: a promised first report, or a debt to a started trial."""
        state = self._state
        baseline = state.settings.get("baseline")
        if baseline is not None and (status := state.trials[baseline].status) in ("new", "paused"):
            return self._plain(
                baseline, "start" if status == "new" else "resume", _BASELINE, limits
            )
        if len(promised := limits.promised(state)):
            return self._plain(int(promised[0]), "start", "it must get one report", limits)
        steps, length = state.steps, timeline_of(state, self._policy).length
        suspects = (steps < limits.grace_period) | (steps >= length) | np.isinf(state.losses)
        for trial in np.flatnonzero(suspects & state.having("paused")).tolist():
            if reason := self._debt(trial, limits):
                return self._plain(trial, "resume", reason, limits)
        return None

    def _debt(self, index: int, limits: Limits) -> str | None:
        trial = self._state.trials[index]
        if index == self._state.settings.get("baseline"):
            return _BASELINE
        if trial.first_value_at is None:
            return "it has reported no finite value yet"
        if trial.charged and trial.step < limits.grace_period:
            return "it is within its grace period"
        if limits.max_t is None and trial.step >= timeline_of(self._state, self._policy).length:
            return "it is as long as the trials that have ended, and may be about to end"
        return None

    def _blind_start(self, limits: Limits) -> list[Move]:
        state, policy, rng = self._state, self._policy, self._state.rng()
        reason = "there is no finite value to forecast from yet"
        if len(new := np.flatnonzero(state.having("new"))):
            trial = new[blind_choice(self._candidates.rows()[new], state, policy, rng)]
            return [self._plain(int(trial), "start", reason, limits)]
        # With no budget to end it, a space where everything diverges must not be searched for ever.
        futile = state.having("diverged").sum() >= policy.most_diverged and not limits.must_spend
        if futile or not limits.unproposed:
            return []
        configs, encoded = self._candidates.propose([], rng)
        if not configs:
            return []
        move = self._plain(PROPOSAL, "start", reason, limits)
        return [replace(move, config=configs[blind_choice(encoded, state, policy, rng)])]

    def _wind_up(self, rules: Rules, limits: Limits) -> list[Move]:
        """The search is over: every paused trial gets its reason."""
        unscored = "the search ended, and its chance to win was not among the highest"
        return [
            self._explained(rules.kill(rules.scores.row(trial)), rules, limits)
            if trial in rules.scores.trials
            else self._plain(trial, "kill", unscored, limits)
            for trial in np.flatnonzero(self._state.having("paused")).tolist()
        ]

    def _plain(self, trial: int, action: Action, reason: str, limits: Limits) -> Move:
        state, stop = self._state, None
        step = 0 if trial == PROPOSAL else state.trials[trial].step
        if action in ("start", "resume", "continue"):
            usual = int(timeline_of(state, self._policy).next_stop(step, self._policy.growth))
            if trial == state.settings.get("baseline"):  # other workers must not spend its steps
                usual = limits.max_t or usual
            room = limits.free(state) if step else limits.unassigned(state)
            stop = int(min(max(usual, limits.grace_period), step + room))
        return Move(Decision(trial, action, reason, step, state.spent, stop))

    def _explained(self, verdict: Verdict, rules: Rules, limits: Limits) -> Move:
        scores, row = rules.scores, verdict.row
        plain = self._plain(int(scores.trials[row]), verdict.action, verdict.reason, limits)
        keep_until = rules.keep_until(row) if verdict.action in ("start", "resume") else 0
        decision = self._with_figures(plain.decision, verdict, scores)
        return Move(decision, scores.configs[row], keep_until, scores)

    def _with_figures(self, decision: Decision, verdict: Verdict, scores: Scores) -> Decision:
        improvement, posterior = scores.improvement, scores.improvement.posterior
        if not posterior.probabilistic:
            basis = "judged by its rank so far, as the forecaster has failed"
            return replace(decision, reason=f"{decision.reason}; {basis}")
        row = verdict.row
        horizon, margin, chance = (
            (int(scores.ends[row]), self._policy.least_gain, float(scores.win_chances[row]))
            if verdict.by_the_end
            else (int(scores.horizons[row]), scores.margin, float(scores.chances[row]))
        )
        threshold, forecast = improvement.threshold(margin), improvement.forecast(row, horizon)
        aims = [f"beat {threshold:.5g}"] if threshold is not None else []
        aim = " and ".join(aims + ["meet the constraints"] * bool(scores.hardest_constraints))
        odds = f"{_percent(chance)} chance to {aim} by {self._state.at(horizon)}"
        return replace(
            decision,
            reason=f"{decision.reason}; it has {odds}",
            horizon=horizon,
            threshold=threshold,
            chance=chance,
            forecast=(forecast.quantile(0.05), forecast.median, forecast.quantile(0.95)),
            task_difficulty=posterior.task_difficulty,
            config_difficulty=float(posterior.config_difficulty[row]),
        )


def _percent(chance: float) -> str:
    percent = f"{100 * chance:.{0 if chance >= 0.095 else 1 if chance >= 0.001 else 3}f}%"
    return f"{'an' if percent.startswith(('8', '11%', '18%')) else 'a'} {percent}"
