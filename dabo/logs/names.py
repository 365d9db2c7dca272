"""What a column's name says about its role, and the choice of one by name."""

from collections.abc import Iterable, Sequence

from dabo._text import plain
from dabo.errors import DaboError
from dabo.logs.runs import Status

_words = str.split
# In order of preference, where a table has several.
STEPS = _words(
    "training_iteration epoch epochs step steps global_step trainer_global_step train_step "
    "current_steps iteration iterations iter round episode timestep timesteps total_timesteps "
    "update batch tokens"
)
RUNS = _words(
    "run_id run_uuid trial_id run run_name trial trial_name trial_number config_id experiment_id "
    "experiment experiment_name job_id job"
)
WEAK_RUNS = _words("id name model_name model number")
SPLITS = _words("train training val valid validation test eval dev")
STEP_SECONDS = _words("time_this_iter_s seconds duration step_time epoch_time step_seconds")
CLOCKS = _words("time_total_s elapsed elapsed_time elapsed_seconds runtime wall_time")
LEARNING_RATES = _words("lr learning_rate")
_LENGTHS = {
    "epoch": ("max_epochs", "num_train_epochs", "num_epochs", "n_epochs", "total_epochs", "epochs"),
    "step": ("max_steps", "max_train_steps", "total_steps", "max_iters"),
}
_BOOKKEEPING = {*STEPS, *RUNS, *STEP_SECONDS, *CLOCKS} | set(
    _words(
        "time timestamp date pid hostname node_ip done should_checkpoint checkpoint_dir_name "
        "time_since_restore iterations_since_restore timesteps_since_restore timesteps_total "
        "episodes_total experiment_tag logdir hp_metric index unnamed unnamed_0 status state"
    )
)
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(_words("finished complete completed done success succeeded"), "finished"),
    **dict.fromkeys(_words("stopped pruned killed cancelled canceled early_stopped"), "stopped"),
    **dict.fromkeys(_words("failed fail error errored crashed diverged"), "failed"),
    **dict.fromkeys(_words("running paused"), "running"),
}


class AmbiguityError(DaboError):
    """A source has several `choices` for an `option` that was left out."""

    option: str
    choices: Sequence[str]


def status(word: object) -> Status | None:
    return _STATUSES.get(plain(str(word)))


def among(columns: Iterable[str], known: Sequence[str]) -> list[str]:
    """The columns that bear one of the `known` names, in that list's order."""
    found = [column for column in columns if plain(column) in known]
    return sorted(found, key=lambda column: known.index(plain(column)))


def lengths_in(step: str) -> Sequence[str]:
    """The settings that give a run's planned length in the unit of this column."""
    return _LENGTHS.get(plain(step).rpartition("_")[2].removesuffix("s"), ())


def is_bookkeeping(name: str) -> bool:
    return plain(name) in _BOOKKEEPING


def may_be_setting(name: str) -> bool:
    """`batch` and `epochs` are hyperparameters where they are not the step."""
    return not is_bookkeeping(name) or plain(name) in ("batch", "epochs", "steps", "iterations")


def choose(wanted: str | None, choices: Sequence[str], source: object, option: str) -> str:
    """The choice named with `--option`, in any letter case or by its last part, or the only one."""
    found = [choice for choice in choices if wanted in (None, choice)]
    for parts in (0, -1) if wanted is not None else ():
        ends = {choice: "/".join(choice.split("/")[parts:]) for choice in choices}
        found = found or [choice for choice in choices if plain(ends[choice]) == plain(str(wanted))]
    if len(found) == 1:
        return found[0]
    if not choices:
        raise DaboError(f"{source} holds no {option}")
    if wanted is not None:
        raise DaboError(f"{source} has no {wanted!r} for --{option}: choose from {listed(choices)}")
    advice = f"choose with --{option} from {listed(choices)}"
    error = AmbiguityError(f"{source} has more than one {option}: {advice}")
    error.option, error.choices = option, choices
    raise error


def listed(choices: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(choice[:80]) for choice in choices[:most])
    return shown + (f" and {len(choices) - most:,} more" if len(choices) > most else "")
