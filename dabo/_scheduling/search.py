"""The engine's one entrance: every adapter gives these commands, and each ends in events."""

import math
import os
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, cast

from dabo._acquisition.assessment import PROPOSAL, Assessor
from dabo._acquisition.candidates import Candidates
from dabo._history import events
from dabo._history.events import Config, Fate
from dabo._history.repeats import has_key, with_key
from dabo._history.settings import TRAINING_TIME
from dabo._history.state import State
from dabo._history.timeline import timeline_of
from dabo._history.trial import Trial
from dabo._posterior.forecaster import Forecaster, NetworkForecaster
from dabo._scheduling.budget import Budget
from dabo._scheduling.decider import Decider, Move
from dabo._scheduling.endings import ENDLESS_REPORTS, completion, ending
from dabo._scheduling.new_space import first_in_space, left_behind
from dabo._space.baseline import agrees, closest, completed
from dabo._space.domains import copied
from dabo._space.space import Space
from dabo.decisions import Action, Decision
from dabo.errors import DaboError, warn, whole_number
from dabo.forecast import Forecast
from dabo.policy import Policy, policy_named

_MOST_FAILURES = 3
"""Jobs given back in a row that kill a trial."""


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
        """Whether metrics may follow a trial's end. The caller then calls `check_reported`."""
        seed = state.settings.seed if seed is None else whole_number("seed", seed, 0)
        self.configure(**settings, seed=secrets.randbits(32) if seed is None else seed)
        if space is not None:
            self.configure(space=space.to_json())
        forecaster = model if isinstance(model, Forecaster) else NetworkForecaster(model)
        self.candidates = Candidates(state, space, forecaster)
        self._assessor = Assessor(state, self.candidates, self.policy, forecaster)
        for config in self.candidates.reference[:1]:
            self._refuse_repeat_key(config)
        if length_of:
            self.use_lengths(length_of)

    def log(self, event: events.Event) -> None:
        charged = event.charged or 0 if isinstance(event, events.Reported) else 0
        self.state.apply(
            replace(event, time=self._now() if self._now else self.state.spent + charged)
        )

    def configure(self, **settings: Any) -> None:
        """Change fields of `SearchSettings`."""
        known = self.state.settings
        if changes := {
            key: value for key, value in settings.items() if getattr(known, key) != value
        }:
            self.log(events.Configured(changes))

    def use_lengths(self, length_of: Callable[[Config], int]) -> None:
        self.candidates.use_lengths(length_of)
        self._allow_for(int(self.candidates.planned_lengths.max(initial=0)))

    def set_space(self, space: Space, changes: tuple[dict[str, Any], ...]) -> None:
        """Go on in another space, which these `changes` have led to, with all that is known."""
        self.configure(space=space.to_json(), space_changes=changes)
        self.candidates.use_space(space)
        if self.state.settings.own_lengths:
            self.use_lengths(cast(Callable[[Config], int], self.candidates.length_of))
        for index in left_behind(self.state, self.candidates):
            self.end(index, "killed", "the space no longer holds it")
        if len(self.state.trials) == self.state.space_set_at.trials:
            for config in first_in_space(self.state, self.candidates):
                self.add(config, required=True)

    def remember(self, runs: Iterable[events.Remembered], passed_over: int = 0) -> None:
        for run in runs:
            self.log(run)
        self.configure(passed_over=passed_over)

    def add(self, config: Config, **details: Any) -> int:
        self._refuse_repeat_key(config)
        if length := self.candidates.length_of(config):
            details["length"] = length
            self._allow_for(length)
        self.log(events.Added(len(self.state.trials), copied(dict(config)), **details))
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
            samples = [space.around(baseline, rng), *self.candidates.reference]
        config = completed(baseline, closest(baseline, samples))
        index = next((index for index, other in new.items() if agrees(baseline, other)), None)
        index = self.add(config) if index is None else index
        self.configure(baseline=index)
        return index

    def has_job_to_give(self) -> bool:
        return any(move.decision.stop for move in self._decide())

    def ask(self) -> int | None:
        """Put the next job out, and return its trial."""
        if not self.state.decisions:
            self._warn_if_promises_exceed_budget()
        decisions = list(map(self._make, self._decide()))
        return decisions[-1].trial if decisions and decisions[-1].stop else None

    def review(self, trial: int, can_pause: bool) -> Decision:
        """Judge a trial whose job has ended, and which is still on its worker."""
        if not self.state.trials[trial].reports:
            raise DaboError(f"trial {trial} has not reported yet, so there is nothing to review")
        (move,) = self._decide(trial, can_pause)
        return self._make(move)

    def claim(self, trial: int, stop: int | None = None) -> None:
        """Put a job out: up to `stop`, or for one report."""
        step = self.state.trials[trial].step
        stop = max(self._within_length(trial, stop or step + self.state.stride), step + 1)
        self._give_first_repeat(trial)
        self.log(events.Assigned(trial, stop))

    def give_back(self, index: int, *, failed: bool) -> None:
        trial = self.state.trials[index]
        if trial.status == "running":
            self.log(events.Returned(index, failed))
            if trial.failures >= _MOST_FAILURES:
                self.end(index, "failed", f"it failed {_MOST_FAILURES} times in a row")

    def tell(
        self, index: int, step: int, value: float, seconds: float | None, **details: Any
    ) -> None:
        trial, settings = self.state.trials[index], self.state.settings
        if step <= trial.step:
            return
        if math.isfinite(value):
            self._drop_contradicted_settings(value)
        if TRAINING_TIME in self.state.tracked and seconds is not None:
            timed = {TRAINING_TIME: trial.seconds + seconds}
            details["result"] = timed | details.get("result", {})
        self._give_first_repeat(index)
        self.log(events.Reported(index, step, value, seconds, **details))
        self.settle(index)
        if not settings.max_t and len(trial.reports) == ENDLESS_REPORTS:
            self._warn_if_first_endless()

    def checkpoint(self, trial: int, step: int, name: str) -> None:
        if self.state.trials[trial].checkpoints.get(step) != name:
            self.log(events.Checkpointed(trial, step, name))

    def settle(self, index: int, step: int = 0) -> None:
        """End a trial that has diverged, or has come to its end by its reports or by `step`."""
        if found := ending(self.state, self.state.trials[index], step, self.policy):
            self.end(index, *found)

    def finish(self, index: int) -> None:
        self.end(index, *completion(self.state.trials[index], "it ended by itself"))

    def end(
        self, index: int, fate: Fate, reason: str, *, final: bool = True, from_outside: bool = False
    ) -> None:
        """End a trial, unless it has ended. If not `final`, a restore may take it up again.

        The search avoids the region of one that failed, unless the cause came `from_outside`.
        """
        trial = self.state.trials[index]
        if trial.fate is None:
            # A sample that is merely left over at the run's end was never decided on.
            if trial.reports or final or fate != "killed":
                action: Action = "finish" if fate == "finished" else "kill"
                self.log(
                    events.Decided(Decision(index, action, reason, trial.step, self.state.spent))
                )
            self._log_end(events.Ended(index, fate, reason, final, from_outside))
            if not self.has_late_reports:
                self.check_reported(trial)

    def forecast(self, index: int, step: int | None) -> Forecast:
        if not self.state.has_value:
            raise DaboError("there is nothing to forecast from yet: tell a finite value first")
        step = step or self.state.trials[index].length
        step = step or timeline_of(self.state).length
        for report in self.state.trials[index].reports:
            if report.step == step and math.isfinite(report.value):
                return Forecast.certain(report.value)
        return self._assessor.forecast(index, step)

    def next_report(self, index: int) -> Forecast | None:
        """What the decision that has just given it a job expected, if it used a forecast."""
        return self._assessor.next_report(index)

    def _decide(self, holder: int | None = None, can_pause: bool = True) -> list[Move]:
        self.state.settings.check()
        decider = Decider(self.state, self.policy, self.candidates, self._assessor)
        return decider.decide(holder, can_pause)

    def _make(self, move: Move) -> Decision:
        decision = move.decision
        if move.repeat:
            first, place = self.state.trials[move.repeat.first], move.repeat.place
            index = len(self.state.trials)
            self.log(events.Added(index, first.config, sample=first.sample, length=first.length))
            self._make_repeat(index, move.repeat.first, place)
            decision = replace(decision, trial=index)
        elif decision.trial == PROPOSAL:
            decision = replace(decision, trial=self.add(move.config or {}))
        if decision.stop:
            decision = replace(decision, stop=self._within_length(decision.trial, decision.stop))
        self.log(events.Decided(decision))
        if decision.stop:
            self.claim(decision.trial, decision.stop)
        elif decision.action == "kill":
            self._log_end(events.Ended(decision.trial, "killed", decision.reason, True))
        return decision

    def _give_first_repeat(self, index: int) -> None:
        """Trials start on each fold in turn, of those that can be compared with the first."""
        if self.state.settings.repeat and self.state.trials[index].first is None:
            places = self.state.scoreboard.configurations.compared
            turn = (self.state.steps > 0)[~self.state.further].sum()
            self._make_repeat(index, index, int(places[turn % len(places)]))

    def _make_repeat(self, index: int, first: int, place: int) -> None:
        assert self.state.settings.repeat
        key, values = self.state.settings.repeat
        config = with_key(self.state.trials[index].config, key, values[place])
        self.log(events.Repeated(index, config, first=first, place=place))

    def _refuse_repeat_key(self, config: Config) -> None:
        if (repeat := self.state.settings.repeat) and has_key(config, repeat[0]):
            raise DaboError(
                f"repeat gives each trial its {repeat[0]!r}: take that key out of the space"
            )

    def _allow_for(self, length: int) -> None:
        if length > (self.state.settings.max_t or 0):
            self.configure(max_t=length)

    def _within_length(self, trial: int, stop: int) -> int:
        return min(stop, self.state.trials[trial].length or stop)

    def _drop_contradicted_settings(self, value: float) -> None:
        if self.state.settings.log_scale and value <= 0:
            self.configure(log_scale=False)
            warn(f"log_scale needs positive values, but a trial reported {value}, so it is now off")
        low, high = self.state.settings.bounds or (None, None)
        below, above = low is not None and value < low, high is not None and value > high
        if below or above:
            self.configure(bounds=(None, high) if below else (low, None))
            passed = low if below else high
            warn(f"a trial reported {value}, beyond its bound of {passed}, so that is dropped")

    def _log_end(self, end: events.Ended) -> None:
        unstarted = end.fate == "killed" and not self.state.trials[end.trial].reports
        self.log(replace(end, fate="never started") if unstarted else end)

    def check_reported(self, finished: Trial) -> None:
        """Point out a constraint or an objective that names no metric of any trial."""
        if finished.fate != "finished" or not finished.reports:
            return
        for name in self.state.tracked:
            if any(name in trial.metrics for trial in [finished, *self.state.trials]):
                continue
            if name in dict(self.state.settings.objectives):
                reported = ", ".join(finished.results[-1]) or "no other metric"
                raise DaboError(
                    f"a trial has finished, and none has reported the objective {name!r}: "
                    f"it reported {reported}"
                )
            warn(f"a trial ended and none has reported {name!r}, which a constraint names")

    def _warn_if_promises_exceed_budget(self) -> None:
        if (budget := Budget(self.state)).free < 0 < budget.unassigned:
            warn(
                f"the budget is too small for each of the {len(budget.promised):,} grid cells or "
                "other trials that must start to get one report, so some will never run"
            )
        settings = self.state.settings
        if settings.repeat and settings.max_t and not settings.own_lengths:
            needed = len(settings.repeat[1]) * settings.max_t
            if (settings.budget or needed) < needed:
                warn("the budget cannot pay for all repeats of one configuration, so none can win")

    def _warn_if_first_endless(self) -> None:
        reports = ENDLESS_REPORTS
        as_long = sum(len(trial.reports) >= reports for trial in self.state.trials)
        if as_long == 1 and not self.state.having("finished").any():
            warn(
                f"no trial has ended after {reports:,} reports. Set max_t to the length of a full "
                "trial; until then, trials stop once they no longer improve"
            )
