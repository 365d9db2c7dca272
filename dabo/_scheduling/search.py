"""The commands on a search. Each ends in events, and nothing else writes any."""

import math
import os
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dabo._acquisition.assessment import PROPOSAL, Acquisition
from dabo._acquisition.candidates import Candidates
from dabo._history.events import Config, Fate, Trial
from dabo._history.state import State
from dabo._history.timeline import timeline_of
from dabo._posterior.forecaster import Forecaster, NetworkForecaster
from dabo._scheduling.budget import Limits, Timing
from dabo._scheduling.planner import Move, Planner
from dabo._space.baseline import agrees, closest, completed
from dabo._space.space import Space
from dabo.decisions import Decision
from dabo.errors import DaboError, warn, whole_number
from dabo.forecast import Forecast
from dabo.policy import Policy, policy_named

_MOST_STEPS = 10**18
"""Steps are held as 64-bit integers."""


class Search:
    """Goes on from `state`. With no `space` it chooses among the trials that are added to it.

    `now` gives each event its time. Without it, time is the steps spent. `length_of` gives each
    configuration its own planned steps, and the setting `max_t` is then the longest.
    """

    def __init__(
        self,
        state: State,
        space: Space | None = None,
        policy: str | Policy = "default",
        model: str | os.PathLike[str] | Forecaster | None = None,
        now: Callable[[], float] | None = None,
        *,
        seed: int | None = None,
        length_of: Callable[[Config], int] | None = None,
        **settings: Any,
    ) -> None:
        self.state, self.policy = state, policy_named(policy)
        self._now = now
        self.has_late_reports = False
        """Whether metrics may follow a trial's end. The caller then calls `warn_if_unreported`."""
        if seed is None:
            seed = state.settings.get("seed", secrets.randbits(32))
        self.configure(**settings, seed=whole_number("seed", seed, 0))
        if space is not None:
            self.configure(space=space.to_json())  # for the report's advice on its ranges
        forecaster = model if isinstance(model, Forecaster) else NetworkForecaster(model)
        self.candidates = Candidates(state, space, self.policy)
        self.acquisition = Acquisition(state, self.candidates, self.policy, forecaster)
        self._planner = Planner(state, self.candidates, self.acquisition, self.policy)
        if length_of:
            self.use_lengths(length_of)

    def log(self, event: str, **fields: Any) -> None:
        time = self._now() if self._now else self.state.spent + fields.get("charged", 0)
        self.state.apply({"event": event, "time": time, **fields})

    def configure(self, **settings: Any) -> None:
        known = self.state.settings
        if news := {key: value for key, value in settings.items() if known.get(key, ...) != value}:
            self.log("settings", **news)

    def use_lengths(self, length_of: Callable[[Config], int]) -> None:
        self.candidates.length_of = length_of
        self._allow_for(max(map(length_of, self.candidates.reference), default=0))

    def limits(self, timing: Timing) -> Limits:
        limits = Limits.of(self.state, self.candidates.unproposed, timing)
        if (limits.max_t or 0) > _MOST_STEPS:
            raise DaboError(f"max_t must be at most {_MOST_STEPS:.0e}: leave it out for no limit")
        if limits.grace_period > (limits.max_t or math.inf):
            raise DaboError(
                f"grace_period ({limits.grace_period}) must not exceed max_t ({limits.max_t})"
            )
        return limits

    def add(self, config: Config, **details: Any) -> int:
        if length := self.candidates.length_of(config):
            details["length"] = length
            self._allow_for(length)
        self.log("trial", trial=len(self.state.trials), config=dict(config), **details)
        return len(self.state.trials) - 1

    def add_baseline(self, baseline: Config) -> int:
        """Make it a trial, unless a new one matches it. Keys that it leaves out are sampled."""
        space, rng = self.candidates.space, self.state.rng()
        new = {
            i: trial.sample for i, trial in enumerate(self.state.trials) if trial.status == "new"
        }
        if space is None and not new:
            raise DaboError("a baseline needs a space or candidates to be compared with")
        samples = list(new.values())
        if space:
            samples = [space.perturb(baseline, rng, 0), *self.candidates.reference]
        config = completed(baseline, closest(baseline, samples))
        index = next((index for index, other in new.items() if agrees(baseline, other)), None)
        self.configure(baseline=self.add(config) if index is None else index)
        return int(self.state.settings["baseline"])

    def has_job_to_give(self, timing: Timing) -> bool:
        return any(move.decision.stop for move in self._planner.next_moves(self.limits(timing)))

    def ask(self, timing: Timing) -> int | None:
        """Put the next job out, and return its trial."""
        limits = self.limits(timing)
        last = self._make(self._planner.next_moves(limits), limits)
        return last.trial if last and last.stop else None

    def review(self, trial: int, can_pause: bool, timing: Timing) -> Decision:
        """Judge a trial whose job has ended, and which is still on its worker."""
        limits = self.limits(timing)
        decision = self._make([self._planner.review(trial, can_pause, limits)], limits)
        assert decision
        return decision

    def claim(self, trial: int, stop: int | None = None, keep_until: int = 0) -> None:
        """Put a job out: up to `stop`, or for one report."""
        step = self.state.trials[trial].step
        stop = max(self._within_length(trial, stop or step + self.state.stride), step + 1)
        self.log("job", trial=trial, stop=stop, keep_until=keep_until)

    def give_back(self, index: int, *, failed: bool) -> None:
        trial, most = self.state.trials[index], self.policy.most_failures
        if trial.status == "running":
            self.log("return", trial=index, failed=failed)
            if trial.failures >= most:
                self.end(index, "failed", f"it failed {most} times in a row")

    def tell(
        self, index: int, step: int, value: float, seconds: float | None, **details: Any
    ) -> None:
        trial, settings = self.state.trials[index], self.state.settings
        if step <= trial.step:
            return
        if math.isfinite(value):
            self._drop_contradicted_settings(value)
        self.log("report", trial=index, step=step, value=value, seconds=seconds, **details)
        self.settle(index)
        if not settings.get("max_t") and len(trial.reports) == self.policy.endless_reports:
            self._warn_if_first_endless()

    def checkpoint(self, trial: int, step: int, name: str) -> None:
        if self.state.trials[trial].checkpoints.get(step) != name:
            self.log("checkpoint", trial=trial, step=step, name=name)

    def settle(self, index: int, step: int = 0) -> None:
        """End a trial that has diverged, or has reached `max_t` by its reports or by `step`."""
        trial = self.state.trials[index]
        length = trial.length or self.state.settings.get("max_t")
        if trial.diverged_at is not None:
            self.end(index, "diverged", f"it diverged: its value was {trial.reports[-1].value}")
        elif max(step, trial.step) >= (length or math.inf):
            self.finish(index, "it reached max_t")
        elif trial.first_value_at is None and self._has_waited_enough(trial):
            self.finish(index)

    def finish(self, index: int, reason: str = "it ended by itself") -> None:
        trial = self.state.trials[index]
        if trial.reports and trial.first_value_at is None:
            self.end(index, "diverged", "it diverged: it never reported a finite value")
        else:
            self.end(index, "finished", reason)

    def _has_waited_enough(self, trial: Trial) -> bool:
        """Whether a trial that has had no finite value is given up."""
        state, policy = self.state, self.policy
        steps = policy.wait_ratio * state.longest_wait
        if not steps:
            # With no trial to go by, successive ones wait 1, 2, 1, 4, 1, 2, 1, 8... times as long.
            turn = int(state.having("diverged").sum()) + 1
            length = state.settings.get("max_t") or policy.shortest_guess * state.stride
            steps = (turn & -turn) * policy.wait_share * length
        steps = max(steps, state.settings.get("grace_period") or 0)
        return trial.step > steps and len(trial.reports) >= policy.reports_before_kill

    def end(self, index: int, fate: Fate, reason: str, *, final: bool = True) -> None:
        """End a trial, unless it has ended. If not `final`, a restore may take it up again."""
        trial = self.state.trials[index]
        if trial.fate is None:
            # A sample that is merely left over at the run's end was never decided on.
            if trial.reports or final or fate != "killed":
                action = "finish" if fate == "finished" else "kill"
                decided = {"action": action, "step": trial.step, "spent": self.state.spent}
                self.log("decision", trial=index, reason=reason, **decided)
            self._log_end(index, fate, reason, final)
            if not self.has_late_reports:
                self.warn_if_unreported(trial)

    def forecast(self, index: int, step: int | None) -> Forecast:
        if not self.state.has_value:
            raise DaboError("there is nothing to forecast from yet: tell a finite value first")
        step = step or self.state.trials[index].length
        step = step or timeline_of(self.state, self.policy).length
        for report in self.state.trials[index].reports:
            if report.step == step and math.isfinite(report.value):
                return Forecast.certain(report.value)
        return self.acquisition.forecast(index, step)

    def _make(self, moves: list[Move], limits: Limits) -> Decision | None:
        decision = None
        for move in moves:
            decision = move.decision
            if decision.trial == PROPOSAL:
                decision = replace(decision, trial=self.add(move.config or {}))
            if decision.stop:
                decision = replace(
                    decision, stop=self._within_length(decision.trial, decision.stop)
                )
            self.log("decision", **vars(decision))
            if decision.stop:
                self.claim(decision.trial, decision.stop, move.keep_until)
            elif decision.action == "kill":
                self._log_end(decision.trial, "killed", decision.reason, True)
        if moves:
            self._planner.commit(moves[-1], limits)
        return decision

    def _allow_for(self, length: int) -> None:
        if length > (self.state.settings.get("max_t") or 0):
            self.configure(max_t=length)

    def _within_length(self, trial: int, stop: int) -> int:
        return min(stop, self.state.trials[trial].length or stop)

    def _drop_contradicted_settings(self, value: float) -> None:
        if self.state.settings.get("log_scale") and value <= 0:
            self.configure(log_scale=False)
            warn(f"log_scale needs positive values, but a trial reported {value}, so it is now off")
        low, high = self.state.settings.get("bounds") or (None, None)
        below, above = low is not None and value < low, high is not None and value > high
        if below or above:
            self.configure(bounds=[None, high] if below else [low, None])
            passed = low if below else high
            warn(f"a trial reported {value}, beyond its bound of {passed}, so that is dropped")

    def _log_end(self, index: int, fate: Fate, reason: str, final: bool) -> None:
        if fate == "killed" and not self.state.trials[index].reports:
            fate = "never started"
        self.log("end", trial=index, fate=fate, reason=reason, final=final)

    def warn_if_unreported(self, finished: Trial) -> None:
        if finished.fate != "finished" or not finished.reports or finished.earlier:
            return
        for name in {constraint.metric for constraint in self.state.constraints}:
            if not any(name in trial.metrics for trial in [finished, *self.state.trials]):
                warn(f"a trial ended and none has reported {name!r}, which a constraint names")

    def _warn_if_first_endless(self) -> None:
        reports = self.policy.endless_reports
        as_long = sum(len(trial.reports) >= reports for trial in self.state.trials)
        if as_long == 1 and not self.state.having("finished").any():
            warn(
                f"no trial has ended after {reports:,} reports. Set max_t to the length of a full "
                "trial; until then, trials stop once they no longer improve"
            )
