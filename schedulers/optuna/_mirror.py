"""An Optuna study as a search. The storage is the only state, and other processes may write it."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from optuna.trial import FrozenTrial, TrialState

from dabo._dalce.stopping import has_diverged
from dabo._history.events import Config, Fate, Measured, Remembered
from dabo._history.settings import length_rule
from dabo._history.state import State
from dabo._history.timeline import timeline_of
from dabo._history.warping import Bounds
from dabo._posterior.forecaster import Forecaster
from dabo._scheduling.search import Search
from dabo.errors import warn
from dabo.logs.optuna_reading import Reading, evidence_of, reading_of
from dabo.logs.optuna_trials import constraints_of, objective_name, reports_of
from dabo.policy import Policy
from dabo.schedulers.optuna._space import SeenSpace

_LATEST = 256
"""The trials from which the space is learned."""
_FATES: dict[TrialState, Fate] = {TrialState.PRUNED: "killed", TrialState.FAIL: "failed"}


@dataclass(frozen=True)
class MirrorOptions:
    """The arguments of the sampler and the pruner. None is left out."""

    max_t: int | str | Callable[[Config], int] | None = None
    seed: int | None = None
    grace_period: int | None = None
    log_scale: bool | None = None
    bounds: Bounds | None = None
    policy: str | Policy | None = None
    model: str | os.PathLike[str] | Forecaster | None = None

    def search(self, state: State, space: SeenSpace | None) -> Search:
        max_t, own = self.max_t, None
        if isinstance(max_t, str) or callable(max_t):
            own, max_t = length_rule(max_t), None
        is_new = not state.events
        search = Search(state, space, self.policy or "default", self.model, seed=0, length_of=own)
        if is_new:  # later they are the search's to change
            search.configure(max_t=max_t, grace_period=self.grace_period)
            search.configure(bounds=self.bounds, log_scale=self.log_scale)
            # The user ends the study. Till then, steps that one trial does not get go to another.
            search.configure(seconds_left=math.inf, score="last")
        state.settings.check()
        return search


class Mirror:
    """Every running trial has a job out, so that the search resumes none and proposes a new one."""

    def __init__(
        self, options: MirrorOptions, modes: Sequence[str], earlier: Sequence[Remembered]
    ) -> None:
        self._options, self._modes, self.earlier = options, modes, earlier
        self.space: SeenSpace | None = None
        self._completed: dict[int, tuple[list[float], float]] = {}
        self._begin(None, ())

    def _begin(self, reading: Reading | None, constraints: tuple[str, ...]) -> None:
        """Start the search afresh, since every trial must be read in a new way."""
        self._reading, self._state = reading, State()
        self._search = self._options.search(self._state, self.space)
        others = enumerate((1 if mode == "min" else -1 for mode in self._modes[1:]), 1)
        self._search.configure(
            mode=self._modes[0],
            objectives=tuple((objective_name(place), sign) for place, sign in others),
            constraints=constraints,
        )
        self._search.remember(self.earlier)
        self._search.has_late_reports = True
        self._indices: dict[int, int] = {}
        """The search's trial for each of Optuna's. Like the next three, it goes by their number."""
        self._examples: dict[int, FrozenTrial] = {}
        """The trials that have a value, and so have their parameters."""
        self._due: dict[int, int] = {}
        """The step of the next review."""
        self._ended: set[int] = set()
        self._diverged: set[int] = set()
        self._witness: tuple[int, datetime] | None = None

    def reflects(
        self, trials: list[FrozenTrial], options: MirrorOptions, modes: Sequence[str]
    ) -> bool:
        """False for another study of the same name, and once a sampler or pruner is swapped."""
        if self._witness is None or (options, modes) != (self._options, self._modes):
            return False
        position, started = self._witness
        return position < len(trials) and trials[position].datetime_start == started

    def read(self, trials: list[FrozenTrial]) -> None:
        """Take in what is new among all of a study's trials."""
        self._learn([trial for trial in trials if trial.number not in self._ended])
        for position in reversed(range(len(trials))):
            if started := trials[position].datetime_start:
                self._witness = position, started
                break
        changed = [trial for trial in trials if trial.number not in self._ended]
        valued = (t for t in changed if reports_of(t) or t.state == TrialState.COMPLETE)
        new = {trial.number: trial for trial in valued if trial.number not in self._examples}
        self._examples |= new
        if not all(self.space and self.space.explains(trial) for trial in new.values()):
            latest = sorted(self._examples, reverse=True)[:_LATEST]
            self.space = SeenSpace([self._examples[number] for number in latest])
            self._search = self._options.search(self._state, self.space)
        for trial in changed:
            if (index := self._index_of(trial)) is not None:
                self._follow(trial, index)
            if trial.state.is_finished():
                self._ended.add(trial.number)

    def _learn(self, changed: list[FrozenTrial]) -> None:
        """What reports mean, and which constraints there are."""
        known, reading = len(self._completed), self._reading
        self._completed |= {t.number: pair for t in changed if (pair := evidence_of(t))}
        if len(self._modes) > 1:  # these reports are of the objectives themselves
            reading = Reading()
        elif len(self._completed) > known:
            reading = reading_of([pair for _, pair in sorted(self._completed.items())])
        named = {f"{name} <= 0" for trial in changed for name in constraints_of(trial)}
        constraints = tuple(sorted(named.union(self._state.settings.constraints)))
        if (reading, constraints) != (self._reading, self._state.settings.constraints):
            self._begin(reading, constraints)

    def propose(self, number: int) -> Config:
        if self.space is None:
            return {}
        if number not in self._indices:
            # Processes that share a seed and a history must still propose different trials.
            self._search.configure(seed=((self._options.seed or 0) << 32) + number)
            if (index := self._search.ask()) is None:  # all of it has been tried
                index = self._search.add(self.space.sample(self._state.rng()))
            self._indices[number] = index
        return self._state.trials[self._indices[number]].config

    def reason_to_prune(self, number: int) -> str | None:
        if number not in self._examples:
            return None
        search, index = self._search, self._indices[number]
        trial, timeline = self._state.trials[index], timeline_of(self._state)
        due = self._due.get(number, timeline.grid[0])
        if number in self._diverged:
            return "it diverged"
        if trial.fate is None and trial.step >= due:
            search.give_back(index, failed=False)
            self._due[number] = search.review(index, False).stop or 0
        return None if trial.fate in (None, "finished") else trial.reason

    def _index_of(self, trial: FrozenTrial) -> int | None:
        """None while the trial may be asking for more parameters."""
        index, settled = self._indices.get(trial.number), trial.number in self._examples
        if index is not None:
            known = self._state.trials[index]
            if known.reports or not settled or known.config == trial.params:
                return index
            self._search.end(index, "killed", "the objective took other values than those proposed")
        elif not (settled or (trial.params and self.space and self.space.explains(trial))):
            return None
        self._indices[trial.number] = self._search.add(trial.params)
        return self._indices[trial.number]

    def _follow(self, trial: FrozenTrial, index: int) -> None:
        search, known, settings = self._search, self._state.trials[index], self._state.settings
        reports, length = reports_of(trial), known.length or settings.max_t
        if 0 in reports:
            search.configure(offset=1)
        steps = [step + self._state.settings.offset for step in reports]
        limits, complete = constraints_of(trial), trial.state == TrialState.COMPLETE
        if self._reading:
            values = self._reading([own[0] for own in reports.values()])
            low, high = settings.bounds or (None, None)
            values = values if self._reading.slope == 1 else values.clip(low or -math.inf, high)
            for step, value, own in zip(steps, values.tolist(), reports.values(), strict=True):
                if known.step < step < (length or math.inf) and not (
                    complete and step == steps[-1]
                ):
                    search.tell(index, step, value, None, result=limits | _others(own))
        elif has_diverged([own[0] for own in reports.values()] or [0]):
            self._diverged.add(trial.number)
        if length and steps and steps[-1] > length + self._state.stride:
            warn("a trial reports beyond max_t, where none is pruned: set max_t to its last step")
        if complete:
            # To Optuna, a constraint that was never set is met.
            result = dict.fromkeys(self._state.tracked, 0.0) | limits | _others(trial.values)
            end = steps[-1] if steps else length or int(self._state.steps.max()) or 1
            # It takes the place of the last report, or follows it if that has been told.
            told = known.reports and known.reports[-1][:2] == (end, trial.values[0])
            if told:
                search.log(Measured(index, end, result))
            else:
                search.tell(index, max(end, known.step + 1), trial.values[0], None, result=result)
            search.finish(index)
        elif trial.state in _FATES:
            if not reports or trial.number in self._diverged:  # so that proposals avoid it
                search.tell(index, 1, math.nan, None, charged=0)
            search.end(index, _FATES[trial.state], "Optuna has ended it")
        elif known.status in ("new", "paused"):
            search.claim(index)


def _others(values: Sequence[float]) -> dict[str, float]:
    return {objective_name(place): value for place, value in enumerate(values) if place}
