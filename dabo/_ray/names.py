"""The private names that the scheduler needs, by owner, and the check for them."""

from contextlib import suppress
from importlib import import_module
from operator import attrgetter
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator, Repeater, Searcher, SearchGenerator
from ray.tune.stopper import CombinedStopper, TimeoutStopper

CONTROLLER = (
    "_actor_cache.increase_max",
    "_actor_cache.has_cached_object",
    "_actor_manager.clear_actor_task_futures",
    "_actor_manager.is_actor_started",
    "_actor_manager.next",
    "_actor_manager.num_pending_actors",
    "_actor_manager.remove_actor",
    "_actor_to_trial",
    "_callbacks._callbacks",
    "_iteration",
    "_live_trials",
    "_mark_trial_to_checkpoint",
    "_paused_trials",
    "_placeholder_resolvers",
    "_process_trial_failure",
    "_resetting_trials",
    "_reuse_actors",
    "_schedule_trial_actor",
    "_schedule_trial_stop",
    "_schedule_trial_train",
    "_search_alg._finished",
    "_set_trial_status",
    "_staged_trials",
    "_stopper",
    "_storage",
    "_trial_to_actor",
    "_trials",
    "_trials_to_cache",
    "update_max_pending_trials",
)
TRIAL = (
    "_Trial__unresolved_config",
    "run_metadata.checkpoint_manager._checkpoint_config",
    "run_metadata.checkpoint_manager._checkpoint_results",
    "run_metadata.checkpoint_manager._latest_checkpoint_result",
    "run_metadata.checkpoint_manager.register_checkpoint",
    "run_metadata.invalidate_cache",
    "storage.current_checkpoint_index",
)
MODULES = (
    ("ray._private.worker", "_global_node"),
    ("ray.train._internal.session", "_TrainingResult"),
    ("ray.tune.experiment.config_parser", "_create_trial_from_spec"),
    ("ray.tune.experiment.config_parser", "_make_parser"),
    ("ray.tune.experimental.output", "ProgressReporter._print_heartbeat"),
    ("ray.tune.impl.placeholder", "_FunctionResolver.TOKEN"),
    ("ray.tune.impl.placeholder", "_RefResolver.TOKEN"),
    ("ray.tune.impl.placeholder", "resolve_placeholders"),
)


def missing(controller: Any, trial: Trial) -> list[str]:
    """`controller` is the wrapper that Tune hands to a scheduler."""
    wanted = [
        *((controller, f"_tune_controller.{name}") for name in CONTROLLER),
        *((trial, name) for name in TRIAL),
        *MODULES,
        (BasicVariantGenerator(), "_iterators"),
        (BasicVariantGenerator(), "_total_samples"),
        (BasicVariantGenerator(), "_points_to_evaluate"),
        (Repeater(Searcher()), "_set_index"),
        (SearchGenerator(Searcher()), "_experiment"),
        (Repeater(Searcher()), "_set_index"),
        (TimeoutStopper(1), "_budget"),
        (CombinedStopper(), "_stoppers"),
        (_function_resolver(), "_fn"),
    ]
    return [name for owner, name in wanted if not _has(owner, name)]


def _function_resolver() -> Any:
    with suppress(AttributeError, ImportError, TypeError):
        return import_module("ray.tune.impl.placeholder")._FunctionResolver("", None)


def _has(owner: Any, dotted: str) -> bool:
    try:
        attrgetter(dotted)(import_module(owner) if isinstance(owner, str) else owner)
    except (AttributeError, ImportError):
        return False
    return True
