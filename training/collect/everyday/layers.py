"""Layers that hold the weights of a whole cohort: the first axis of each tensor is the run."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from dabo.training.collect.space import Config, column


class CohortLinear(nn.Module):
    def __init__(self, runs: int, before: int, after: int, gain: Tensor | float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(gain * torch.randn(runs, before, after) / before**0.5)
        self.bias = nn.Parameter(torch.zeros(runs, 1, after))

    def forward(self, inputs: Tensor) -> Tensor:
        """[runs, examples, before] to [runs, examples, after]."""
        return torch.baddbmm(self.bias, inputs, self.weight)


def per_run(configs: Sequence[Config], name: str, default: float | None = None) -> Tensor:
    """One hyperparameter, as [runs, 1, 1]."""
    return torch.from_numpy(column(configs, name, default))[..., None]


def perceptron(
    configs: Sequence[Config], widths: Sequence[int], activation: Callable[[], nn.Module]
) -> nn.Sequential:
    gain = per_run(configs, "init_scale", 1.0)
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        layers += [CohortLinear(len(configs), before, after, gain), activation()]
    return nn.Sequential(*layers[:-1])


def dropout(inputs: Tensor, rates: Tensor) -> Tensor:
    return inputs * ((torch.rand_like(inputs) >= rates) / (1 - rates))


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each run's mean, from [runs, examples, classes] and [runs, examples]."""
    return -logits.log_softmax(-1).gather(-1, labels[..., None]).mean((1, 2))


def accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    correct = (logits.argmax(-1) == labels).float().mean(1)
    return correct.where(logits.sum((1, 2)).isfinite(), torch.nan)


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).square().mean((1, 2))
