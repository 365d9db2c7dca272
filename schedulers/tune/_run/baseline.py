"""The baseline as one of Tune's trials."""

from contextlib import suppress

from numpy.random import Generator
from ray.tune.experiment import Trial

from dabo._history.events import Config
from dabo._ray.samples import SampleSource
from dabo._ray.trials import unresolved_config
from dabo._space.baseline import closest, completed
from dabo._space.space import Space
from dabo.errors import DaboError, warn

_SAMPLES = 100
"""Enough to meet the branches of a conditional space."""


def space_samples(source: SampleSource, first: Trial, rng: Generator) -> list[Config]:
    """With placeholders. Tune's `first` is all that is known of a space that a searcher holds."""
    assert source.spec
    sample, spec = unresolved_config(first), source.spec["config"]
    if sample.keys() <= spec.keys():
        with suppress(DaboError):  # a space that only Tune can read
            space = Space(spec)
            return [space.sample(rng) for _ in range(_SAMPLES)]
    return [sample]


def baseline_trial(
    baseline: Config, source: SampleSource, first: Trial, number: int, rng: Generator
) -> Trial:
    assert source.spec
    given = source.with_placeholders(baseline)
    sample = closest(given, space_samples(source, first, rng))
    if sample.keys() - source.spec["config"].keys() and (unknown := given.keys() - sample.keys()):
        # The searcher's own space may have them under a condition.
        warn(f"baseline has {sorted(unknown)}, which the searcher's first sample lacks")
        sample = sample | dict.fromkeys(unknown)
    unresolved = completed(given, sample)
    return source.make(unresolved, Trial.generate_id(), number, baseline)
