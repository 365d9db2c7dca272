"""Made-up curves, on which early values mislead or tell nothing. No model is trained."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import rankdata

from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.space import Config, column, uniform

STEPS = 40
KINDS = ("flat_start", "late_crossing", "noise", "ties")


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    optimum, weights = rng.uniform(0.15, 0.85, 4), rng.dirichlet(np.ones(4))
    noise = rng.uniform(0.003, 0.012)

    def train(configs: Sequence[Config]) -> Iterator[np.ndarray]:
        points = np.hstack([column(configs, name) for name in FAMILY.space])
        distance = np.sqrt((points - optimum) ** 2 @ weights) + rng.normal(0, 0.02, len(points))
        final = 0.15 + distance.clip(-0.05, 0.7)
        speed = 6 * rng.lognormal(0, 0.25, len(points))
        if kind == "late_crossing":  # the better a run ends, the slower it starts
            speed = 2.5 * 12 ** (rankdata(final) / len(final)) * rng.lognormal(0, 0.1, len(final))
        for progress in np.arange(1, STEPS + 1) / STEPS:
            if kind == "flat_start":
                progress = max(0, progress - 0.25) / 0.75
            left = (np.exp(-speed * progress) - np.exp(-speed)) / (1 - np.exp(-speed))
            losses = final + (1 - final) * left + rng.normal(0, noise, len(points))
            if kind == "noise":
                losses = rng.normal(1, 10 * noise, len(points))
            yield np.round(losses * 20) / 20 if kind == "ties" else losses

    return train


FAMILY = WorkloadFamily(
    name="shapes",
    metric="loss",
    mode="min",
    space={f"x{axis}": uniform(0.0, 1.0) for axis in range(4)},
    make_task=_make_task,
    kinds=tuple(kind for kind in KINDS for _ in range(2)) * 3,
    real=False,
)
