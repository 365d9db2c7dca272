"""Tracked metrics that come in a report of their own, before or after the value's."""

from typing import Any

from dabo._history.events import Measured
from dabo._scheduling.search import Search

Scalars = dict[str, Any]


class LateMetrics:
    def __init__(self, search: Search) -> None:
        self._search, self._state = search, search.state
        self._early: dict[int, Scalars] = {}

    def hear(self, index: int, step: int | None, scalars: Scalars) -> None:
        """Credit a report with no value to the trial's latest value, or keep it for the next."""
        trial, names = self._state.trials[index], self._state.tracked
        if not (found := {name: scalars[name] for name in names & scalars.keys()}):
            return
        self._early[index] = self._early.get(index, {}) | found
        # A count of reports does not say which value they are of.
        unplaced = step is None or self._state.settings.time_attr == "training_iteration"
        if trial.fate or step == trial.step or (unplaced and not any(map(trial.has_own, found))):
            self.flush(index)

    def added_to(self, index: int, scalars: Scalars) -> Scalars:
        """The scalars of a report that has a value, with those that were kept for it."""
        return self._early.pop(index, {}) | scalars

    def flush(self, index: int) -> None:
        """Credit what is kept to the trial's latest value, if it has one."""
        if (step := self._state.trials[index].step) and index in self._early:
            self._search.configure(late_metrics=True)
            self._search.log(Measured(index, step, self._early.pop(index)))
