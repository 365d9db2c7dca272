"""A small language model and a large one on the same text. Each text is a family of two tasks."""

from dataclasses import replace
from functools import partial

import numpy as np

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.everyday import transformer
from dabo.training.collect.family import TrainRuns

SIZES = {"small": (12, 1, 20), "large": (48, 2, 40)}
"""Width, layers and steps. The large model has about twenty times the parameters."""


def _make_task(package: str, size: str, rng: np.random.Generator) -> TrainRuns:
    (_, layers, steps), windows = SIZES[size], transformer.text_windows(package, rng)
    build = partial(transformer.CharacterModel, layers=layers, norm_first=True)
    inputs, targets = windows[:, :-1], windows[:, 1:]
    return SupervisedTask(build, inputs, targets, held_out=48, examples_per_step=128, steps=steps)


FAMILIES = [
    replace(
        transformer.FAMILY,
        name=f"scaling_{package}",
        space={key: domain for key, domain in transformer.FAMILY.space.items() if key != "width"},
        make_task=partial(_make_task, package),
        kinds=tuple(SIZES),
        constants={size: {"width": width} for size, (width, _, _) in SIZES.items()},
        shape=("batch_size",),
        cohort=10,
    )
    for package in ("argparse", "multiprocessing", "tarfile", "unittest")
]
