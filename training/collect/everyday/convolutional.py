"""Convolutional classifiers, with one-cycle and step schedules and their own numbers of epochs."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import CohortConvolution, CohortLinear, accuracy, dropout, per_run
from dabo.training.collect.space import Config, choice, logarithmic, uniform

SIDE, CLASSES, EXAMPLES = 8, 10, 1797


class ImageModel(nn.Module):
    def __init__(self, configs: Sequence[Config]) -> None:
        super().__init__()
        runs, channels = len(configs), configs[0]["channels"]
        self.convolutions = nn.Sequential(
            CohortConvolution(runs, 1, channels, side=SIDE + 1, stride=1),
            CohortConvolution(runs, channels, 2 * channels, side=SIDE - 1, stride=2),
        )
        self.head = CohortLinear(runs, 9 * 2 * channels, CLASSES)
        self.rates = per_run(configs, "dropout")

    def forward(self, images: Tensor) -> Tensor:
        features = self.convolutions(images).flatten(2)
        return self.head(dropout(features, self.rates) if self.training else features)


def _images(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if kind == "gratings":  # the class is the direction of the stripes
        labels = rng.integers(CLASSES, size=EXAMPLES)
        angles = np.pi * labels[:, None, None] / CLASSES
        rows, columns = np.mgrid[:SIDE, :SIDE]
        frequency, phase = rng.uniform([0.8, 0], [2, 2 * np.pi], (EXAMPLES, 1, 1, 2)).T
        across = rows * np.cos(angles) + columns * np.sin(angles)
        images = np.sin(frequency.T * across + phase.T)
    else:
        images, labels = load_digits(return_X_y=True)
        images = images.reshape(-1, SIDE, SIDE) / 8 - 0.6
    if kind == "shifted_digits":
        shifts = rng.integers(-1, 2, (EXAMPLES, 2))
        images = np.array([np.roll(*pair, (0, 1)) for pair in zip(images, shifts, strict=True)])
    noise = {"gratings": 0.6, "noisy_digits": 0.4}.get(kind, 0.0)
    return images + rng.normal(0, noise, images.shape), labels


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    images, labels = _images(kind, rng)
    order = rng.permutation(EXAMPLES)
    padded = functional.pad(torch.from_numpy(images[order]).float(), (0, 1, 0, 1))
    return SupervisedTask(
        ImageModel,
        padded.view(EXAMPLES, -1, 1),
        torch.from_numpy(labels[order]),
        held_out=500,
        examples_per_step=640,
        metric=accuracy,
    )


FAMILY = WorkloadFamily(
    name="convolutional",
    metric="val_accuracy",
    mode="max",
    space={
        "lr": logarithmic(3e-3, 0.5),
        "schedule": choice("one_cycle", "step"),
        "epochs": choice(8, 12, 20, 30),
        "momentum": uniform(0.5, 0.95),
        "weight_decay": logarithmic(1e-5, 0.02),
        "dropout": uniform(0.0, 0.5),
        "channels": choice(4, 8),
        "batch_size": choice(32, 64),
    },
    make_task=_make_task,
    kinds=("digits", "gratings", "shifted_digits", "noisy_digits"),
    shape=("epochs", "channels", "batch_size"),
    cohort=16,
    report_only=True,
)
