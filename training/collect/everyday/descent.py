"""The one training loop: gradient descent on a cohort, each run with its own settings.

One tiny network spends its time in Python. A cohort of them, as one batched matrix product,
spends it on arithmetic. The runs share no weights, minibatches or optimiser state.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.everyday.layers import cross_entropy, per_run
from dabo.training.collect.everyday.schedules import learning_rates
from dabo.training.collect.space import Config


class CohortOptimiser:
    """SGD with momentum where the space has `momentum`, and AdamW elsewhere."""

    def __init__(self, model: nn.Module, configs: Sequence[Config]) -> None:
        self.parameters = list(model.parameters())
        # The parameters become views of one [runs, weights] matrix, which is updated at once.
        self.weights = torch.cat([p.detach().flatten(1) for p in self.parameters], 1)
        views = self.weights.split([p[0].numel() for p in self.parameters], 1)
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        self.mean, self.square = torch.zeros(2, *self.weights.shape)
        self.momentum = per_run(configs, "momentum")[:, 0] if "momentum" in configs[0] else None
        self.decay = per_run(configs, "weight_decay", 0.0)[:, 0]
        self.beta1 = 1 - per_run(configs, "one_minus_beta1", 0.1)[:, 0]
        self.beta2 = 1 - per_run(configs, "one_minus_beta2", 0.001)[:, 0]
        self.updates = 0

    def step(self, losses: Tensor, rates: Tensor) -> None:
        gradients = torch.autograd.grad(losses.sum(), self.parameters)
        gradient = torch.cat([part.flatten(1) for part in gradients], 1)
        self.updates += 1
        if self.momentum is not None:
            self.mean.mul_(self.momentum).add_(gradient).addcmul_(self.weights, self.decay)
            self.weights.addcmul_(self.mean, -rates)
        else:
            self.mean.lerp_(gradient, 1 - self.beta1)
            self.square.lerp_(gradient.square_(), 1 - self.beta2)
            scale = (self.square / (1 - self.beta2**self.updates)).sqrt_().add_(1e-8)
            self.weights.mul_(1 - rates * self.decay)
            self.weights.addcmul_(self.mean / scale, -rates / (1 - self.beta1**self.updates))


def descend(
    model: nn.Module,
    configs: Sequence[Config],
    loss: Callable[[], Tensor],
    steps: int,
    updates: int,
    schedule: str = "constant",
) -> Iterator[None]:
    """Pauses after each step of `updates` updates. `loss` gives one value a run."""
    optimiser = CohortOptimiser(model, configs)
    rates = np.array([learning_rates(config, steps * updates, schedule) for config in configs])
    for step in torch.from_numpy(rates.T).float().reshape(steps, updates, -1, 1):
        model.train()
        for rate in step:
            optimiser.step(loss(), rate)
        model.eval()
        yield


@dataclass(frozen=True)
class SupervisedTask:
    build: Callable[[Sequence[Config]], nn.Module]
    inputs: Tensor
    targets: Tensor
    held_out: int
    """The first so many examples are for validation."""
    examples_per_step: int
    steps: int = 0
    """Where `epochs` is not a hyperparameter."""
    loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy
    metric: Callable[[Tensor, Tensor], Tensor] | None = None
    schedule: str = "constant"

    def __call__(self, configs: Sequence[Config]) -> Iterator[np.ndarray]:
        model, runs, batch = self.build(configs), len(configs), configs[0]["batch_size"]

        def score(measure: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> Tensor:
            inputs, targets = (
                values.index_select(0, rows.flatten()).unflatten(0, rows.shape)
                for values in (self.inputs, self.targets)
            )
            if not targets.is_floating_point():
                targets = targets.flatten(1)  # a sequence has a label for each token
            return measure(model(inputs), targets)

        def loss() -> Tensor:
            return score(self.loss, torch.randint(self.held_out, len(self.inputs), (runs, batch)))

        steps, updates = configs[0].get("epochs", self.steps), self.examples_per_step // batch
        for _ in descend(model, configs, loss, steps, updates, self.schedule):
            with torch.no_grad():
                values = score(
                    self.metric or self.loss, torch.arange(self.held_out).repeat(runs, 1)
                )
            yield values.numpy()
