"""What a family's function is given: a cohort's settings, and the ways to train it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.dense.knobs import pick
from dabo.training.collect.dense.measures import MEASURES, Measure
from dabo.training.collect.descent import descend
from dabo.training.collect.layers import cross_entropy, per_run, squared_error
from dabo.training.collect.space import Config

Reports = Iterator[Tensor]
"""Every run's value after each step."""
DEFAULTS: Config = {
    "init_scale": 1.0,
    "dropout": 0.0,
    "label_smoothing": 0.0,
    "augmentation": 0.0,
    "activation": "relu",
    "norm": "none",
    "norm_first": True,
    "depth": 1,
}


def tensor(values: np.ndarray | Tensor) -> Tensor:
    """On the task's device, as 32-bit floats or as indices."""
    moved = torch.as_tensor(values)
    return moved.float() if moved.is_floating_point() else moved.long()


class Task:
    def __init__(
        self, configs: Sequence[Config], metric: str, examples: int, rng: np.random.Generator
    ) -> None:
        """Each run sees so many `examples` in a step. `rng` is for the data."""
        self.configs = [DEFAULTS | config for config in configs]
        self.runs, self.metric, self.rng = len(configs), metric, rng
        self.batch = min(config.get("batch_size", 1) for config in configs)
        self.steps, self.updates = self.most("epochs"), max(1, examples // self.batch)
        self._columns: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        """A hyperparameter, as [runs, 1, 1]."""
        if name not in self._columns:
            self._columns[name] = per_run(self.configs, name)
        return self._columns[name]

    def most(self, name: str) -> Any:
        return max(config[name] for config in self.configs)

    def varies(self, name: str) -> bool:
        return len({config[name] for config in self.configs}) > 1

    def mask(self, name: str) -> Tensor:
        """[runs, 1, most]: arrays have the largest size, and a run uses the first of it."""
        return (torch.arange(self.most(name)) < self[name]).float()

    def pick(self, *options: Any) -> Any:
        return pick(options, self.rng)

    def each(self, values: Tensor) -> Tensor:
        """The same values for every run."""
        return values.expand(self.runs, *values.shape)

    def measure(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return MEASURES[self.metric](outputs, _aligned(targets))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if targets.is_floating_point():
            return squared_error(outputs, targets)
        loss = cross_entropy(outputs, _aligned(targets))
        if not self.most("label_smoothing"):
            return loss
        return loss.lerp(-outputs.log_softmax(-1).mean((1, 2)), self["label_smoothing"].flatten())

    def train(
        self,
        model: nn.Module,
        loss: Callable[[], Tensor],
        validate: Callable[[], Tensor],
        shares: Mapping[str, Tensor] | None = None,
    ) -> Reports:
        for _ in descend(model, self.configs, loss, self.steps, self.updates, shares=shares):
            with torch.no_grad():
                values = validate()
            yield values

    def fit(
        self,
        model: nn.Module,
        examples: "LabelledData",
        loss: Measure | None = None,
        shares: Mapping[str, Tensor] | None = None,
    ) -> Reports:
        """Supervised training, where the last of an example's arrays is its target."""

        def score(measure: Measure, arrays: Sequence[Tensor]) -> Tensor:
            return measure(model(*arrays[:-1]), arrays[-1])

        return self.train(
            model,
            lambda: score(loss or self.loss, examples.batch()),
            lambda: score(self.measure, examples.validation),
            shares,
        )


class LabelledData:
    """Arrays with one example a row. The first `held_out` rows are for validation."""

    def __init__(self, task: Task, held_out: int, *arrays: np.ndarray | Tensor) -> None:
        self.shape = task.runs, task.batch
        self.training = [tensor(values[held_out:]) for values in arrays]
        self.validation = [task.each(tensor(values[:held_out])) for values in arrays]

    def batch(self) -> list[Tensor]:
        """Each run draws its own: [runs, batch, ...]."""
        rows = torch.randint(len(self.training[0]), self.shape)
        return [values[rows] for values in self.training]


def _aligned(targets: Tensor) -> Tensor:
    """A sequence has a label for each token."""
    return targets if targets.is_floating_point() else targets.flatten(1)
