"""Works out a study's next moves, each with its record, and leaves it to the study to make them."""

from dataclasses import dataclass

import numpy as np

from dabo.assessor import PROPOSAL, REAL_MARGIN, Assessment, Assessor
from dabo.decisions import Action, Decision
from dabo.errors import DaboError
from dabo.limits import Limits
from dabo.pool import Config, Pool
from dabo.rules import Rules, Verdict
from dabo.timeline import timeline_of
from dabo.trials import Ledger


@dataclass(frozen=True)
class Move:
    decision: Decision
    proposal: Config | None = None
    """The configuration to make a trial of, where the decision's trial is PROPOSAL."""
    keep_until: int = 0

    @property
    def trial(self) -> int:
        return self.decision.trial

    @property
    def stop(self) -> int | None:
        return self.decision.stop


class Planner:
    def __init__(self, ledger: Ledger, pool: Pool, assessor: Assessor, growth: float) -> None:
        self._ledger, self._pool, self._assessor, self._growth = ledger, pool, assessor, growth
        self._latest: Assessment | None = None
        self._valid_for: tuple[int, Limits] | None = None

    def next_moves(self, limits: Limits, rng: np.random.Generator) -> list[Move]:
        """Any kills that are due, then the next job if there is one."""
        ledger = self._ledger
        if limits.unassigned(ledger) <= 0:
            return []
        if move := self._owed(limits):
            return [move]
        if ledger.best is None:
            return self._blind_start(limits, rng)
        seen = self._assess(limits, None, rng)
        rules = Rules(ledger, limits, seen, self._growth)
        choice = rules.choose()
        if choice is None:
            return [] if ledger.having("running").any() else self._wind_up(seen, rules, limits)
        kills = [verdict for verdict in rules.hopeless() if verdict.row != choice.row]
        return [self._explained(verdict, seen, rules, limits) for verdict in [*kills, choice]]

    def review(
        self, trial: int, can_pause: bool, limits: Limits, rng: np.random.Generator
    ) -> list[Move]:
        step = self._ledger.trials[trial].step
        if not step:
            raise DaboError(f"trial {trial} has not reported yet, so there is nothing to review")
        promised = len(limits.promised(self._ledger)) > 0
        if limits.free(self._ledger) <= 0:
            action: Action = "pause" if can_pause else "kill"
            reason = "the budget is spent" + promised * ", but for trials that must get one report"
            return [self._plain(trial, action, reason, limits)]
        if debt := self._debt(trial, limits):
            return [self._plain(trial, "continue", debt, limits)]
        if promised and can_pause:
            return [self._plain(trial, "pause", "other trials must get one report first", limits)]
        seen = self._assess(limits, trial, rng)
        rules = Rules(self._ledger, limits, seen, self._growth)
        last_hope = self._assessor.memory.hopes.get(trial, 0.0)
        verdict = rules.review(seen.row(trial), can_pause, last_hope)
        return [self._explained(verdict, seen, rules, limits)]

    def commit(self, last: Decision) -> None:
        """Note that the moves were made, of which `last` is the final one."""
        if self._latest is None or self._valid_for is None or last.chance is None:
            return
        self._assessor.memory.update(self._latest)
        # A trial that steps aside is replaced by the one it stepped aside for, not by a new draw.
        if last.action in ("pause", "kill"):
            self._valid_for = (self._ledger.version, self._valid_for[1])

    def _assess(self, limits: Limits, focus: int | None, rng: np.random.Generator) -> Assessment:
        state, seen = (self._ledger.version, limits), self._latest
        if (
            seen is None
            or state != self._valid_for
            or (focus is not None and focus not in seen.trials)
        ):
            seen = self._assessor.assess(
                timeline_of(self._ledger, limits.max_t), limits, focus, rng
            )
            self._latest, self._valid_for = seen, state
        return seen

    def _owed(self, limits: Limits) -> Move | None:
        """A job that needs no forecast: a promised first report, or a debt to a started trial."""
        ledger = self._ledger
        if len(promised := limits.promised(ledger)):
            return self._plain(int(promised[0]), "start", "it must get one report", limits)
        steps, length = ledger.steps, timeline_of(ledger, limits.max_t).length
        suspects = ledger.having("paused") & ((steps < limits.grace_period) | (steps >= length))
        for trial in np.flatnonzero(suspects).tolist():
            if reason := self._debt(trial, limits):
                return self._plain(trial, "resume", reason, limits)
        return None

    def _debt(self, trial: int, limits: Limits) -> str | None:
        record = self._ledger.trials[trial]
        if record.charged and record.step < limits.grace_period:
            return "it is within its grace period"
        if limits.max_t is None and record.step >= timeline_of(self._ledger, None).length:
            return "it is as long as the trials that have ended, and may be about to end"
        return None

    def _blind_start(self, limits: Limits, rng: np.random.Generator) -> list[Move]:
        reason = "there is no finite value to forecast from yet"
        new = np.flatnonzero(self._ledger.having("new"))
        if len(new):
            return [self._plain(int(rng.choice(new)), "start", reason, limits)]
        proposals = self._pool.propose([], rng) if limits.unproposed else []
        # With no budget to end it, a space where everything diverges must not be searched for ever.
        if not proposals or (
            not limits.must_spend and self._ledger.having("diverged").sum() >= 200
        ):
            return []
        decision = self._plain(PROPOSAL, "start", reason, limits).decision
        return [Move(decision, proposals[rng.integers(len(proposals))])]

    def _wind_up(self, seen: Assessment, rules: Rules, limits: Limits) -> list[Move]:
        """The search is over: every paused trial gets its reason."""
        moves = []
        for trial in np.flatnonzero(self._ledger.having("paused")).tolist():
            if trial in seen.trials:
                moves.append(self._explained(rules.kill(seen.row(trial)), seen, rules, limits))
            else:
                moves.append(self._plain(trial, "kill", "it has no real chance to win", limits))
        return moves

    def _plain(self, trial: int, action: Action, reason: str, limits: Limits) -> Move:
        step = 0 if trial == PROPOSAL else self._ledger.trials[trial].step
        return Move(Decision(trial, action, reason, step, 0, self._stop(action, step, limits)))

    def _explained(self, verdict: Verdict, seen: Assessment, rules: Rules, limits: Limits) -> Move:
        row, action = verdict.row, verdict.action
        trial, step = int(seen.trials[row]), int(seen.steps[row])
        horizon = seen.timeline.length if verdict.on_hope else int(seen.horizons[row])
        forecast = seen.forecast(row, horizon)
        decision = Decision(
            trial,
            action,
            verdict.reason,
            step,
            spent=0,
            stop=self._stop(action, step, limits),
            horizon=horizon,
            threshold=seen.threshold(REAL_MARGIN if verdict.on_hope else seen.margin),
            chance=float((seen.hopes if verdict.on_hope else seen.chances)[row]),
            forecast=(forecast.quantile(0.05), forecast.median, forecast.quantile(0.95)),
            task_difficulty=seen.outlook.task_difficulty,
            config_difficulty=float(seen.outlook.config_difficulty[row]),
        )
        proposal = seen.proposal(row) if trial == PROPOSAL else None
        switches = action in ("start", "resume")
        return Move(decision, proposal, rules.keep_until(row) if switches else 0)

    def _stop(self, action: Action, step: int, limits: Limits) -> int | None:
        if action not in ("start", "resume", "continue"):
            return None
        stop = timeline_of(self._ledger, limits.max_t).next_stop(step, self._growth)
        room = limits.free(self._ledger) if step else limits.unassigned(self._ledger)
        return int(min(max(stop, limits.grace_period), step + room))
