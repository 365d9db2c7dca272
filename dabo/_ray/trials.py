"""What Tune keeps about a trial and does not show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import PurePosixPath
from typing import Any

from ray.tune import Checkpoint
from ray.tune.experiment import Trial

from dabo._space.literals import objects_in


def has_reported(trial: Trial) -> bool:
    # `has_reported_at_least_once` turns true as soon as anyone reads `last_result`.
    return "training_iteration" in trial.run_metadata.last_result


def unresolved_config(trial: Trial) -> dict[str, Any]:
    """The configuration as a searcher sees it, with placeholders for values that are objects."""
    return getattr(trial, "_Trial__unresolved_config", trial.config)


def is_function(unresolved: Any) -> bool:
    """Whether a value of `unresolved_config` stands for a `sample_from`."""
    from ray.tune.impl.placeholder import _FunctionResolver

    tag = _FunctionResolver.TOKEN
    return isinstance(unresolved, list | tuple) and list(unresolved[:1]) == [tag]


def has_placeholders(config: Any) -> bool:
    from ray.tune.impl.placeholder import _RefResolver

    if not isinstance(config, dict | list | tuple):
        return False
    parts = list(config.values() if isinstance(config, dict) else config)
    is_object = bool(parts) and isinstance(parts[0], str) and parts[0] == _RefResolver.TOKEN
    return is_object or is_function(config) or any(map(has_placeholders, parts))


def placeholders_in(stored: Any) -> int:
    """How many objects and functions a space stands for, given as JSON."""
    from ray.tune.impl.placeholder import _FunctionResolver, _RefResolver

    return sum(repr(stored).count(kind.TOKEN) for kind in (_FunctionResolver, _RefResolver))


def reinstate(config: Any, recorded: Any, unresolved: dict[str, Any]) -> None:
    """Put back what the `sample_from` functions gave at first: Tune calls them anew."""
    for key in unresolved.keys() & recorded.keys():
        if isinstance(unresolved[key], dict) and isinstance(recorded[key], dict):
            reinstate(config[key], recorded[key], unresolved[key])
        elif is_function(unresolved[key]) and not is_function(recorded[key]):
            config[key] = config[key] if objects_in(recorded[key]) else recorded[key]


def register_checkpoint(trial: Trial, name: str, result: dict[str, Any]) -> None:
    """Tell a restored trial of a checkpoint that it saved after Tune's last snapshot."""
    from ray.train._internal.session import _TrainingResult

    checkpoint = Checkpoint(f"{trial.path}/{name}", trial.storage.storage_filesystem)
    with keeping_all(trial):
        trial.on_checkpoint(_TrainingResult(checkpoint, result))
    number = name.rpartition("_")[2]
    if number.isdigit():
        trial.storage.current_checkpoint_index = int(number)


def name_of(checkpoint: Checkpoint) -> str:
    return PurePosixPath(checkpoint.path).name


@contextmanager
def keeping_all(trial: Trial) -> Iterator[None]:
    """Meanwhile `num_to_keep` deletes nothing."""
    manager = trial.run_metadata.checkpoint_manager
    limited = manager._checkpoint_config
    manager._checkpoint_config = unlimited = copy(limited)
    unlimited.num_to_keep = None
    try:
        yield
    finally:
        manager._checkpoint_config = limited
        trial.run_metadata.invalidate_cache()


def beyond_limit(trial: Trial) -> set[str]:
    """The names of the checkpoints that `num_to_keep` leaves no room for."""
    manager = trial.run_metadata.checkpoint_manager
    limit = manager._checkpoint_config.num_to_keep
    excess = manager._checkpoint_results[:-limit] if limit else []
    return {
        name_of(each.checkpoint) for each in excess if each is not manager._latest_checkpoint_result
    }


def pin_key(trial: Trial, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Change the configuration of a trial that Tune does not know yet, for a restore too."""
    unresolved = unresolved_config(trial)
    trial.config, changed = change(trial.config), change(unresolved)
    unresolved.clear()
    unresolved.update(changed)


def arrange_checkpoints(
    trial: Trial, metric: str, value_of: Callable[[str], float], foremost: str | None
) -> None:
    """Give each checkpoint, by name, the value that Tune ranks it by. Tune takes the `foremost`,
    or else the newest, for the trial's latest: results hold that one, and a resume loads it."""
    manager = trial.run_metadata.checkpoint_manager
    known = sorted(manager._checkpoint_results, key=lambda each: name_of(each.checkpoint))
    manager._checkpoint_results = []
    with keeping_all(trial):
        for each in known:
            each.metrics = {**each.metrics, metric: value_of(name_of(each.checkpoint))}
            manager.register_checkpoint(each)
    for each in list(manager._checkpoint_results):
        if name_of(each.checkpoint) == foremost:  # results show only the last `num_to_keep`
            manager._checkpoint_results.remove(each)
            manager._checkpoint_results.append(each)
            manager._latest_checkpoint_result = each


def forget_checkpoints(trial: Trial, keep: Callable[[str], bool]) -> list[Checkpoint]:
    """Drop the checkpoints whose folder names `keep` refuses, and return them for deletion."""
    manager = trial.run_metadata.checkpoint_manager
    known = manager._checkpoint_results
    dropped = [each for each in known if not keep(name_of(each.checkpoint))]
    manager._checkpoint_results = [each for each in known if each not in dropped]
    if manager._latest_checkpoint_result in dropped:
        manager._latest_checkpoint_result = manager.best_checkpoint_result
    trial.run_metadata.invalidate_cache()
    return [each.checkpoint for each in dropped]
