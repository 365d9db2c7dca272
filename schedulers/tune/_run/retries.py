"""Which of the trials that were ended from outside are tried again."""

from collections import defaultdict

TRIES_AT_ONE_STEP = 4
"""By default. A process that dies so often with no new report is taken to die by itself."""


class Retries:
    def __init__(self, max_failures: int | None) -> None:
        """`max_failures` counts over a trial's whole life, and -1 is no limit."""
        self._limit = max_failures
        self._ended_at: defaultdict[int, list[int]] = defaultdict(list)
        """The step that each trial had reached, each time that it was ended."""
        self._blameless: set[int] = set()

    def grants(self, trial: int, step: int, *, from_outside: bool) -> bool:
        self._blameless.discard(trial)
        if not from_outside:
            return False
        (steps := self._ended_at[trial]).append(step)
        if steps.count(step) == 1:
            self._blameless.add(trial)
        if self._limit is None:
            return steps.count(step) < TRIES_AT_ONE_STEP
        return self._limit < 0 or len(steps) <= self._limit

    def is_blameless(self, trial: int) -> bool:
        """Whether its last failure says nothing of its configuration."""
        return trial in self._blameless
