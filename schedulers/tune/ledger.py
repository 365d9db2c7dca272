"""Keeps the study and the durable record in step: whatever one learns, the other does."""

import math
import time
from dataclasses import asdict
from typing import Any

from dabo import literals
from dabo.decisions import Decision, Job
from dabo.record import VERSION, Event, Fate, Record
from dabo.schedulers.tune.clock import Clock
from dabo.schedulers.tune.journal import Journal
from dabo.schedulers.tune.settings import Settings
from dabo.study import Study

_FATES: dict[str, tuple[Fate, str]] = {
    "finished": ("finished", "reached the end of its training"),
    "killed": ("killed", "no real chance to win"),
    "diverged": ("diverged", "reported NaN or infinity"),
}


class Ledger:
    """Trials are known here by their index, which is the same in the study and the record."""

    def __init__(self, settings: Settings, study: Study, journal: Journal, record: Record) -> None:
        self.settings, self.study, self.record = settings, study, record
        self._journal = journal
        self._decisions_seen = 0
        self._stops: dict[int, int] = {}
        self.clock: Clock | None = None
        self.best: tuple[float, int, int] | None = None
        """This run's best report, as (loss, trial, step)."""
        self.newly_ended: list[int] = []
        known = record.settings
        if known.get("budget_argument", "unset") != settings.budget:
            # A restore passes the first run's arguments again, which must not undo `set_budget`.
            self.note(
                version=VERSION,
                **{key: getattr(settings, key) for key in ("metric", "mode", "time_attr")},
                policy=str(settings.policy),
                budget_argument=settings.budget,
                budget_amount=settings.budget,
                complete=False,
            )
        self._set_lengths(Clock(known["offset"], known["unit"]) if "unit" in known else None)

    def _write(self, event: str, **fields: Any) -> None:
        entry: Event = {"event": event, "time": round(time.time(), 3), **fields}
        self.record.apply(entry)
        self._journal.write(entry)

    def flush(self) -> None:
        self._journal.flush()

    def note(self, **settings: Any) -> None:
        known = self.record.settings
        news = {key: value for key, value in settings.items() if known.get(key, ...) != value}
        if news:
            self._write("settings", **news)

    def step_at(self, progress: float) -> int:
        if self.clock is None:
            self._set_lengths(Clock.starting_at(progress))
        assert self.clock
        return self.clock.step(progress)

    def _set_lengths(self, clock: Clock | None) -> None:
        """Until the first report shows how `time_attr` counts, it is taken to count 1, 2, 3."""
        self.clock, units = clock, clock or Clock()
        settings, budget = self.settings, self.record.settings["budget_amount"]
        if settings.max_t:
            self.study.max_t = units.step(settings.max_t)
        if settings.grace_period:
            self.study.grace_period = units.step(settings.grace_period)
        self.study.budget = units.steps(budget) if budget else None
        self.note(max_t=self.study.max_t, budget=self.study.budget)
        if clock:
            self.note(**asdict(clock))

    @property
    def budget_spent(self) -> bool:
        return self.study.budget is not None and self.study.spent >= self.study.budget

    @property
    def can_afford_more(self) -> bool:
        """Whether any budget is left beside what the jobs that are out will take."""
        trials = self.record.trials
        reserved = sum(max(0, stop - trials[index].step) for index, stop in self._stops.items())
        return self.study.budget is None or self.study.spent + reserved < self.study.budget

    def reports_per_trial(self, index: int) -> float:
        trial = self.record.trials[index]
        if not self.study.max_t or not trial.reports:
            return math.inf
        return self.study.max_t * len(trial.reports) / trial.step

    def add(
        self,
        names: tuple[str, str, str],
        config: dict[str, Any],
        *,
        required: bool = False,
        earlier: bool = False,
        seen_as: dict[str, Any] | None = None,
    ) -> int:
        """`names` are id, name and folder. `seen_as` is the study's view of `config`."""
        index = len(self.record.trials)
        if index == len(self.study.trials):  # otherwise the study has just proposed it
            self.study.add(config if seen_as is None else seen_as, required=required)
        self._write(
            "trial",
            trial=index,
            **dict(zip(("id", "name", "folder"), names, strict=True)),
            config=literals.to_json(config),
            required=required,
            earlier=earlier,
        )
        return index

    def report(
        self, index: int, step: int, value: float, seconds: float | None, result: dict[str, Any]
    ) -> None:
        if step <= self.record.trials[index].step:
            return
        self._write("report", trial=index, step=step, value=value, seconds=seconds, result=result)
        self._tell(index, step, value, seconds)
        self._settle(index)

    def _tell(self, index: int, step: int, value: float, seconds: float | None) -> None:
        ours = not self.record.trials[index].earlier
        self.study.tell(index, step, value, seconds=seconds, charge=ours)
        loss = value if self.settings.mode == "min" else -value
        if ours and math.isfinite(loss) and (self.best is None or loss < self.best[0]):
            self.best = (loss, index, step)

    def checkpoint(self, index: int, step: int, name: str) -> None:
        if self.record.trials[index].checkpoints.get(step) != name:
            self._write("checkpoint", trial=index, step=step, name=name)

    def started(self, index: int) -> None:
        self._write("start", trial=index)

    def ask(self) -> Job | None:
        job = self.study.ask()
        if job is not None:
            self._stops[job.trial] = job.stop
        return job

    def claim(self, index: int, stop: int | None = None) -> None:
        self._stops[index] = self.study.claim(index, stop).stop

    def has_job(self, index: int) -> bool:
        return self.record.trials[index].step < self._stops.get(index, 0)

    def review(self, index: int, *, can_pause: bool) -> Decision:
        decision = self.study.review(index, can_pause=can_pause)
        self._stops.pop(index, None)
        if decision.stop:
            self._stops[index] = decision.stop
        self.collect()
        return decision

    def collect(self) -> None:
        """Record the decisions that the study has made since the last call."""
        for decision in self.study.decisions[self._decisions_seen :]:
            self._write("decision", **asdict(decision))
            if decision.action in ("kill", "finish"):
                self._settle_as(decision.trial, decision.reason)
        self._decisions_seen = len(self.study.decisions)

    def _settle(self, index: int) -> None:
        self.collect()
        self._settle_as(index)

    def _settle_as(self, index: int, reason: str | None = None) -> None:
        if (status := self.study.trials[index].status) in _FATES:
            fate, usual_reason = _FATES[status]
            self._write_end(index, fate, reason or usual_reason, final=True)

    def finish(self, index: int) -> None:
        if self.record.trials[index].fate is None:
            self.study.finish(index)
            self._settle(index)

    def end(self, index: int, fate: Fate, reason: str, *, final: bool) -> None:
        """End a trial for a cause that lies outside the study."""
        if self.record.trials[index].fate is None:
            self._write_end(index, fate, reason, final=final)
            self.study.kill(index, reason)
            self.collect()

    def shelve(self, index: int, reason: str, *, final: bool = False) -> None:
        """End a trial because the run is over. Unless `final`, more budget can take it up again."""
        trial = self.record.trials[index]
        if trial.fate is None and trial.reports:
            decision = Decision(index, "kill", reason, trial.step, self.study.spent)
            self._write("decision", **asdict(decision))
        self._write_end(index, "killed", reason, final=final)

    def _write_end(self, index: int, fate: Fate, reason: str, *, final: bool) -> None:
        trial = self.record.trials[index]
        if trial.fate is None:
            fate = "never started" if fate == "killed" and not trial.reports else fate
            self._write("end", trial=index, fate=fate, reason=reason, final=final)
            self._stops.pop(index, None)
            self.newly_ended.append(index)

    def reopen(self, index: int) -> None:
        self._write("reopen", trial=index)

    def replay(self, configs: dict[int, dict[str, Any]]) -> None:
        """Teach a new study all that the record holds. `configs` are those Tune still has."""
        for index, trial in enumerate(self.record.trials):
            self.study.add(configs.get(index, trial.config), required=trial.required)
            for report in trial.reports:
                self._tell(index, report.step, report.value, report.seconds)
            if trial.fate and self.study.trials[index].status not in _FATES:
                if trial.fate == "finished":
                    self.study.finish(index)
                else:
                    self.study.kill(index, trial.reason)
        self._decisions_seen = len(self.study.decisions)
        for index in range(len(self.record.trials)):
            self._settle_as(index)
