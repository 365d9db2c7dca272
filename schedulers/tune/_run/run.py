"""One experiment: turns what Tune says into the driver's terms, and stores the events."""

import time
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from ray.tune.experiment import Trial

from dabo._history.events import Configured, Ended, Measured
from dabo._history.state import State
from dabo._ray.controller import Controller, is_restored
from dabo._ray.failures import came_from_outside
from dabo._scheduling.driver import Driver
from dabo._scheduling.pausing import Result
from dabo._scheduling.search import Search
from dabo._storage.run_record import DamagedRecordError, Journal
from dabo._transfer.sources import checked_sources, read_sources
from dabo.errors import DaboError, warn
from dabo.schedulers.tune._run import recovery, reports
from dabo.schedulers.tune._run.backend import ControllingBackend, TuneBackend
from dabo.schedulers.tune._run.baseline import space_samples
from dabo.schedulers.tune._run.cleanup import Cleaner
from dabo.schedulers.tune._run.folds import folds_as_repeat
from dabo.schedulers.tune._run.proposing import declared_space, go_on_in, space_to_propose_from
from dabo.schedulers.tune._run.ranking import offer_checkpoint, rank_as_dabo
from dabo.schedulers.tune._run.summary import summarise
from dabo.schedulers.tune._run.watchdog import Watchdog
from dabo.schedulers.tune.settings import Settings


class TuneRun:
    """`tune` is None where Ray's internals are not as expected; the run is then stop-only."""

    def __init__(self, settings: Settings, controller: Any, tune: Controller | None) -> None:
        trials, restored = list(controller.get_trials()), is_restored(controller)
        self._settings, self._tune = settings, tune
        if settings.repeat and not (tune and tune.samples.spec):
            raise DaboError("repeat needs a run of one space, on a tested version of Ray")
        self.filesystem = trials[0].storage.storage_filesystem
        self.experiment = trials[0].storage.experiment_fs_path
        self.state = self._recovered(trials) if restored else State()
        if tune and not settings.repeat and (self.state.settings.repeat or not restored):
            self._settings = settings = replace(
                settings, repeat=folds_as_repeat(tune.samples, trials[0])
            )
        self._events, self._stored = self.state.events, len(self.state.events)
        self._journal = Journal(self.filesystem, self.experiment, fresh=not self._stored)
        self._search = search = self._open_search(trials[0])
        self._backend = backend = (
            ControllingBackend(controller, search, settings, tune)
            if tune
            else TuneBackend(controller, controller.search_alg, search, settings.start_all)
        )
        reruns: list[int] = []
        if self._stored:
            reruns = recovery.resume(search, backend, tune, trials)
            if tune and (began := self.state.settings).space and began.space_changes:
                go_on_in(search, began.space, began.space_changes)
        else:
            if settings.warm_start:
                self._remember(trials[0], restored)
            if restored:
                recovery.rebuild(search, settings, backend, trials)
            elif isinstance(backend, ControllingBackend):
                backend.begin(trials)
        if settings.baseline is not None and self.state.baseline is None:
            warn("the baseline is ignored: it needs a new run of one space, on a tested Ray")
        self._driver = Driver(search, backend, pause=settings.pause and tune is not None)
        if reruns and self._driver.budget_spent:
            warn("the budget is spent, so no errored trial runs again: see dabo.set_budget")
        self._controller, self._watchdog = controller, Watchdog(settings, settings.trial_timeout_s)
        self._cleaner = Cleaner(search, backend.trials, thorough=settings.delete_checkpoints)
        self._ranked_at, self._results = -1, 0
        self._iterations: dict[int, int | None] = {}
        self._lags: dict[int, float] = {}
        self._summarised = False
        self._take_over(list(controller.get_trials()))
        if tune:
            tune.retry_if(self._is_retried)

    def _recovered(self, trials: list[Trial]) -> State:
        try:
            return recovery.recover(self.filesystem, self.experiment, trials, self._settings)
        except DamagedRecordError as error:
            warn(f"{error}; the record is rebuilt from the trials' logs")
            return State()

    def _open_search(self, first: Trial) -> Search:
        given, tune = self._settings, self._tune
        space = space_to_propose_from(tune.samples, first, given, self.state) if tune else None
        names = ("seed", "metric", "mode", "time_attr", "log_scale", "thoroughness", "goal")
        search = Search(
            self.state,
            space,
            given.policy,
            given.model,
            lambda: round(time.time(), 3),
            constraints=given.constraints,
            repeat=given.repeat,
            objectives=given.objectives,
            **{name: getattr(given, name) for name in names},
        )
        if tune and tune.samples.folds:
            search.configure(repeat_implied=True)
        if tune and not self.state.settings.space:
            search.configure(space=declared_space(tune.samples))
        seconds = tune.seconds_left if tune else None
        deadline = None if seconds is None else time.time() + seconds
        search.configure(policy=str(given.policy), proposes=space is not None, deadline=deadline)
        if not self._stored:  # a restored run goes on as it began, and a bound may be dropped
            search.configure(bounds=given.bounds, score=given.score, discounts_luck=True)
        if given.own_lengths:
            resolve = tune.samples.resolve if tune else dict
            search.use_lengths(reports.length_in_steps(self.state, given, resolve))
        # A restore passes the first run's arguments again, which must not undo `set_budget`.
        if self.state.settings.budget_argument != given.budget:
            search.configure(
                budget_argument=given.budget, budget_amount=given.budget, complete=False
            )
        reports.set_lengths(search, given)
        return search

    def _remember(self, first: Trial, restored: bool) -> None:
        samples = [first.config]
        if self._tune and self._tune.samples.spec:
            samples = space_samples(self._tune.samples, first, self.state.rng())
        sources = checked_sources(self._settings.warm_start)
        found = read_sources(sources, self.state.settings, samples, self.experiment, restored)
        self._search.remember(*found)

    def _take_over(self, trials: list[Trial]) -> None:
        driver, backend = self._driver, self._backend
        for trial in trials:
            index = backend.index(trial)
            if trial.status == Trial.ERROR:
                backend.fail(driver, trial)
            elif trial.status == Trial.TERMINATED:
                driver.end(index, "killed", "it had been stopped before the restore", final=True)
            elif self._tune:
                self._tune.park(trial)
        if driver.complete:
            driver.conclude("the run had ended")
        self._store([index for index in backend.trials if self.state.trials[index].fate])
        backend.retire()
        self._rank()

    def turn(self) -> None:
        """Once per turn of Tune's loop, and whenever a slot comes free."""
        self._backend.notice_failures(self._driver)
        self._store()
        self._backend.turn(self._driver)
        self._store()
        self._backend.retire()
        for trial, error in self._watchdog.check(self._controller.get_live_trials()):
            if self._tune:
                self._tune.time_out(trial, error)
        if self._tune is None:
            self._rank()
        if self._tune is None and self._driver.complete:
            self.on_end()

    def on_result(self, trial: Trial, row: reports.Row) -> str:
        index = self._backend.index(trial)
        self._results += 1
        self._follow_record()
        answer = self._driver.report(index, self._read(trial, row))
        self._follow_restarts(index, trial, row)
        self._store()
        return answer.upper()

    def on_complete(self, trial: Trial, row: reports.Row) -> None:
        index = self._backend.index(trial)
        self._results += 1
        # A report that meets `stop=` comes only here; a function's last comes here again.
        is_new = row.get("training_iteration") != self._iterations.get(index)
        if is_new and self.state.trials[index].fate is None:
            self._driver.take_in(index, self._read(trial, row))
        self._driver.finish(index)
        self._follow_record()
        self._backend.complete_result(index)
        if self._tune:
            self._tune.note_ended(trial)
        self.turn()

    def _is_retried(self, trial: Trial, error: Exception) -> bool:
        known = self.state.trials[index := self._backend.index(trial)]
        if not self._backend.retries.grants(
            index, known.step, from_outside=came_from_outside(error)
        ):
            return False
        if known.step in known.checkpoints:  # as after a pause, it may start over unnoticed
            self._driver.pausing.paused(index)
        return True

    def on_save(self, trial: Trial) -> None:
        index = self._backend.index(trial)
        if trial.checkpoint:
            self._driver.saved(index, PurePosixPath(trial.checkpoint.path).name)
            self._store()
            self._clean(index)

    def on_turn_end(self) -> None:
        """A time budget, a stopper and `fail_fast` end the run through no hook."""
        if self._tune and not self._driver.complete and self._tune.finished:
            self._backend.notice_failures(self._driver)
            timed_out = self._tune.seconds_left == 0
            self._driver.conclude(None if timed_out else "Tune stopped the whole experiment")
            self._store()
            for trial in self._backend.trials.values():
                if trial.status == Trial.TERMINATED:
                    self._tune.close_logs(trial)
        self._rank()

    def _rank(self) -> None:
        if self._ranked_at != (seen := len(self.state.events) + self._results):
            self._ranked_at = seen
            for trial in rank_as_dabo(self.state, self._backend.trials):
                if self._tune:
                    self._tune.changed(trial)
            if self._driver.complete:
                self._offer_checkpoints()

    def _offer_checkpoints(self) -> None:
        """Only at the end: until then, a trial's latest must stay the one that it resumes from."""
        front = self.state.front or list(filter(None, [self.state.winner]))
        for index, step in {best.trial: best.step for best in reversed(front)}.items():
            if self._tune and (trial := self._backend.trials.get(index)):
                self._clean(index)
                offer_checkpoint(self.state, index, trial, step)
                self._tune.changed(trial)

    def on_end(self) -> None:
        if not self._summarised:
            self._summarised = True
            self._offer_checkpoints()
            self._store()
            model = self._settings.model
            print(summarise(self.state, self.experiment, self.filesystem, model), flush=True)

    def _read(self, trial: Trial, row: reports.Row) -> Result:
        index = self._backend.index(trial)
        progress, value = reports.read_report(row, self._settings)
        if progress is None and value is not None and not self.state.spent:
            raise reports.missing_progress(row, self._settings)
        self._watchdog.hear(trial, progress)
        self._iterations[index] = row.get("training_iteration")
        return Result(
            None if progress is None else reports.step_at(progress, self._search, self._settings),
            value,
            self._backend.stopwatch.lap(index, row.get("time_this_iter_s")),
            (row.get("checkpoint_dir_name") or "") if row.get("should_checkpoint") else None,
            row.get("iterations_since_restore"),
            reports.scalars(row),
            *reports.usage(trial, row),
        )

    def _follow_record(self) -> None:
        """Take up what `set_budget` and `set_space` have written to the record meanwhile."""
        for event in self._journal.foreign_events():
            changes = event.changes if isinstance(event, Configured) else {}
            if "space_changes" in changes and self._tune and not self._driver.complete:
                go_on_in(self._search, changes["space"], changes["space_changes"])
            if (amount := changes.get("budget_amount")) and not self._driver.complete:
                self._search.configure(budget_amount=amount)
                reports.set_lengths(self._search, self._settings)

    def _follow_restarts(self, index: int, trial: Trial, row: reports.Row) -> None:
        """Move `stop=` out by the iterations that a trial lost when it started over."""
        key = "training_iteration"
        limit = trial.stopping_criterion.get(key)
        if self.state.settings.restarts and self._settings.time_attr == key and limit is not None:
            lag = row[key] - row.get("iterations_since_restore", row[key])
            limit, self._lags[index] = limit + lag - self._lags.get(index, 0), lag
            trial.stopping_criterion = {**trial.stopping_criterion, key: limit}

    def _store(self, ended: list[int] | None = None) -> None:
        """Write the new events out, and only then let go of the trials that they end."""
        if self.state.events is not self._events:  # they were all rewritten in finer steps
            self._events = self.state.events
            self._journal = Journal(self.filesystem, self.experiment, fresh=True)
            self._journal.write(self._events[: self._stored])
        events, self._stored = self.state.events[self._stored :], len(self.state.events)
        self._journal.write(events)
        if ended is None:
            ended = [event.trial for event in events if isinstance(event, Ended)]
        for index in ended:
            self._backend.ended(index)
            self._clean(index)
        for index in {event.trial for event in events if isinstance(event, Measured)}:
            self._clean(index)

    def _clean(self, index: int) -> None:
        if self._tune:
            for swept in self._cleaner.sweep(index):
                self._tune.changed(self._backend.trials[swept])
