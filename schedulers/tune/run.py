"""One experiment under DABO: takes in each report and gives Tune its verdict."""

from pathlib import PurePosixPath
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler

from dabo.record import DamagedRecordError, Record
from dabo.schedulers.tune import history, ray_internals, recovery
from dabo.schedulers.tune.cleanup import Cleaner
from dabo.schedulers.tune.clock import Result, missing_progress, read_report, scalars
from dabo.schedulers.tune.dispatcher import (
    BUDGET_SPENT,
    Dispatcher,
    FirstComeDispatcher,
    failure_reason,
)
from dabo.schedulers.tune.journal import Journal
from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.pausing import PauseGuard, overrides
from dabo.schedulers.tune.pool import Pool, own_searcher
from dabo.schedulers.tune.ray_internals import Controller
from dabo.schedulers.tune.settings import Settings, warn
from dabo.schedulers.tune.slots import Slots
from dabo.schedulers.tune.stopwatch import Stopwatch
from dabo.schedulers.tune.summary import summarise

CONTINUE, PAUSE, STOP = TrialScheduler.CONTINUE, TrialScheduler.PAUSE, TrialScheduler.STOP


class Run:
    """`tune` is None where Ray's internals are not as expected; the run is then stop-only."""

    def __init__(self, settings: Settings, controller: Any, tune: Controller | None) -> None:
        trials = list(controller.get_trials())
        self._settings, self._tune = settings, tune
        self.filesystem = trials[0].storage.storage_filesystem
        self.experiment = trials[0].storage.experiment_fs_path
        self._open_books(controller, trials)
        trainable = trials[0].get_trainable_cls()
        self._guard = PauseGuard(settings, self.ledger, trainable, allowed=tune is not None)
        self._stopwatch = Stopwatch()
        self._steps: dict[int, int] = {}
        """Where each trial is now, which after a rollback is short of where it has been."""
        self._iterations: dict[int, int | None] = {}
        self._summarised = False
        deleting = settings.delete_checkpoints and tune is not None
        self._cleaner = Cleaner(self.ledger, self._pool) if deleting else None
        self._dispatcher: Dispatcher | FirstComeDispatcher
        if tune is None:
            self._dispatcher = FirstComeDispatcher(controller, self.ledger, self._pool)
        else:
            slots = Slots(tune.max_concurrent, may_grow=not tune.owns_cluster)
            self._dispatcher = Dispatcher(tune, self.ledger, self._pool, slots, self._stopwatch)
            if tune.reuses_actors and not overrides(trainable, "reset_config"):
                tune.stop_reusing_actors()
                warn("reuse_actors needs the trainable to have reset_config, so it is now off")
        self._take_over(trials)

    def _open_books(self, controller: Any, trials: list[Trial]) -> None:
        restored, recovered = ray_internals.is_restored(controller), None
        if restored:
            try:
                recovered = recovery.recover(
                    self.filesystem, self.experiment, trials, self._settings
                )
            except DamagedRecordError as error:
                warn(f"{error}; the record is rebuilt from the trials' logs")
        searcher = own_searcher(controller) if self._tune else None
        study = self._settings.new_study(searcher.space if searcher else None)
        journal = Journal(self.filesystem, self.experiment, fresh=recovered is None)
        record = recovered.record if recovered else Record()
        self.ledger = Ledger(self._settings, study, journal, record)
        self._pool = Pool(controller, self.ledger, searcher)
        study.spend_seconds = self._pool.samples is None
        self.ledger.note(samples=self._pool.samples)
        if recovered:
            recovery.resume(recovered, self.ledger, self._pool, self._tune)
        else:
            if self._settings.warm_start:
                history.warm_start(self.ledger, self._settings.warm_start)
            if restored:
                history.rebuild(self.ledger, self._pool, trials)

    def _take_over(self, trials: list[Trial]) -> None:
        ledger = self.ledger
        for trial in trials:
            index = self._pool.index(trial)
            if trial.status == Trial.ERROR:
                ledger.end(index, "failed", failure_reason(trial), final=False)
            elif trial.status == Trial.TERMINATED:
                ledger.end(index, "killed", "it had been stopped before the restore", final=True)
            elif self._tune:
                self._tune.park(trial)
        ledger.newly_ended[:] = [i for i in self._pool.trials if ledger.record.trials[i].fate]
        if ledger.record.settings["complete"]:
            self._dispatcher.conclude("the run had ended")
        self._close_accounts()
        self._dispatcher.retire()

    def turn(self) -> None:
        """Once per turn of Tune's loop, and whenever a slot comes free."""
        self._read_the_time()
        self._dispatcher.notice_failures()
        self._close_accounts()
        self._dispatcher.turn()
        self._close_accounts()
        self._dispatcher.retire()
        if self._tune is None and self.ledger.record.settings["complete"]:
            self.on_end()

    def _read_the_time(self) -> None:
        self.ledger.study.switch_seconds = self._stopwatch.switch_seconds
        self.ledger.study.report_seconds = self._stopwatch.report_seconds
        self.ledger.study.seconds_left = self._tune.seconds_left if self._tune else None

    def _close_accounts(self) -> None:
        ledger = self.ledger
        ledger.flush()
        while ledger.newly_ended:
            index = ledger.newly_ended.pop()
            if index in self._pool.trials:
                self._pool.ended(index)
                self._dispatcher.ended(index)
                self._clean(index)
                if ledger.record.trials[index].fate == "finished":
                    self._guard.warn_if_stop_only()

    def on_result(self, trial: Trial, result: Result) -> str:
        index = self._pool.index(trial)
        self._read_the_time()
        self._take_in(index, trial, result)
        verdict = self._verdict(index, result)
        if verdict == PAUSE:
            self._guard.paused(index)
            self._dispatcher.release(index)
        self._close_accounts()
        return verdict

    def _take_in(self, index: int, trial: Trial, result: Result) -> None:
        ledger = self.ledger
        progress, value = read_report(result, self._settings)
        seconds = self._stopwatch.lap(index, result.get("time_this_iter_s"))
        self._guard.observe(index, value, result)
        self._iterations[index] = result.get("training_iteration")
        if progress is None:
            if value is not None and ledger.best is None:
                raise missing_progress(result, self._settings)
            return
        progress = self._guard.true_progress(index, trial, progress, result)
        step = self._steps[index] = ledger.step_at(progress)
        if value is not None:
            ledger.report(index, step, value, seconds, scalars(result))
        if result.get("should_checkpoint") and result.get("checkpoint_dir_name"):
            ledger.checkpoint(index, step, result["checkpoint_dir_name"])
        if self._settings.max_t and progress >= self._settings.max_t:
            ledger.finish(index)

    def _verdict(self, index: int, result: Result) -> str:
        ledger, guard = self.ledger, self._guard
        known = ledger.record.trials[index]
        if known.fate:
            return STOP
        if ledger.budget_spent:
            ledger.shelve(index, BUDGET_SPENT, final=not guard.can_save(result))
            return STOP if known.final else PAUSE
        if ledger.has_job(index) or not known.reports:
            return CONTINUE
        affordable = ledger.can_afford_more
        if affordable and guard.should_wait(index, result):
            ledger.claim(index)
            return CONTINUE
        # With the rest of the budget handed out, the choice is only between a pause and a kill.
        can_pause = guard.can_pause(index, result) or (guard.can_save(result) and not affordable)
        self._dispatcher.news()
        action = ledger.review(index, can_pause=can_pause).action
        return {"continue": CONTINUE, "pause": PAUSE}.get(action, STOP)

    def on_complete(self, trial: Trial, result: Result) -> None:
        index = self._pool.index(trial)
        if self.ledger.record.trials[index].fate is None:
            # A report that meets `stop=` comes only here; a function's last comes here again.
            if result.get("training_iteration") != self._iterations.get(index):
                self._take_in(index, trial, result)
            self.ledger.finish(index)
        if self._tune:
            self._tune.note_ended(trial)
        self.turn()

    def on_start(self, trial: Trial) -> None:
        if self._tune:
            self._tune.note_started(trial)

    def on_save(self, trial: Trial) -> None:
        index = self._pool.index(trial)
        if trial.checkpoint and index in self._steps:
            name = PurePosixPath(trial.checkpoint.path).name
            self.ledger.checkpoint(index, self._steps[index], name)
            self.ledger.flush()
            self._clean(index)

    def _clean(self, index: int) -> None:
        if self._cleaner and self._tune:
            for swept in self._cleaner.sweep(index):
                self._tune.changed(self._pool.trials[swept])

    def on_turn_end(self) -> None:
        dispatcher, complete = self._dispatcher, self.ledger.record.settings["complete"]
        if isinstance(dispatcher, Dispatcher) and not complete and dispatcher.tune_is_finished:
            dispatcher.stopped_by_tune()
            self._close_accounts()

    def on_end(self) -> None:
        if not self._summarised:
            self._summarised = True
            self.ledger.flush()
            if self.ledger.record.settings["complete"]:
                self._guard.warn_if_stop_only()
            print(summarise(self.ledger.record, self.experiment), flush=True)
