"""The one training loop: gradient descent on a cohort, each run with its own settings.

One tiny network spends its time in Python. A cohort of them, as one batched matrix product,
spends it on arithmetic. The runs share no weights, minibatches or optimiser state.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.layers import cross_entropy, per_run
from dabo.training.collect.optimiser import CohortOptimiser
from dabo.training.collect.schedules import learning_rates
from dabo.training.collect.space import Config


def descend(
    model: nn.Module,
    configs: Sequence[Config],
    loss: Callable[[], Tensor],
    steps: int,
    updates: int,
    schedule: str = "constant",
    shares: Mapping[str, Tensor] | None = None,
) -> Iterator[None]:
    """Pauses after each step of `updates` updates. `loss` gives one value a run.

    A run with fewer `epochs` than `steps` has its whole schedule in those, and then rests. With
    `ema_rate`, the model holds a moving average of its weights during each pause.
    """
    rates = np.zeros((steps * updates, len(configs)))
    for run, config in enumerate(configs):
        own = config.get("epochs", steps) * updates
        rates[:own, run] = learning_rates(config, own, schedule)
    optimiser = CohortOptimiser(model, configs, rates, shares)
    weights, ema_rate = optimiser.weights, per_run(configs, "ema_rate", 0.0)[:, 0]
    average = weights.clone() if configs[0].get("ema_rate") else weights
    for _ in range(steps):
        model.train()
        for _ in range(updates):
            optimiser.step(loss())
            if average is not weights:
                average.lerp_(weights, ema_rate)
        model.eval()
        latest = weights.clone()
        weights.copy_(average)
        yield
        weights.copy_(latest)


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
