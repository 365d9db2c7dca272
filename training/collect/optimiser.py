"""One optimiser for a cohort, in which each run follows its own rule.

SGD, Adam, RMSprop and Adagrad all divide a running mean of the gradient by the root of a running
square, and differ only in coefficients. Those are tabulated beforehand for every run and update, so
that a GPU never waits for the host.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.space import Config, column

DECOUPLED = ("adamw", "lion")
"""These shrink the weights directly. The others add the weight decay to the gradient."""


class Rule(NamedTuple):
    keep_mean: float
    add_mean: float
    keep_square: float = 0.0
    add_square: float = 0.0
    epsilon: float = 1.0


def _name(config: Config) -> str:
    return config.get("optimizer", "sgd" if "momentum" in config else "adamw")


def _rule(config: Config) -> Rule:
    first, second = config.get("one_minus_beta1", 0.1), config.get("one_minus_beta2", 0.001)
    epsilon = config.get("epsilon", 1e-8)
    adam = Rule(1 - first, first, 1 - second, second, epsilon)
    return {
        "sgd": Rule(config.get("momentum", 0.0), 1.0),
        "adam": adam,
        "adamw": adam,
        "rmsprop": Rule(0.0, 1.0, 0.99, 0.01, epsilon),
        "adagrad": Rule(0.0, 1.0, 1.0, 1.0, epsilon),
        "lion": Rule(0.99, 0.01),
    }[_name(config)]


def _coefficients(configs: Sequence[Config], rates: np.ndarray, parts: np.ndarray) -> Tensor:
    """[updates, coefficient, runs, 1]. A run moves once it has all the `parts` of its batch."""
    names = np.array([_name(config) for config in configs])
    keep_mean, add_mean, keep_square, add_square, epsilon = np.array(list(map(_rule, configs))).T
    update = np.arange(len(rates))[:, None]
    moves, count = (update + 1) % parts == 0, update // parts + 1
    adam = np.isin(names, ("adam", "adamw"))
    mean_bias = np.where(adam, 1 - keep_mean**count, 1)
    scale_bias = np.where(adam, 1 - keep_square**count, 1) ** 0.5
    decay = column(configs, "weight_decay", 0.0)[:, 0] * np.isin(names, DECOUPLED)
    table = [
        update % parts > 0,
        np.where(moves, keep_mean, 1),
        moves * add_mean,
        np.where(moves, keep_square, 1),
        moves * add_square,
        epsilon * scale_bias,
        1 - moves * rates * decay,
        moves * -rates * scale_bias / mean_bias,
    ]
    return torch.as_tensor(np.stack(table, 1)[..., None], dtype=torch.float32)


class CohortOptimiser:
    """`rates` is [updates, runs]. Each loss is of the cohort's smallest batch: a run with a larger
    one accumulates gradients. `shares` scales the rates of parameters whose names start so."""

    def __init__(
        self,
        model: nn.Module,
        configs: Sequence[Config],
        rates: np.ndarray,
        shares: Mapping[str, Tensor] | None = None,
    ) -> None:
        trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.parameters = list(trained.values())
        # The parameters become views of one [runs, weights] matrix, which is updated at once.
        self.weights = torch.cat([p.detach().flatten(1) for p in self.parameters], 1)
        sizes = [p[0].numel() for p in self.parameters]
        for parameter, view in zip(self.parameters, self.weights.split(sizes, 1), strict=True):
            parameter.data = view.view_as(parameter)
        self.mean, self.square, self.gradient = torch.zeros(3, *self.weights.shape)
        self.shares = torch.ones_like(self.weights) if shares else None
        for prefix, share in (shares or {}).items():
            assert self.shares is not None
            for name, view in zip(trained, self.shares.split(sizes, 1), strict=True):
                if name.startswith(prefix):
                    view.mul_(share.view(-1, 1))

        names = np.array([[_name(config)] for config in configs])
        batches = column(configs, "batch_size", 1)
        parts = batches // batches.min()
        decay = column(configs, "weight_decay", 0.0)
        self.coefficients = _coefficients(configs, rates, parts[:, 0])
        self.updates = 0
        self.adaptive = not np.isin(names, ("sgd", "lion")).all()
        self.part = torch.as_tensor(1 / parts) if parts.max() > 1 else None
        self.clip = _if_used(column(configs, "gradient_clip", 0.0))
        self.penalty = _if_used(decay * ~np.isin(names, DECOUPLED))
        self.lion = _if_used(names == "lion")
        self.lion_blend = torch.as_tensor(column(configs, "one_minus_beta1", 0.1))

    def step(self, losses: Tensor) -> None:
        carry, keep_mean, add_mean, keep_square, add_square, epsilon, shrink, rate = (
            self.coefficients[self.updates].unbind()
        )
        self.updates += 1
        gradients = torch.autograd.grad(losses.sum(), self.parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten(1) for part in gradients], 1)
        if self.part is not None:
            gradient = self.gradient.mul_(carry).addcmul_(gradient, self.part)
        if self.clip is not None:
            gradient = gradient * (self.clip / gradient.norm(dim=1, keepdim=True)).clamp_(max=1)
        if self.penalty is not None:
            gradient = gradient.addcmul(self.weights, self.penalty)
        if self.lion is not None:
            signs = self.mean.lerp(gradient, self.lion_blend).sign_()
        direction = self.mean.mul_(keep_mean).addcmul_(gradient, add_mean)
        if self.adaptive:
            self.square.mul_(keep_square).addcmul_(gradient * add_square, gradient)
            direction = direction / self.square.sqrt().add_(epsilon)
        if self.lion is not None:
            direction = signs.where(self.lion, direction)
        if self.shares is not None:
            direction = direction * self.shares
        self.weights.mul_(shrink).addcmul_(direction, rate)


def _if_used(values: np.ndarray) -> Tensor | None:
    return torch.as_tensor(values) if values.any() else None
