"""Random search spaces, and smooth random functions over them."""

import math

import torch
from torch import Tensor

WAVES = 12


class Dice:
    """Draws from one generator, with one row for each task of a batch."""

    def __init__(self, tasks: int, generator: torch.Generator) -> None:
        self.tasks = tasks
        self.generator = generator

    def uniform(self, low: float = 0, high: float = 1, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return low + (high - low) * torch.rand(self.tasks, *shape, generator=self.generator)

    def log_uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return self.uniform(math.log(low), math.log(high), shape).exp()

    def normal(self, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return torch.randn(self.tasks, *shape, generator=self.generator)

    def flip(self, chance: float, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return self.uniform(shape=shape) < chance

    def scalar(self, low: float = 0, high: float = 1) -> float:
        """One number for the whole batch."""
        return low + (high - low) * torch.rand((), generator=self.generator).item()

    def count(self, low: int, high: int) -> int:
        """A log-uniform whole number from `low` to `high`, for the whole batch."""
        return min(high, int(math.exp(self.scalar(math.log(low), math.log(high + 1)))))


def random_configs(dice: Dice, pool: int) -> Tensor:
    """[tasks, pool, columns] of continuous, stepped, conditional and categorical parameters."""
    parameters = dice.count(4, 12) if dice.scalar() < 0.65 else dice.count(1, 40)
    kind = dice.scalar()
    share = 0 if kind < 0.55 else dice.scalar(0.1, 0.6) if kind < 0.87 else 1
    categorical = min(round(parameters * share), 12)
    numeric = parameters - categorical

    ranks = dice.uniform(shape=(pool, numeric))
    steps = dice.uniform(2, 7, (1, numeric)).floor()
    stepped = dice.uniform(shape=(1, numeric)) < dice.uniform().pow(3)
    ranks = torch.where(stepped, ((ranks * steps).floor() + 0.5) / steps, ranks) - 0.5
    absent = dice.flip(0.04, (1, numeric)) & (ranks.roll(1, -1) > 0)
    columns = [ranks.masked_fill(absent, 0)]
    for _ in range(categorical):
        choices = dice.count(2, 8)
        picks = dice.uniform(0, choices, (pool, 1)).floor()
        one_hot = 0.5 * ((picks == torch.arange(choices)).float() - 1 / choices)
        columns.append(one_hot[..., :1] if choices == 2 else one_hot)
    return torch.cat(columns, -1)


class Landscape:
    """Functions of the same configurations, which agree on how much each column matters."""

    def __init__(self, dice: Dice, configs: Tensor) -> None:
        self.dice = dice
        self.configs = configs
        columns = (configs.shape[-1], 1)
        useful = dice.uniform(shape=columns) < dice.uniform(0.4, 1.6)
        self.importance = (dice.normal(columns) * dice.uniform(0.2, 1.1)).exp() * (useful + 0.02)

    def trends(self, count: int) -> Tensor:
        """[tasks, pool, count]: linear functions, each led by a few columns."""
        return standardise(self.configs @ self._weights(count))

    def fields(self, count: int) -> Tensor:
        """[tasks, pool, count]: slopes, bowls and cliffs, with interactions and seed noise."""
        dice, x = self.dice, self.configs
        columns = (1, x.shape[-1])
        # A parameter that is sampled on a linear scale often acts on a logarithmic one.
        rising = x * dice.normal(columns).sign()
        slopes = torch.where(dice.flip(0.25, columns), (0.51 + rising).log() / 3, rising)
        bowl = 3 * (x - dice.uniform(-0.45, 0.45, columns)).square()
        weights = self._weights(count)
        weights = torch.where(dice.flip(0.6, (x.shape[-1], count)), weights.abs(), weights)
        bowls = self._weights(count).abs() * dice.log_uniform(0.05, 2, (1, count))
        additive = standardise(slopes @ weights + bowl @ bowls)
        phases = self.trends(WAVES) * dice.log_uniform(0.4, 2.5) + dice.uniform(0, 7, (1, WAVES))
        waves = standardise(phases.cos() @ dice.normal((WAVES, count)))
        seeds = dice.normal((x.shape[1], count)) * dice.log_uniform(0.01, 0.4)
        return standardise(additive + waves * dice.log_uniform(0.08, 1.2) + seeds)

    def gate(self) -> Tensor:
        """[tasks, pool, 1]: near 0 where one of a few parameters is too large to learn."""
        dice, gates = self.dice, (1, 3)
        which = dice.uniform(0, self.configs.shape[-1], gates).long()
        which = which.clamp(max=self.configs.shape[-1] - 1).expand(-1, self.configs.shape[1], -1)
        excess = standardise(self.configs.gather(-1, which)) * dice.normal(gates).sign()
        excess = excess + self.trends(3) * dice.uniform(0, 0.5) - dice.uniform(-0.5, 1.4, gates)
        opening = torch.sigmoid(-excess * dice.log_uniform(2, 10, gates))
        return torch.where(dice.flip(0.75, gates), opening, 1).prod(-1, keepdim=True)

    def _weights(self, count: int) -> Tensor:
        draws = self.dice.normal((self.configs.shape[-1], count))
        return self.importance * draws * draws.abs().sqrt()


def standardise(values: Tensor) -> Tensor:
    """Zero mean and unit variance over each task's pool."""
    centred = values - values.mean(1, keepdim=True)
    return centred * (centred.square().mean(1, keepdim=True) + 1e-12).rsqrt()


def blend(first: Tensor, second: Tensor, correlation: Tensor) -> Tensor:
    """A standardised field with the given correlation to `first`."""
    return correlation * first + (1 - correlation.square()).sqrt() * second
