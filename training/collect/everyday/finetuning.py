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

from dabo.errors import DaboError
from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import CohortLinear, dropout, per_run
from dabo.training.collect.space import Config, choice, logarithmic, uniform
from dabo.training.collect.text import docstrings, source_files

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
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


def encode(encoder: Any, tokens: Any) -> Tensor:
    """What enters the last attention's projection at the first token: [texts, 2, width]."""
    seen: list[Tensor] = []
    projection = encoder.encoder.layer[-1].attention.output
    with projection.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
        encoder(**tokens)
    return torch.stack([states[:, 0] for states in seen], 1)


def _lines(kind: str, package: str) -> list[str]:
    if kind == "docstrings":
        return sorted({text.splitlines()[0] for text in docstrings(package)})
    lines = {line.strip() for source in source_files(package) for line in source.splitlines()}
    opening = {"comments": "# ", "signatures": "def ", "code": "self."}[kind]
    return sorted(line for line in lines if line.startswith(opening) and len(line) > 20)


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer, encoder = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    except OSError as error:
        reason = str(error).partition("\n")[0]
        raise DaboError(f"the fine-tuning family cannot load {MODEL}: {reason}") from None
    packages, epochs = TASKS[kind]
    lines = [(line, i) for i, package in enumerate(packages) for line in _lines(kind, package)]
    chosen = [lines[row] for row in rng.permutation(len(lines))[: TRAINING + VALIDATION]]
    texts, labels = zip(*chosen, strict=True)
    tokens = tokenizer(
        list(texts), padding=True, truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    features = encode(encoder.eval().requires_grad_(False), tokens)
    return SupervisedTask(
        partial(AdaptedLayer, layer=encoder.encoder.layer[-1], classes=len(packages)),
        features,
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
