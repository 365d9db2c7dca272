"""Tune's trials as the driver's back end: drawing, starting and retiring them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ray.tune import PlacementGroupFactory, Trainable
from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator
from ray.tune.trainable import FunctionTrainable
from ray.tune.utils import flatten_dict

from dabo._history.events import Added, Bound, Started
from dabo._history.repeats import with_key
from dabo._ray.controller import Controller
from dabo._ray.samples import samples_asked_for
from dabo._ray.trials import has_reported, pin_key, reinstate, unresolved_config
from dabo._scheduling.driver import LARGEST_POOL, Driver, Timing
from dabo._scheduling.pausing import Saving
from dabo._scheduling.search import Search
from dabo._space import literals
from dabo._space.baseline import agrees
from dabo.errors import warn
from dabo.schedulers.tune._run.baseline import baseline_trial
from dabo.schedulers.tune._run.retries import Retries
from dabo.schedulers.tune._run.slots import Slots
from dabo.schedulers.tune._run.stopwatch import Stopwatch
from dabo.schedulers.tune.settings import Settings

_ENDLESS = 2**62


class TuneBackend:
    """With Tune's public interface alone: it starts trials in its own order, and none is paused."""

    waiting = False

    def __init__(self, controller: Any, algorithm: Any, search: Search, start_all: bool) -> None:
        self.trials: dict[int, Trial] = {}
        """Those that Tune knows, by their index in the search."""
        total = algorithm.total_samples
        self.samples: int | None = total if total < _ENDLESS else None
        self.adaptive = not isinstance(algorithm, BasicVariantGenerator)
        self._trainable = controller.get_trials()[0].get_trainable_cls()
        self.saving: Saving = "never"
        if issubclass(self._trainable, FunctionTrainable):
            self.saving = "with reports"
        elif self._overrides("save_checkpoint") and self._overrides("load_checkpoint"):
            self.saving = "on request"
        self.stopwatch, self.retries = Stopwatch(), Retries(0)
        self._controller, self._algorithm, self._search = controller, algorithm, search
        self.indices = {t.id: i for i, t in enumerate(search.state.trials) if not t.earlier}
        self._promised = _ENDLESS if start_all else samples_asked_for(algorithm)

    def _overrides(self, method: str) -> bool:
        return getattr(self._trainable, method) is not getattr(Trainable, method)

    def index(self, trial: Trial) -> int:
        """The trial's index; one not seen before joins the search."""
        if trial.trial_id not in self.indices:
            self.bind(self._add(trial), trial)
        return self.indices[trial.trial_id]

    def _add(self, trial: Trial) -> int:
        details: dict[str, Any] = {"id": trial.trial_id, "name": str(trial)}
        unresolved = unresolved_config(trial)
        if (stored := literals.to_json(unresolved)) != literals.to_json(trial.config):
            # A space holds placeholders too, and so must the trials that proposals start from.
            proposing = self._search.candidates.space
            details |= {"sample": unresolved} if proposing else {"unresolved": stored}
        index = self._search.add(trial.config, required=self._owes_samples, **details)
        self.indices[trial.trial_id] = index
        return index

    @property
    def _owes_samples(self) -> bool:
        """Whether the next sample is one of those that must get a report."""
        return self._search.state.configurations - self._has_extra_trial < self._promised

    @property
    def _has_extra_trial(self) -> bool:
        """Whether there is a baseline that is none of the samples."""
        return self._search.state.settings.baseline_added

    def bind(self, index: int, trial: Trial) -> None:
        self.trials[index], self.indices[trial.trial_id] = trial, index
        known = self._search.state.trials[index]
        trial.init_local_path()
        if not known.folder:
            names = trial.trial_id, str(trial), trial.relative_logdir
            self._search.log(Bound(index, dict(trial.config), *names))
        if not known.reports and not has_reported(trial):
            # Tune's results warn of every trial that has no log.
            Path(str(trial.local_path), "result.json").touch()

    def complete_result(self, index: int) -> None:
        """A trial's last report may hold only a checkpoint, but its result needs the metric."""
        state, trial = self._search.state, self.trials[index]
        metric, reports = state.settings.metric, state.trials[index].reports
        if reports and has_reported(trial) and flatten_dict(trial.last_result).get(metric) is None:
            trial.last_result[metric] = reports[-1].value

    @property
    def exhausted(self) -> bool:
        return bool(self._algorithm.is_finished())

    def timing(self) -> Timing:
        return Timing(None, self.stopwatch.switch_seconds, self.stopwatch.report_seconds)

    def has_room(self, running: Sequence[int]) -> bool:
        return False

    def draw(self) -> bool:
        return False

    def create(self, trial: int) -> None:
        """A proposal becomes one of Tune's trials as it starts."""

    def can_make(self, index: int) -> bool:
        return False

    def notice_failures(self, driver: Driver) -> None:
        for trial in self._controller.get_live_trials():
            self.index(trial)
            if trial.status == Trial.ERROR:
                self.fail(driver, trial)

    def fail(self, driver: Driver, trial: Trial) -> None:
        index = self.index(trial)
        blameless = self.retries.is_blameless(index)
        cause = "was ended from outside" if blameless else "raised an error or lost its worker"
        reason = f"it {cause}: see error.txt in {trial.relative_logdir}"
        driver.end(index, "failed", reason, final=False, from_outside=blameless)

    def turn(self, driver: Driver) -> None:
        known = self._search.state.trials
        live = [trial.status for index, trial in self.trials.items() if not known[index].fate]
        if driver.budget_spent:
            self._algorithm.set_finished()
        if self.exhausted and (Trial.RUNNING not in live if driver.budget_spent else not live):
            driver.conclude()

    def ended(self, index: int) -> None:
        if index in self.trials and self.trials[index].status == Trial.PENDING:
            self._controller.stop_trial(self.trials[index])

    def retire(self) -> None:
        """`ended` has done so."""


class ControllingBackend(TuneBackend):
    """With Tune's loop taken over: a sample becomes a trial, and runs, when the driver says."""

    def __init__(
        self, controller: Any, search: Search, settings: Settings, tune: Controller
    ) -> None:
        super().__init__(controller, tune.samples.algorithm, search, settings.start_all)
        self._tune, self._source, self._baseline = tune, tune.samples, settings.baseline
        if folds := self._source.folds:  # Tune counts each repeat as a sample
            self.samples = self.samples and math.ceil(self.samples / len(folds.values))
            self._promised = math.ceil(
                self._promised / (1 if folds.followers else len(folds.values))
            )
        self._slots = Slots(self._source.max_concurrent, may_grow=not tune.owns_cluster)
        self.retries = Retries(settings.max_failures)
        self._drawn: dict[int, Trial] = {}
        """Samples that have not started. Those of an earlier process are made anew as they do."""
        self._unresolved = {
            event.trial: literals.from_json(event.unresolved)
            for event in search.state.events
            if isinstance(event, Added) and event.unresolved is not None
        }
        self._shapes: dict[int, PlacementGroupFactory] = {}
        """The resources that live trials and samples ask for."""
        self._placed: set[int] = set()
        """The running trials, and those that have yet to leave their worker."""
        self._ended: set[int] = set()
        self._seen, self._answers_seen = (-1, -1), -1
        self._has_freed_a_worker = False
        if tune.reuses_actors and not self._overrides("reset_config"):
            tune.stop_reusing_actors()
            warn("reuse_actors needs the trainable to have reset_config, so it is now off")

    def begin(self, trials: list[Trial]) -> None:
        """Take back the sample that Tune has drawn, and add all others that are sure to start."""
        search, space = self._search, self._search.candidates.space
        cells = space.grid(search.state.rng()) if space and self.adaptive else []
        for trial in trials:
            self._tune.withdraw(trial)
            self._source.as_sample(trial)
            if not cells:
                self._hold(trial)
        if len(cells) > (self.samples or _ENDLESS):
            warn(f"num_samples covers only {self.samples} of the grid's {len(cells)} cells")
        for cell in cells[: self.samples]:
            search.add(cell, required=True)
        # The baseline may be one of these, and is then not run twice.
        most = _ENDLESS if space else LARGEST_POOL * (self._baseline is not None)
        while not self.adaptive and self._owes_samples and len(self.indices) < most and self.draw():
            pass
        if self._baseline is not None and self._source.spec:
            self._add_baseline(self._baseline, trials[0])

    def _add_baseline(self, baseline: dict[str, Any], first: Trial) -> None:
        search, state = self._search, self._search.state
        for index, known in enumerate(state.trials):
            if agrees(baseline, self._source.resolve(known.config)):
                search.configure(baseline=index)
                return
        trial = baseline_trial(baseline, self._source, first, len(state.trials), state.rng())
        search.configure(baseline_added=True)
        self._hold(trial)
        search.configure(baseline=self.indices[trial.trial_id])
        if self.samples == 1 and not state.trials[-2].required:
            search.end(len(state.trials) - 2, "killed", "the baseline took its place")

    @property
    def exhausted(self) -> bool:
        """The baseline counts as one of `num_samples`, but displaces no sample that must start."""
        full = self._has_extra_trial and self._search.state.configurations >= (
            self.samples or _ENDLESS
        )
        return super().exhausted or (full and not self._owes_samples)

    def timing(self) -> Timing:
        return super().timing()._replace(seconds_left=self._tune.seconds_left)

    def has_room(self, running: Sequence[int]) -> bool:
        busy = [self.trials[index].placement_group_factory for index in running]
        return self._slots.has_room(busy, set(self._shapes.values()))

    def draw(self) -> bool:
        if self.waiting and not self._search.state.having("new").any():
            self._answer_for_idle_trials()
        if self.exhausted or (self.waiting and not self._may_ask_again):
            self.waiting &= not self.exhausted
            return False
        # A restored generator may be behind the record, and draw a known sample again.
        while (trial := self._source.draw()) and trial.trial_id in self.indices:
            pass
        self.waiting = trial is None and not self.exhausted
        self._answers_seen = self._source.answers
        if trial:
            self._hold(trial)
        return trial is not None

    @property
    def _may_ask_again(self) -> bool:
        """Each refusal can cost a model's fit, and BayesOpt gives up after five in a row."""
        return self._source.answers != self._answers_seen or not self._placed

    def _answer_for_idle_trials(self) -> None:
        """A searcher that waits for its trials to end would wait for a paused one for ever."""
        for index, trial in self.trials.items():
            known = self._search.state.trials[index]
            if known.reports and known.status != "running":
                self.complete_result(index)
                self._source.answer(trial)

    def _hold(self, trial: Trial) -> None:
        index = self._add(trial)
        self._unresolved[index] = unresolved_config(trial)  # its repeats are made from that
        self._shapes[index] = trial.placement_group_factory
        if not self._source.folds:  # its name would show the fold that it was drawn with
            self._drawn[index] = trial

    def bind(self, index: int, trial: Trial) -> None:
        super().bind(index, trial)
        self._shapes[index] = trial.placement_group_factory

    def can_make(self, index: int) -> bool:
        return bool(self._source.spec) and not literals.objects_in(self._sample(index))

    def _sample(self, index: int) -> dict[str, Any]:
        known = self._search.state.trials[index]
        return self._unresolved.get(index if known.first is None else known.first, known.sample)

    def _with_repeat(self, index: int, trial: Trial) -> Trial:
        state = self._search.state
        if state.settings.repeat and (self._source.folds is None or self._source.folds.shown):
            key, values = state.settings.repeat
            value = values[state.trials[index].repeat]
            pin_key(trial, lambda config: with_key(config, key, value))
        return trial

    def make(self, index: int) -> Trial:
        """A trial for a proposal, or for one that only the record knows."""
        known = self._search.state.trials[index]
        trial_id = Trial.generate_id() if known.id == str(index) else known.id
        trial = self._source.make(self._sample(index), trial_id, index)
        self.reinstate(index, self._with_repeat(index, trial))
        if known.folder:
            trial.relative_logdir = trial.storage.trial_dir_name = known.folder
        return trial

    def reinstate(self, index: int, trial: Trial) -> None:
        """Give a trial whose placeholders Tune has filled anew the configuration that it had."""
        state = self._search.state
        reinstate(trial.config, state.trials[index].config, unresolved_config(trial))
        if state.settings.baseline in {index, state.trials[index].first} - {None}:
            self._source.pin(trial.config, self._baseline)
        trial.create_placement_group_factory()

    def notice_failures(self, driver: Driver) -> None:
        """No hook tells of every failure: a refused actor reuse, for one, has none."""
        for index in sorted(self._placed):
            trial = self.trials[index]
            if trial.status == Trial.ERROR and not self._tune.spare(trial):
                self.fail(driver, trial)
            if index not in driver.running:
                self._has_freed_a_worker = True
                if idle := self._tune.is_idle(trial):
                    self._tune.park(trial)
                if idle or trial.is_finished():
                    self._placed.remove(index)

    def turn(self, driver: Driver) -> None:
        # Whatever else could change a choice ends in a decision, or frees a slot.
        decisions = self._search.state.decisions
        changed = self._slots.refresh() or (self.waiting and self._may_ask_again)
        if changed or (len(decisions), len(driver.running)) != self._seen:
            while (index := driver.next_trial()) is not None:
                if index not in self.trials:
                    drawn = self._drawn.pop(index, None)
                    trial = self._with_repeat(index, drawn) if drawn else self.make(index)
                    self._tune.admit(trial)
                    self.bind(index, trial)
                self._placed.add(index)
            self._seen = len(decisions), len(driver.running)
        for index in driver.running:
            if self._tune.is_idle(self.trials[index]):  # newly chosen, done saving, or to retry
                self._search.log(Started(index))
                typical = self._has_freed_a_worker or not self._tune.reuses_actors
                self.stopwatch.start(index, typical=typical)
                self._tune.start(self.trials[index])
            elif self._tune.is_queueing(self.trials[index]):
                self.stopwatch.queueing(index)
        self._tune.find_workers(self.trials[i] for i in self._placed.difference(driver.running))

    def ended(self, index: int) -> None:
        self._shapes.pop(index, None)
        if index in self.trials:
            self._ended.add(index)
        else:
            self._drawn.pop(index, None)
            self._source.on_trial_complete(self._search.state.trials[index].id)

    def retire(self) -> None:
        """End the trials that have left their workers. Call it once the record is stored."""
        if self._search.state.settings.complete:
            self._source.set_finished()
        for index in list(self._ended):
            if self._tune.is_idle(trial := self.trials[index]):
                self.complete_result(index)
                self._tune.retire(trial)
            if trial.is_finished():
                self._ended.remove(index)
