"""Layers that hold the weights of a whole cohort: the first axis of each tensor is the run."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.space import Config, column

HEADS = 2


class CohortLinear(nn.Module):
    def __init__(self, runs: int, before: int, after: int, gain: Tensor | float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(gain * torch.randn(runs, before, after) / before**0.5)
        self.bias = nn.Parameter(torch.zeros(runs, 1, after))

    def forward(self, inputs: Tensor) -> Tensor:
        """[runs, examples, before] to [runs, examples, after]."""
        return torch.baddbmm(self.bias, inputs, self.weight)


class CohortConvolution(nn.Module):
    """A 3 by 3 convolution and a ReLU, on [runs, batch, pixels, channels]."""

    def __init__(self, runs: int, before: int, after: int, side: int, stride: int) -> None:
        super().__init__()
        pixels = torch.arange(side * side).view(side, side)
        self.patches = pixels.unfold(0, 3, stride).unfold(1, 3, stride).flatten()
        self.linear = CohortLinear(runs, 9 * before, after, gain=2**0.5)

    def forward(self, images: Tensor) -> Tensor:
        runs, batch, _, channels = images.shape
        patches = images.index_select(2, self.patches).view(runs, -1, 9 * channels)
        return self.linear(patches).relu().unflatten(1, (batch, -1))


class CohortBlock(nn.Module):
    """A transformer's layer, on [runs, batch * context, width]. `branch` acts on what the
    attention and the feed-forward network each add."""

    def __init__(
        self,
        runs: int,
        width: int,
        context: int,
        gain: Tensor,
        norm_first: bool,
        causal: bool = True,
        activation: Callable[[], nn.Module] = nn.ReLU,
        branch: Callable[[Tensor], Tensor] = lambda added: added,
    ) -> None:
        super().__init__()
        linear = partial(CohortLinear, runs, gain=gain)
        self.project: nn.Module = linear(width, 3 * width)
        self.merge: nn.Module = linear(width, width)
        self.feed = nn.Sequential(linear(width, 2 * width), activation(), linear(2 * width, width))
        self.context, self.norm_first, self.branch = context, norm_first, branch
        self.mask = torch.full((context, context), -torch.inf if causal else 0.0).triu(1)

    def attend(self, states: Tensor) -> Tensor:
        context, size = self.context, states.shape[-1] // HEADS
        heads = self.project(states).view(-1, context, 3, HEADS, size).permute(2, 0, 3, 1, 4)
        queries, keys, values = heads.flatten(1, 2)  # each [sequences * heads, context, size]
        mixed = torch.baddbmm(self.mask, queries, keys.mT, alpha=size**-0.5).softmax(-1) @ values
        return self.merge(mixed.view(-1, HEADS, context, size).transpose(1, 2).reshape_as(states))

    def forward(self, states: Tensor) -> Tensor:
        for layer in (self.attend, self.feed):
            if self.norm_first:
                states = states + self.branch(layer(normalise(states)))
            else:
                states = normalise(states + self.branch(layer(states)))
        return states


def normalise(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[-1:])


def per_run(configs: Sequence[Config], name: str, default: float | None = None) -> Tensor:
    """One hyperparameter, as [runs, 1, 1]."""
    return torch.as_tensor(column(configs, name, default))[..., None]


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
