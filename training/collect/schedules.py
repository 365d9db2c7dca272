"""Learning-rate schedules."""

from collections.abc import Callable

import numpy as np

from dabo.training.collect.space import Config

ONE_CYCLE_RISE = 0.3
COOLDOWN = 0.2
RESTARTS = 3
DECAYS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
    "cooldown": lambda done: np.minimum(1, (1 - done) / COOLDOWN),
    "step": lambda done: 0.1 ** np.digitize(done, [0.5, 0.75]),
    "exponential": lambda done: 0.02**done,
    "inverse_sqrt": lambda done: (1 + 20 * done) ** -0.5,
    "restarts": lambda done: (1 + np.cos(np.pi * (RESTARTS * done % 1))) / 2,
}


def learning_rates(config: Config, updates: int, default: str = "constant") -> np.ndarray:
    """The rate of each update: a linear rise over the share `warmup` of the run, then a decay."""
    schedule, warmup = config.get("schedule", default), config.get("warmup", 0.0)
    if schedule == "one_cycle":
        schedule, warmup = "cosine", ONE_CYCLE_RISE
    progress = (np.arange(updates) + 0.5) / updates
    rise = np.minimum(1, progress / warmup) if warmup else 1
    decay = DECAYS[schedule](np.maximum(0, progress - warmup) / (1 - warmup))
    return config["lr"] * rise * decay
