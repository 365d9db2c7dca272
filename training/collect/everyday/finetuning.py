"""Low-rank fine-tuning of MiniLM's last layer, to tell which package a line of text is from.

The head reads the first token. What comes before the adapted matrices is frozen, so it is
computed once for a task.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.encoders import MINILM, encode_texts, labelled_lines, load
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import CohortLinear, dropout, per_run
from dabo.training.collect.space import Config, choice, logarithmic, uniform

TRAINING, VALIDATION, TOKENS = 192, 160, 24
TASKS = {
    "docstrings": (("asyncio", "email", "logging", "unittest"), 8),
    "code": (("asyncio", "multiprocessing", "xml"), 12),
    "comments": (("email", "http", "importlib", "urllib"), 5),
    "signatures": (("asyncio", "multiprocessing", "unittest"), 10),
}
"""The packages to tell apart, and the number of epochs."""


class LowRankAdapter(nn.Module):
    def __init__(self, frozen: nn.Linear, runs: int, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = frozen.weight.detach(), frozen.bias.detach()
        after, before = self.weight.shape
        self.down = nn.Parameter(torch.randn(runs, before, rank) / before**0.5)
        self.up = nn.Parameter(torch.zeros(runs, rank, after))

    def forward(self, inputs: Tensor) -> Tensor:
        frozen = functional.linear(inputs, self.weight, self.bias)
        return torch.baddbmm(frozen, inputs @ self.down, self.up)


class AdaptedLayer(nn.Module):
    """A BERT layer from its attention's output onward, and a new head."""

    def __init__(self, configs: Sequence[Config], layer: Any, classes: int) -> None:
        super().__init__()
        adapt = partial(LowRankAdapter, runs=len(configs), rank=configs[0]["rank"])
        self.merge = adapt(layer.attention.output.dense)
        self.feed = nn.Sequential(
            adapt(layer.intermediate.dense), nn.GELU(), adapt(layer.output.dense)
        )
        # In a tuple, the frozen norms are not among this module's parameters.
        self.norms = (layer.attention.output.LayerNorm, layer.output.LayerNorm)
        self.head = CohortLinear(len(configs), layer.output.dense.out_features, classes, gain=0.1)
        self.rates = per_run(configs, "dropout")

    def forward(self, features: Tensor) -> Tensor:
        attended, residual = features.unbind(2)
        states = self.norms[0](residual + self.merge(attended))
        states = self.norms[1](states + self.feed(states))
        return self.head(dropout(states, self.rates) if self.training else states)


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    packages, epochs = TASKS[kind]
    texts, labels = labelled_lines(kind, packages, TRAINING + VALIDATION, rng)
    return SupervisedTask(
        partial(AdaptedLayer, layer=load(MINILM).encoder.layer[-1], classes=len(packages)),
        encode_texts(texts, TOKENS),
        torch.tensor(labels),
        held_out=VALIDATION,
        examples_per_step=TRAINING,
        steps=epochs,
        schedule="linear",
    )


FAMILY = WorkloadFamily(
    name="finetuning",
    metric="val_loss",
    mode="min",
    space={
        "lr": logarithmic(3e-4, 0.03),
        "warmup": uniform(0.0, 0.3),
        "weight_decay": logarithmic(1e-3, 1.0),
        "dropout": uniform(0.0, 0.5),
        "rank": choice(2, 8),
        "batch_size": choice(16, 32),
    },
    make_task=_make_task,
    kinds=tuple(TASKS),
    shape=("rank", "batch_size"),
    cohort=12,
    needs="transformers",
    report_only=True,
)
