"""The space of a define-by-run objective, as far as its trials have shown it."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from dabo._history.events import Config
from dabo._space import domains
from dabo._space.space import Space, from_optuna

_ABSENT = -1e300
"""The position of a parameter that a trial lacks: below all others, but finite."""


class SeenSpace(Space):
    """Its samples hold only the parameters that the objective should ask for, given the others.

    Without that, a proposal would resemble no trial. `trials` has the latest first.
    """

    def __init__(self, trials: Sequence[FrozenTrial]) -> None:
        self.distributions: dict[str, BaseDistribution] = {}
        """Each parameter's latest. As in a trial, one comes after those that it depends on."""
        for trial in trials:
            for name, distribution in trial.distributions.items():
                self.distributions.setdefault(name, distribution)
        super().__init__(self.distributions)
        self.size = None  # a branch may be yet unseen
        self._parameters: list[Parameter] = []
        for name in self.distributions:
            self._parameters.append(Parameter(name, trials, self._parameters))

    def explains(self, trial: FrozenTrial) -> bool:
        """Whether the trial has just the parameters and ranges that its own values call for."""
        expected = ((each.name, each.given(trial.params)[0]) for each in self._parameters)
        return trial.distributions == {name: one for name, one in expected if one is not None}

    def _draw(
        self, tree: Any, rng: np.random.Generator, old: Any = domains.MISSING, strength: float = 0.0
    ) -> Config:
        config: Config = {}
        for parameter in self._parameters:
            if (domain := parameter.given(config)[1]) is not None:
                previous = domains.entries(old).get(parameter.name, domains.MISSING)
                config[parameter.name] = domains.draw(domain, rng, previous, strength)
        return config


class Parameter:
    """Its distribution, or its absence, is that of the latest trial that is nearest in `_parent`.

    The parent is the earlier parameter along which it changes least often. If it changes still less
    often in time, the user has edited the objective, and there is no parent.
    """

    def __init__(
        self, name: str, trials: Sequence[FrozenTrial], earlier: Sequence["Parameter"]
    ) -> None:
        seen = [trial.distributions.get(name) for trial in trials]
        self.name, self._latest = name, next(one for one in seen if one is not None)
        self._positions = np.array([self._position(trial.params) for trial in trials])
        self._parent, self._borders, examples = None, [], [0]
        if earlier and seen.count(seen[0]) < len(seen):
            kinds = np.unique([repr(one) for one in seen], return_inverse=True)[1]

            def changes(along: Parameter) -> tuple[int, int]:
                order = np.argsort(along._positions, kind="stable")
                return int(np.count_nonzero(np.diff(kinds[order]))), len(set(along._positions))

            parent = min(earlier, key=changes)
            if changes(parent) < (np.count_nonzero(np.diff(kinds)), len(trials)):
                positions, first = np.unique(parent._positions, return_index=True)
                self._parent, examples = parent, first.tolist()
                self._borders = (positions[:-1] / 2 + positions[1:] / 2).tolist()
        self._cases = [(seen[i], seen[i] and from_optuna(seen[i], name)) for i in examples]

    def given(self, config: Config) -> tuple[BaseDistribution | None, Any]:
        """Its distribution and the same as a domain, or None twice, beside the earlier values."""
        position = self._parent._position(config) if self._parent else 0
        return self._cases[bisect(self._borders, position)]

    def _position(self, config: Config) -> float:
        try:
            return self._latest.to_internal_repr(config[self.name])
        except (KeyError, ValueError):
            return _ABSENT
