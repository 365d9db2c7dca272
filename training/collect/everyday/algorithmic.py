"""Sparse parity and modular arithmetic: a long plateau, then a sudden drop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import perceptron
from dabo.training.collect.space import Config, choice, logarithmic

EXAMPLES = 20_000
BITS = {"parity3": (3, 44, 56), "parity4": (4, 23, 29)}
"""How many bits count, and the range of the number that are shown."""


def _examples(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if kind in BITS:
        relevant, fewest, most = BITS[kind]
        bits = rng.integers(2, size=(EXAMPLES, rng.integers(fewest, most)))
        return 2 * bits - 1, bits[:, :relevant].sum(1) % 2
    modulus = int(rng.integers(7, 11))
    terms = rng.integers(modulus, size=(EXAMPLES, 3))
    return np.eye(modulus)[terms].reshape(EXAMPLES, -1), terms.sum(1) % modulus


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    inputs, labels = _examples(kind, rng)
    # A few wrong labels give the loss a floor, so that the best runs do not all tie at zero.
    labels = np.where(rng.random(EXAMPLES) < rng.uniform(0.01, 0.06), np.roll(labels, 1), labels)

    def build(configs: Sequence[Config]) -> nn.Module:
        widths = [inputs.shape[1], configs[0]["width"], int(labels.max()) + 1]
        return perceptron(configs, widths, nn.ReLU)

    return SupervisedTask(
        build,
        torch.from_numpy(inputs).float(),
        torch.from_numpy(labels),
        held_out=256,
        examples_per_step=768,
        steps=int(rng.choice([30, 40])),
    )


FAMILY = WorkloadFamily(
    name="algorithmic",
    metric="val_loss",
    mode="min",
    space={
        "lr": logarithmic(2e-3, 0.1),
        "schedule": choice("constant", "cooldown"),
        "weight_decay": logarithmic(1e-3, 0.5),
        "one_minus_beta1": logarithmic(0.03, 0.5),
        "init_scale": logarithmic(0.1, 2.0),
        "width": choice(24, 48),
        "batch_size": choice(32, 64),
    },
    make_task=_make_task,
    kinds=("parity3", "parity4", "modular_sum") * 6,
    runs=200,
    shape=("width", "batch_size"),
)
