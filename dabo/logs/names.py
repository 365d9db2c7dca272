"""What a column's name says about its role."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from dabo.errors import DaboError
from dabo.logs.runs import Status


def _words(text: str) -> list[str]:
    return text.split()


# In order of preference, where a table has several.
STEPS = _words(
    "training_iteration epoch epochs step steps global_step trainer_global_step train_step "
    "iteration iterations iter round episode timestep timesteps total_timesteps update batch tokens"
)
RUNS = _words(
    "run_id run_uuid trial_id run run_name trial trial_name trial_number config_id experiment_id "
    "experiment experiment_name job_id job"
)
WEAK_RUNS = _words("id name model_name model number")
REPEATS = _words("seed fold repeat repetition")
TASKS = _words("task study study_name")
TAGS = _words("metric metric_name tag key variable name")
SPLITS = _words("split phase stage subset set mode")
SPLIT_VALUES = _words("train training val valid validation test eval dev")
STEP_SECONDS = _words("time_this_iter_s seconds duration step_time epoch_time step_seconds")
CLOCKS = _words("time_total_s elapsed elapsed_time elapsed_seconds runtime wall_time")
LEARNING_RATES = _words("lr learning_rate")
STATUS_COLUMNS = _words("status state")
STATUSES: dict[str, Status] = {
    **dict.fromkeys(_words("finished complete completed done success succeeded"), "finished"),
    **dict.fromkeys(_words("stopped pruned killed cancelled canceled early_stopped"), "stopped"),
    **dict.fromkeys(_words("failed fail error errored crashed diverged"), "failed"),
    **dict.fromkeys(_words("running paused"), "running"),
}
_BOOKKEEPING = {*STEPS, *RUNS, *STEP_SECONDS, *CLOCKS, *STATUS_COLUMNS} | set(
    _words(
        "time timestamp date pid hostname node_ip done should_checkpoint checkpoint_dir_name "
        "time_since_restore iterations_since_restore timesteps_since_restore timesteps_total "
        "episodes_total experiment_tag logdir hp_metric index unnamed unnamed_0"
    )
)
_LOWER = set(
    _words(
        "loss losses error err mse mae rmse mape nll logloss crossentropy ce perplexity ppl bpc "
        "wer cer fid regret"
    )
)
_SHARES = set(_words("acc accuracy auc auroc f1 precision recall map iou miou dice top1 top5"))
_HIGHER = _SHARES | set(_words("reward rew return bleu rouge r2 psnr ssim ndcg"))
_UNDIRECTED = set(_words("value score metric objective curve"))
_SETTINGS = set(
    _words(
        "config params hp weight scale coef lambda factor steps threshold grad clip fn type size "
        "dim lr alpha beta gamma margin smoothing temperature"
    )
)


@lru_cache(maxsize=65536)
def plain(name: str) -> str:
    """`Val Loss`, `valLoss` and `val/loss` are all `val_loss`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", "_", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def among(columns: Iterable[str], known: Sequence[str]) -> list[str]:
    """The columns that bear one of the `known` names, in that list's order."""
    found = [column for column in columns if plain(column) in known]
    return sorted(found, key=lambda column: known.index(plain(column)))


def is_bookkeeping(name: str) -> bool:
    return plain(name) in _BOOKKEEPING


def may_be_setting(name: str) -> bool:
    """`batch` and `epochs` are hyperparameters where they are not the step."""
    return not is_bookkeeping(name) or plain(name) in ("batch", "epochs", "steps", "iterations")


def is_metric(name: str) -> bool:
    words = set(plain(name).split("_"))
    return bool(words & (_LOWER | _HIGHER | _UNDIRECTED)) and not words & _SETTINGS


def mode_of(metric: str) -> str | None:
    """The direction that the name makes plain: `dice_loss` and `top1_error` fall."""
    words = set(plain(metric).split("_"))
    if words & {"neg", "negative", "minus"}:
        return None
    return "min" if words & _LOWER else "max" if words & _HIGHER else None


def range_of(metric: str, lowest: float, highest: float) -> tuple[float, float] | None:
    """The values that a metric can take, where its name and those seen so far agree on them."""
    if lowest < 0:
        return None
    if mode_of(metric) == "min":
        return 0, math.inf
    if set(plain(metric).split("_")) & _SHARES and highest <= 100:
        return 0, 1 if highest <= 1 else 100
    return None


def find(wanted: str, choices: Sequence[str], source: str, option: str) -> str:
    """The choice that the user named with `--option`, in any letter case."""
    if wanted in choices:
        return wanted
    found = [choice for choice in choices if plain(choice) == plain(wanted)]
    if len(found) != 1:
        raise DaboError(f"{source} has no {wanted!r} for --{option}: choose from {listed(choices)}")
    return found[0]


def choose(wanted: str | None, choices: Sequence[str], source: str, option: str) -> str:
    """The named choice, or the only one."""
    if wanted is not None:
        return find(wanted, choices, source, option)
    if len(choices) > 1:
        raise DaboError(
            f"{source} has more than one {option}: choose with --{option} from {listed(choices)}"
        )
    return choices[0]


def listed(choices: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(choice[:80]) for choice in choices[:most])
    return shown + (f" and {len(choices) - most:,} more" if len(choices) > most else "")
