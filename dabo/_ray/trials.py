"""What Tune keeps about a trial and does not show."""

from collections.abc import Callable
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
    trial.on_checkpoint(_TrainingResult(checkpoint, result))
    number = name.rpartition("_")[2]
    if number.isdigit():
        trial.storage.current_checkpoint_index = int(number)


def forget_checkpoints(trial: Trial, keep: Callable[[str], bool]) -> list[Checkpoint]:
    """Drop the checkpoints whose folder names `keep` refuses, and return them for deletion."""
    manager = trial.run_metadata.checkpoint_manager
    known = manager._checkpoint_results
    dropped = [each for each in known if not keep(PurePosixPath(each.checkpoint.path).name)]
    manager._checkpoint_results = [each for each in known if each not in dropped]
    if manager._latest_checkpoint_result in dropped:
        manager._latest_checkpoint_result = manager.best_checkpoint_result
    trial.run_metadata.invalidate_cache()
    return [each.checkpoint for each in dropped]
