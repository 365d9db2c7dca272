"""Character-level transformer language models, with warm-up and schedule as hyperparameters."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.descent import SupervisedTask
from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.layers import CohortBlock, CohortLinear, normalise, per_run
from dabo.training.collect.space import Config, choice, logarithmic, uniform
from dabo.training.collect.text import source_files

VOCABULARY, CONTEXT = 32, 16


class CharacterModel(nn.Module):
    def __init__(self, configs: Sequence[Config], layers: int, norm_first: bool) -> None:
        super().__init__()
        runs, width, gain = len(configs), configs[0]["width"], per_run(configs, "init_scale")
        self.embedding = nn.Parameter(gain * torch.randn(runs, VOCABULARY, width))
        self.position = nn.Parameter(gain[..., None] * torch.randn(runs, 1, CONTEXT, width) / 2)
        blocks = (CohortBlock(runs, width, CONTEXT, gain, norm_first) for _ in range(layers))
        self.blocks = nn.Sequential(*blocks)
        self.head = CohortLinear(runs, width, VOCABULARY, gain)

    def forward(self, tokens: Tensor) -> Tensor:
        """[runs, batch, context] to [runs, batch * context, vocabulary]."""
        states = torch.eye(VOCABULARY)[tokens.flatten(1)] @ self.embedding
        states = (states.unflatten(1, (-1, CONTEXT)) + self.position).flatten(1, 2)
        return self.head(normalise(self.blocks(states)))


def text_windows(package: str, rng: np.random.Generator) -> Tensor:
    """[examples, CONTEXT + 1] of a package's source, in random order."""
    text = " ".join(" ".join(source_files(package)).lower().split())
    codes = {letter: i for i, (letter, _) in enumerate(Counter(text).most_common(VOCABULARY - 1))}
    tokens = np.array([codes.get(letter, VOCABULARY - 1) for letter in text])
    whole = tokens[: len(tokens) - len(tokens) % (CONTEXT + 1)]
    return torch.from_numpy(rng.permutation(whole.reshape(-1, CONTEXT + 1)))


def _make_task(package: str, rng: np.random.Generator) -> TrainRuns:
    windows = text_windows(package, rng)
    build = partial(CharacterModel, layers=int(rng.integers(1, 3)), norm_first=rng.random() < 0.6)
    return SupervisedTask(
        build,
        windows[:, :-1],
        windows[:, 1:],
        held_out=48,
        examples_per_step=128,
        steps=int(rng.choice([30, 40, 50])),
    )


FAMILY = WorkloadFamily(
    name="transformer",
    metric="val_loss",
    mode="min",
    space={
        "lr": logarithmic(1e-3, 0.1),
        "warmup": uniform(0.0, 0.5),
        "schedule": choice("constant", "cosine", "cooldown"),
        "weight_decay": logarithmic(1e-3, 0.5),
        "one_minus_beta2": logarithmic(1e-3, 0.1),
        "init_scale": logarithmic(0.2, 1.5),
        "width": choice(16, 32),
        "batch_size": choice(8, 16),
    },
    make_task=_make_task,
    kinds=("pydoc_data", "asyncio", "email", "logging", "xml", "http"),
    shape=("width", "batch_size"),
    cohort=20,
)
