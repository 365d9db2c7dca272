"""Tune's search algorithm: the samples that it draws, and trials made from any configuration."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from functools import reduce
from itertools import chain
from operator import getitem
from typing import Any, NamedTuple
from unittest.mock import patch

from ray.tune.experiment import Trial
from ray.tune.search import ConcurrencyLimiter, Repeater
from ray.tune.search.repeater import TRIAL_INDEX
from ray.tune.search.variant_generator import (
    assign_value,
    format_vars,
    generate_variants,
    parse_spec_vars,
)
from ray.tune.utils import flatten_dict

from dabo._history.repeats import has_key, with_key, without_key
from dabo._ray.trials import has_placeholders, has_reported, is_function, pin_key, unresolved_config
from dabo._space.literals import token

_AWAITED = "dabo_awaited"


def searchers(algorithm: Any) -> Iterator[Any]:
    """A search algorithm, then each searcher that it wraps."""
    while algorithm is not None:
        yield algorithm
        algorithm = getattr(algorithm, "searcher", None)


def samples_asked_for(algorithm: Any) -> int:
    """How many of the run's first samples are points to evaluate or the first pass of a grid."""
    *_, searcher = searchers(algorithm)
    if iterators := getattr(searcher, "_iterators", None):
        samples = iterators[0]
        *_, grids = parse_spec_vars(samples.unresolved_spec)
        cells = math.prod(len(grid.categories) for _, grid in grids)
        others = max(0, samples.num_samples - samples.num_points_to_evaluate - bool(grids))
        return int(searcher.total_samples - others * cells)
    # Most searchers have already struck off the point that Tune's first trial took.
    points = getattr(searcher, "_points_to_evaluate", None) or 0
    return 1 + (points if isinstance(points, int) else len(points))


def set_num_samples(generator: Any, count: int) -> None:
    """Of a `BasicVariantGenerator` with no grid. As to Tune, -1 is endless."""
    total = sys.maxsize if count < 0 else count
    for iterator in generator._iterators:
        iterator.num_samples_left += total - iterator.num_samples
        iterator.num_samples = generator._total_samples = total


class Folds(NamedTuple):
    """A key over which Tune repeats each configuration."""

    key: str
    values: tuple[Any, ...]
    followers: int = 0
    """Of a `Repeater`: the suggestions that come straight after a configuration's first."""
    shown: bool = True
    """Whether the trainable gets the key."""

    def removed(self, config: dict[str, Any]) -> dict[str, Any]:
        return without_key(config, self.key)

    def is_further(self, trial: Trial) -> bool:
        config = unresolved_config(trial)
        return has_key(config, self.key) and with_key(config, self.key, self.values[0]) != config


def folds_of_repeater(algorithm: Any) -> Folds | None:
    for each in searchers(algorithm):
        if isinstance(each, Repeater) and each.repeat > 1:
            return Folds(TRIAL_INDEX, tuple(range(each.repeat)), each.repeat - 1, each._set_index)
    return None


def grids_of(algorithm: Any) -> tuple[dict[str, tuple[Any, ...]], bool]:
    """By key. And whether the other values stay the same across them: `constant_grid_search`."""
    if len(iterators := getattr(algorithm, "_iterators", [])) != 1:
        return {}, False
    _, domains, grids = parse_spec_vars(iterators[0].unresolved_spec["config"])
    named = [(path, grid) for path, grid in grids if all(isinstance(part, str) for part in path)]
    found = {"/".join(path): tuple(grid.categories) for path, grid in named}
    return found if len(domains + grids) > 1 else {}, iterators[0].constant_grid_search


class SampleSource:
    """Takes the search algorithm's place in Tune's loop, which gets no trials from it and goes on
    until `set_finished`. The searcher hears of each suggestion's end once, and of no other's."""

    def __init__(self, tune: Any) -> None:
        self._tune, self.algorithm = tune, tune.search_alg
        self._closed = False
        self.answers = 0
        """How many of its suggestions' ends the searcher has heard of in this process."""
        self.folds: Folds | None = None
        """Once set, a sample is a configuration without them, and stands for all its repeats."""
        tune._search_alg = self
        if tune.resumed:
            self.algorithm._finished = False  # more budget may want more samples

    def __getattr__(self, name: str) -> Any:
        return getattr(self.algorithm, name)

    @property
    def _awaited(self) -> dict[str, list[str] | None]:
        """Each with the suggestions that it stands for. It is on the controller, so that a snapshot
        holds it together with the searcher's state."""
        if _AWAITED not in vars(self._tune):
            live = (trial for trial in self._tune.get_trials() if not trial.is_finished())
            setattr(self._tune, _AWAITED, dict.fromkeys(trial.trial_id for trial in live))
        return getattr(self._tune, _AWAITED)

    def awaits(self, trial_id: str) -> bool:
        return trial_id in self._awaited

    def next_trial(self) -> None:
        return None

    def is_finished(self) -> bool:
        return self._closed

    def set_finished(self) -> None:
        self._closed = True

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if self.awaits(trial_id):
            self.algorithm.on_trial_result(trial_id, result)

    def on_trial_complete(self, trial_id: str, **outcome: Any) -> None:
        if self.awaits(trial_id):
            self.answers += 1
            for each in [trial_id, *(self._awaited.pop(trial_id) or [])]:
                self.algorithm.on_trial_complete(each, **outcome)

    def answer(self, trial: Trial) -> None:
        """Give the searcher a trial's latest result as its last."""
        result = flatten_dict(trial.last_result) if has_reported(trial) else None
        self.on_trial_complete(trial.trial_id, result=result)

    @property
    def max_concurrent(self) -> int | None:
        return min((each.max_concurrent for each in self._limiters()), default=None)

    def _limiters(self) -> list[Any]:
        return [
            each
            for each in searchers(self.algorithm)
            if (each is self.algorithm or isinstance(each, ConcurrencyLimiter))
            and getattr(each, "max_concurrent", None)
        ]

    def draw(self) -> Trial | None:
        """The next sample, as a trial that Tune's loop does not know."""
        while (trial := self._next()) and self.folds and self.folds.is_further(trial):
            self.algorithm.on_trial_complete(trial.trial_id)
        return trial and self._resolved(self.as_sample(trial))

    def as_sample(self, trial: Trial) -> Trial:
        """Have a trial that has just been drawn stand for its configuration."""
        followers = [
            self._next(past_batch=True) for _ in range(self.folds.followers if self.folds else 0)
        ]
        self._awaited[trial.trial_id] = [each.trial_id for each in followers if each]
        if self.folds:
            pin_key(trial, self.folds.removed)
        return trial

    def _next(self, past_batch: bool = False) -> Trial | None:
        with ExitStack() as stack:
            # A plain limit counts waiting trials too. A batch's size is the searcher's own affair.
            for limiter in self._limiters():
                if past_batch or not getattr(limiter, "batch", False):
                    stack.enter_context(patch.object(limiter, "max_concurrent", sys.maxsize))
            trial: Trial | None = self.algorithm.next_trial()
        return trial

    @property
    def spec(self) -> dict[str, Any] | None:
        """What trials are made from, unless the run has several kinds or a custom algorithm."""
        if len(iterators := getattr(self.algorithm, "_iterators", [])) == 1:
            spec = iterators[0].unresolved_spec
            return {**spec, "config": self.folds.removed(spec["config"])} if self.folds else spec
        return getattr(getattr(self.algorithm, "_experiment", None), "spec", None)

    def make(
        self, unresolved: dict[str, Any], trial_id: str, number: int, given: Any = None
    ) -> Trial:
        """As `draw`, for a configuration that has Tune's placeholders for objects and functions."""
        from ray.tune.experiment.config_parser import _create_trial_from_spec, _make_parser

        assert self.spec
        _, domains, grids = parse_spec_vars(self.spec["config"])
        values = dict(parse_spec_vars(unresolved)[0])
        varied = {path: values[path] for path, _ in domains + grids if path in values}
        _, spec = next(generate_variants({**self.spec, "config": unresolved}))
        trial = _create_trial_from_spec(
            {**spec, "storage": self._tune._storage},  # a restored experiment may have moved
            _make_parser(),
            trial_id=trial_id,
            experiment_tag=f"{number}_{format_vars(varied)}",
            evaluated_params={"/".join(map(str, path)): value for path, value in varied.items()},
        )
        return self._resolved(trial, given)

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The space's `sample_from` functions."""
        resolvers = chain.from_iterable((self._tune._placeholder_resolvers or {}).values())
        return [each._fn.func for each in resolvers if is_function(each.get_placeholder())]

    def resolve(
        self, unresolved: dict[str, Any], given: Any = None, *, calling: bool = True
    ) -> dict[str, Any]:
        """The configuration that a trial would get, with the values that are `given`.

        It calls the other `sample_from` functions if `calling`, which one with state will notice.
        """
        from ray.tune.impl.placeholder import resolve_placeholders

        if not has_placeholders(unresolved):
            return unresolved
        config = deepcopy(unresolved)
        pinned = self.pin(config, given)
        resolvers = {
            path: options
            for path, options in (self._tune._placeholder_resolvers or {}).items()
            if path not in pinned and (calling or not is_function(options[0].get_placeholder()))
        }
        resolve_placeholders(config, resolvers)
        return config

    def pin(self, config: dict[str, Any], given: Any) -> list[tuple[Any, ...]]:
        """Write in what is `given` where the space has an object or a function. Returns where."""
        values = self._at_placeholders(given)
        for path, value in values.items():
            assign_value(config, path, value)
        return list(values)

    def with_placeholders(self, given: dict[str, Any]) -> dict[str, Any]:
        """`given` as a sample would hold it. Tune fails on most other values where it expects a
        placeholder, so one that is not of the space gets any, and needs `pin` afterwards."""
        unresolved = deepcopy(given)
        for path, value in self._at_placeholders(given).items():
            resolvers = self._tune._placeholder_resolvers[path]
            objects = [each for each in resolvers if not is_function(each.get_placeholder())]
            same = [each for each in objects if token(each.resolve()) == token(value)]
            if same or not (objects and isinstance(value, str | None)):
                assign_value(unresolved, path, (same or resolvers)[0].get_placeholder())
        return unresolved

    def _at_placeholders(self, given: Any) -> dict[tuple[Any, ...], Any]:
        values = {}
        for path in self._tune._placeholder_resolvers or {}:
            with suppress(LookupError, TypeError):
                values[path] = reduce(getitem, path, given)
        return values

    def _resolved(self, trial: Trial, given: Any = None) -> Trial:
        trial.config = self.resolve(deepcopy(unresolved_config(trial)), given)
        trial.create_placement_group_factory()
        return trial
