"""What is kept of an earlier run: its configurations, and its curves in no unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dabo._history.events import Config, Remembered
from dabo._history.grid import EARLIER_TIMES, MOST_EARLIER_TRIALS
from dabo._history.state import State
from dabo._history.trial import Trial
from dabo._history.warping import Warping
from dabo._space.encoding import flatten
from dabo.errors import DaboError


class EarlierTrial(NamedTuple):
    config: Config
    steps: np.ndarray
    values: np.ndarray
    finished: bool


def digest_of(
    name: str, metric: str, mode: str, trials: Sequence[EarlierTrial], score: str = "best"
) -> Remembered:
    """The trials that got furthest come first, and of those the best."""
    trials, sign = [trial for trial in trials if len(trial.steps)], 1 if mode == "min" else -1
    bests = np.array([np.fmin.reduce(_losses(trial, sign), initial=np.inf) for trial in trials])
    if not np.isfinite(bests).any():
        raise DaboError("none of its trials has a finite value")
    highest = max(np.fmax.reduce(_losses(trial, sign), initial=-np.inf) for trial in trials)
    warping = Warping.fit(1, (bests.min(), highest), bests)
    logged = np.unique(np.concatenate([trial.steps for trial in trials]))
    start = logged[0] - (np.diff(logged[:2]).sum() or 1)
    curves = [
        _sampled(trial, sign, start + EARLIER_TIMES * (logged[-1] - start)) for trial in trials
    ]
    lasts = np.array([_losses(trial, sign)[-1] if trial.finished else np.nan for trial in trials])
    if score == "last" and np.isfinite(lasts).any():
        bests = np.where(np.isfinite(lasts), lasts, np.inf)
    order = np.lexsort((bests, [-len(curve) * np.isfinite(curve[-1]) for curve in curves]))
    if len(order) > (most := MOST_EARLIER_TRIALS):
        rest = np.linspace(most // 3, len(order) - 1, most - most // 3).round().astype(int)
        order = np.r_[order[: most // 3], order[rest]]
    configs = [flatten(trials[index].config) for index in order]
    keys = dict.fromkeys(key for config in configs for key in config)
    varying = [key for key in keys if len({config.get(key) for config in configs}) > 1]
    if not varying:
        raise DaboError("no hyperparameter varies between its trials")
    return Remembered(
        name,
        metric,
        mode,
        sign * float(bests.min()),
        {key: [config.get(key) for config in configs] for key in varying},
        [[float(f"{loss:.7g}") for loss in warping.losses(curves[index])] for index in order],
    )


def digest_of_record(name: str, record: State, trials: Sequence[Trial]) -> Remembered:
    earlier = [
        EarlierTrial(trial.sample, np.array(trial.steps), trial.curve, trial.fate == "finished")
        for trial in trials
    ]
    settings = record.settings
    return digest_of(name, settings.metric, settings.mode, earlier, settings.score)


def _losses(trial: EarlierTrial, sign: int) -> np.ndarray:
    return np.where(np.isfinite(trial.values), sign * trial.values, np.nan)


def _sampled(trial: EarlierTrial, sign: int, steps: np.ndarray) -> np.ndarray:
    """Its latest loss at each of `steps` that it reached. One that has ended keeps its last."""
    losses = _losses(trial, sign)
    first = int(np.isfinite(losses).argmax())
    places = (np.searchsorted(trial.steps, steps + 1e-9, "right") - 1).clip(first)
    ended = trial.finished or np.isnan(losses[-1])
    return losses[places if ended else places[: max(1, (steps <= trial.steps[-1] + 1e-9).sum())]]
