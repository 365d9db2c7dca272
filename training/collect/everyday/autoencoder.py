"""Autoencoders under plain SGD, which can diverge. Each run has its own number of epochs."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.preprocessing import scale
from torch import nn

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import perceptron, squared_error
from dabo.training.collect.space import Config, choice, logarithmic, uniform

EXAMPLES = 2000


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    factors, features = int(rng.integers(2, 6)), int(rng.integers(10, 20))
    # Factors of unequal size are learned one after another, in a staircase.
    latent = rng.normal(size=(EXAMPLES, factors)) * rng.uniform(0.4, 0.9) ** np.arange(factors)
    points = latent @ rng.normal(size=(factors, features))
    if kind != "subspace":
        points = np.tanh(points / 3) if kind == "saturated" else np.sin(points / 3 + 0.5)
    points = scale(points) + rng.normal(0, rng.choice([0.003, 0.03]), points.shape)
    activation = (nn.Tanh, nn.ELU, nn.LeakyReLU)[rng.integers(3)]

    def build(configs: Sequence[Config]) -> nn.Module:
        code = factors + configs[0]["spare_units"]
        encoder = perceptron(configs, [features, 16, code], activation)
        return nn.Sequential(encoder, perceptron(configs, [code, 16, features], activation))

    inputs = torch.from_numpy(points).float()
    return SupervisedTask(
        build, inputs, inputs, held_out=128, examples_per_step=384, loss=squared_error
    )


FAMILY = WorkloadFamily(
    name="autoencoder",
    metric="val_mse",
    mode="min",
    space={
        "lr": logarithmic(5e-3, 1.0),
        "schedule": choice("constant", "linear", "one_cycle", "step"),
        "epochs": choice(15, 25, 40, 60),
        "momentum": uniform(0.5, 0.97),
        "weight_decay": logarithmic(1e-7, 3e-3),
        "init_scale": logarithmic(0.1, 1.5),
        "spare_units": choice(0, 4),
        "batch_size": choice(32, 64),
    },
    make_task=_make_task,
    kinds=("subspace", "saturated", "curved") * 4,
    runs=200,
    shape=("epochs", "spare_units", "batch_size"),
)
