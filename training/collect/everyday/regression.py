"""Perceptrons that fit almost noiseless functions, so that the loss falls over decades."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn import datasets
from sklearn.preprocessing import scale
from torch import nn

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import perceptron, squared_error
from dabo.training.collect.space import Config, choice, logarithmic, uniform

EXAMPLES = 2000


def _function(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if kind == "friedman":
        make = (datasets.make_friedman1, datasets.make_friedman2)[rng.integers(2)]
        return make(EXAMPLES, random_state=int(rng.integers(2**31)))
    inputs = rng.uniform(-1, 1, (EXAMPLES, rng.integers(2, 7)))
    projected = inputs @ rng.normal(size=(inputs.shape[1], 4)) / inputs.shape[1] ** 0.5
    projected += rng.normal(0, 0.5, 4)
    hidden = np.sin(2 * projected) if kind == "waves" else np.tanh(2 * projected)
    return inputs, hidden @ rng.normal(size=4)


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    inputs, targets = _function(kind, rng)
    targets = scale(targets) + rng.normal(0, rng.choice([0, 0.003, 0.02]), EXAMPLES)
    activation = (nn.Tanh, nn.SiLU, nn.ReLU)[rng.integers(3)]

    def build(configs: Sequence[Config]) -> nn.Module:
        hidden = [configs[0]["width"]] * configs[0]["layers"]
        return perceptron(configs, [inputs.shape[1], *hidden, 1], activation)

    return SupervisedTask(
        build,
        torch.from_numpy(scale(inputs)).float(),
        torch.from_numpy(targets[:, None]).float(),
        held_out=200,
        examples_per_step=384,
        steps=int(rng.choice([40, 60, 80])),
        loss=squared_error,
    )


FAMILY = WorkloadFamily(
    name="regression",
    metric="val_mse",
    mode="min",
    space={
        "lr": logarithmic(3e-4, 0.3),
        "schedule": choice("constant", "cosine", "step"),
        "weight_decay": logarithmic(1e-6, 0.1),
        "one_minus_beta1": logarithmic(0.02, 0.5),
        "init_scale": logarithmic(0.1, 2.0),
        "width": choice(12, 24),
        "layers": uniform(1, 2),
        "batch_size": choice(32, 64),
    },
    make_task=_make_task,
    kinds=("teacher", "waves", "friedman") * 8,
    runs=200,
    shape=("width", "layers", "batch_size"),
)
