"""Random search spaces, and smooth random functions over them."""

import torch
from torch import Tensor

from dabo.training.rng import BatchRng

WAVES = 12
CLUSTERS = 5


def random_points(rng: BatchRng, pool: int, keys: int) -> Tensor:
    """[tasks, pool, keys] in the unit cube. In some tasks many are variations on a few others, as
    a search's proposals are."""
    points = rng.uniform(shape=(pool, keys))
    parents = rng.uniform(0, CLUSTERS, (pool, 1)).long().expand(-1, -1, keys)
    moves = rng.normal((pool, keys)) * rng.log_uniform(0.03, 0.3, (pool, 1))
    varied = (rng.uniform(shape=(CLUSTERS, keys)).gather(1, parents) + moves).clamp(0, 0.9999)
    return torch.where(rng.uniform(shape=(pool, 1)) < rng.uniform(-0.6, 0.7), varied, points)


def random_configs(rng: BatchRng, pool: int) -> Tensor:
    """[tasks, pool, columns] of continuous, stepped, conditional and categorical parameters."""
    parameters = rng.count(2, 10) if rng.scalar() < 0.75 else rng.count(1, 40)
    kind = rng.scalar()
    share = 0 if kind < 0.55 else rng.scalar(0.1, 0.6) if kind < 0.87 else 1
    categorical = min(round(parameters * share), 12)
    numeric = parameters - categorical

    ranks, choosers = random_points(rng, pool, parameters).split([numeric, categorical], -1)
    steps = rng.uniform(2, 7, (1, numeric)).floor()
    stepped = rng.uniform(shape=(1, numeric)) < rng.uniform().pow(3)
    ranks = torch.where(stepped, ((ranks * steps).floor() + 0.5) / steps, ranks) - 0.5
    absent = rng.flip(0.04, (1, numeric)) & (ranks.roll(1, -1) > 0)
    columns = [ranks.masked_fill(absent, 0)]
    for key in range(categorical):
        choices = rng.count(2, 8)
        picks = (choosers[..., key, None] * choices).floor()
        one_hot = 0.5 * ((picks == torch.arange(choices)).float() - 1 / choices)
        columns.append(one_hot[..., :1] if choices == 2 else one_hot)
    return torch.cat(columns, -1)


class Landscape:
    """Functions of the same configurations, which agree on how much each column matters."""

    def __init__(self, rng: BatchRng, configs: Tensor) -> None:
        self.rng = rng
        self.configs = configs
        columns = (configs.shape[-1], 1)
        useful = rng.uniform(shape=columns) < rng.uniform(0.4, 1.6)
        self.importance = (rng.normal(columns) * rng.uniform(0.2, 1.1)).exp() * (useful + 0.02)

    def trends(self, count: int) -> Tensor:
        """[tasks, pool, count]: linear functions, each led by a few columns."""
        return standardise(self.configs @ self._weights(count))

    def fields(self, count: int) -> Tensor:
        """[tasks, pool, count]: slopes, bowls and cliffs, with interactions and seed noise."""
        rng, x = self.rng, self.configs
        columns = (1, x.shape[-1])
        # A parameter that is sampled on a linear scale often acts on a logarithmic one.
        rising = x * rng.normal(columns).sign()
        slopes = torch.where(rng.flip(0.25, columns), (0.51 + rising).log() / 3, rising)
        bowl = 3 * (x - rng.uniform(-0.45, 0.45, columns)).square()
        weights = self._weights(count)
        weights = torch.where(rng.flip(0.6, (x.shape[-1], count)), weights.abs(), weights)
        bowls = self._weights(count).abs() * rng.log_uniform(0.05, 2, (1, count))
        additive = standardise(slopes @ weights + bowl @ bowls)
        phases = self.trends(WAVES) * rng.log_uniform(0.4, 2.5) + rng.uniform(0, 7, (1, WAVES))
        waves = standardise(phases.cos() @ rng.normal((WAVES, count)))
        seeds = rng.normal((x.shape[1], count)) * rng.log_uniform(0.01, 0.4)
        return standardise(additive + waves * rng.log_uniform(0.08, 1.2) + seeds)

    def column(self) -> Tensor:
        """[tasks, pool, 1]: one hyperparameter, from 0 to 1."""
        count, pool = self.configs.shape[-1], self.configs.shape[1]
        which = self.rng.uniform(0, count).long().clamp(max=count - 1).expand(-1, pool, -1)
        return 0.5 + self.configs.gather(-1, which) * self.rng.normal().sign()

    def gate(self) -> Tensor:
        """[tasks, pool, 1]: near 0 where one of a few parameters is too large to learn."""
        rng, gates = self.rng, (1, 3)
        which = rng.uniform(0, self.configs.shape[-1], gates).long()
        which = which.clamp(max=self.configs.shape[-1] - 1).expand(-1, self.configs.shape[1], -1)
        excess = standardise(self.configs.gather(-1, which)) * rng.normal(gates).sign()
        excess = excess + self.trends(3) * rng.uniform(0, 0.5) - rng.uniform(-0.5, 1.4, gates)
        opening = torch.sigmoid(-excess * rng.log_uniform(2, 10, gates))
        return torch.where(rng.flip(0.75, gates), opening, 1).prod(-1, keepdim=True)

    def _weights(self, count: int) -> Tensor:
        draws = self.rng.normal((self.configs.shape[-1], count))
        return self.importance * draws * draws.abs().sqrt()


def standardise(values: Tensor) -> Tensor:
    """Zero mean and unit variance over each task's pool."""
    centred = values - values.mean(1, keepdim=True)
    return centred * (centred.square().mean(1, keepdim=True) + 1e-12).rsqrt()


def blend(first: Tensor, second: Tensor, correlation: Tensor) -> Tensor:
    """A standardised field with the given correlation to `first`."""
    return correlation * first + (1 - correlation.square()).sqrt() * second
