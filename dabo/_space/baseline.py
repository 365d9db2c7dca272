"""The configuration that the user runs today."""

from collections.abc import Iterable, Mapping
from typing import Any

from dabo._space.encoding import flatten
from dabo._space.literals import to_json
from dabo.errors import DaboError

Config = dict[Any, Any]


def checked_baseline(baseline: Any) -> Config | None:
    if baseline is not None and not isinstance(baseline, Mapping):
        raise DaboError(f"baseline must be a dict of hyperparameters, got {baseline!r}")
    return None if baseline is None else dict(baseline)


def completed(baseline: Mapping[str, Any], sample: Mapping[str, Any], path: str = "") -> Config:
    """The baseline, with what it leaves out taken from a `sample` of the space."""
    config = dict(sample)
    for key, value in baseline.items():
        if key not in sample:
            known = ", ".join(f"{path}{name}" for name in sample)
            raise DaboError(f"baseline has '{path}{key}', but the space has only {known}")
        nested = isinstance(value, Mapping) and isinstance(sample[key], Mapping)
        config[key] = completed(value, sample[key], f"{path}{key}/") if nested else value
    return config


def closest(baseline: Config, samples: Iterable[Config]) -> Config:
    """The sample that has the baseline's conditional keys: it shares most keys, then values."""
    given = flatten(baseline)

    def shared(sample: Config) -> tuple[int, int]:
        flat = flatten(sample)
        return len(flat.keys() & given.keys()), len(flat.items() & given.items())

    return max(samples, key=shared)


def agrees(baseline: Any, config: Any) -> bool:
    """Whether `config` has every value that the baseline gives."""
    if isinstance(baseline, Mapping) and isinstance(config, Mapping):
        return all(key in config and agrees(part, config[key]) for key, part in baseline.items())
    return bool(to_json(baseline) == to_json(config))
