"""The prior that is made of recorded tasks, real or generated: random cuts of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dabo.training.data.corpus import MIN_RUNS, MIN_STEPS
from dabo.training.priors.tasks import Tasks, augment, draw_time_power, resample

SHORTEST_CUT = 10
RATIO_SHARE = 0.85
"""Of the tasks, those shown as the engine shows a metric with an evident bound."""
_MOST_STRETCH = 1.6
"""A task is seldom read at more than this many points for each of its reports."""


@dataclass(frozen=True)
class TaskRuns:
    """One task. Lower is better, and NaN marks a divergence."""

    configs: np.ndarray
    """[runs, columns], encoded."""
    curves: np.ndarray
    """[runs, steps]. A short run repeats its last value."""
    ratios: np.ndarray
    """The same, as the engine shows them."""
    lengths: np.ndarray
    planned: bool = False
    """Whether its configuration sets a run's length. If not, a short run says nothing more."""


@dataclass(frozen=True)
class Cut:
    """Some runs of one task, all known up to the same step or to their own planned end."""

    configs: Tensor
    curves: Tensor
    ends: Tensor


class TablePrior:
    """Unless `plain`, a task is cut short, narrowed to a part of its space, and warped."""

    def __init__(
        self,
        tables: Sequence[TaskRuns],
        weights: np.ndarray,
        spaces: Sequence[object],
        plain: bool = False,
    ) -> None:
        """Tasks of equal `spaces` are siblings."""
        self.tables, self.weights, self.plain = tables, weights, plain
        self._sizes = np.array([len(table.curves) for table in tables])
        self._steps = np.array([np.median(table.lengths) for table in tables])
        self._continuous = [
            np.flatnonzero([len(np.unique(column)) > 8 for column in table.configs.T])
            for table in tables
        ]
        members: dict[object, list[int]] = {}
        for index, space in enumerate(spaces):
            members.setdefault(space, []).append(index)
        self.siblings = [
            [other for other in members[space] if other != index] or [index]
            for index, space in enumerate(spaces)
        ]
        """For each task, the others of its space, or else itself."""

    def cut(self, count: int, generator: torch.Generator) -> Cut:
        """So many runs of a random task, as they were recorded, up to a step that all reached."""
        rng = _numpy_rng(generator)
        table = self.tables[rng.choice(len(self.tables), p=self.weights / self.weights.sum())]
        steps = self._known_steps(table, rng.random(3), MIN_RUNS, 1)
        rows = rng.choice(np.flatnonzero(table.lengths >= steps), count)
        configs, curves = map(torch.from_numpy, (table.configs[rows], table.curves[rows, :steps]))
        return Cut(configs, curves, torch.ones(count))

    def draw(
        self,
        count: int,
        pool: int,
        times: Tensor,
        generator: torch.Generator,
        kin: Sequence[int] = (),
    ) -> Tasks:
        rng = _numpy_rng(generator)
        weights = self.weights * np.minimum(1, _MOST_STRETCH * self._steps / len(times)) ** 4
        first = rng.choice(len(weights), p=weights / weights.sum())
        pool = min(pool, self._sizes[first])
        weights = weights * (self._sizes >= pool)
        picks = [first, *rng.choice(len(weights), count - 1, p=weights / weights.sum())]
        tasks = [self._family(index, pool, kin, times, rng, generator) for index in picks]
        configs, curves, ends = zip(*tasks, strict=True)
        drawn = augment(configs, torch.stack(curves), generator, vary=not self.plain)
        points = torch.searchsorted(times, torch.stack(ends) - 1e-6).clamp(max=len(times) - 1)
        return Tasks(drawn.configs, drawn.curves, times[points])

    def _family(
        self,
        index: int,
        pool: int,
        kin: Sequence[int],
        times: Tensor,
        rng: np.random.Generator,
        generator: torch.Generator,
    ) -> tuple[Tensor, ...]:
        """Configurations, curves and ends: of the pool, then of each of the kin, from a sibling."""
        draws, ratios = rng.random(3), self.plain or rng.random() < RATIO_SHARE
        power = 1.0 if self.plain or self.tables[index].planned else draw_time_power(rng)
        relatives = rng.choice(self.siblings[index], len(kin)).tolist() if kin else []
        parts = []
        for member, size in zip([index, *relatives], [pool, *kin], strict=True):
            table, steps = self.tables[member], self.tables[member].curves.shape[1]
            if not table.planned:
                steps = self._known_steps(table, draws, size, len(times))
            rows = np.flatnonzero(table.planned | (table.lengths >= steps))
            configs = table.configs[rows]
            if not (self.plain or kin) and len(rows) > 1.2 * size and rng.random() < 0.6:
                ranks = table.curves[rows, steps - 1].argsort()
                kept, configs = _narrowed(configs, self._continuous[member], ranks, size, rng)
                rows = rows[kept]
            chosen = np.resize(rng.permutation(len(rows)), size)
            curves = (table.ratios if ratios else table.curves)[rows[chosen], :steps]
            ends = np.minimum(table.lengths[rows[chosen]] / steps, 1).astype(np.float32)
            seen = resample(torch.from_numpy(curves), times, generator, power)
            parts.append((torch.from_numpy(configs[chosen]), seen, torch.from_numpy(ends)))
        return tuple(map(torch.cat, zip(*parts, strict=True))) if kin else parts[0]

    def _known_steps(self, table: TaskRuns, draws: np.ndarray, fewest: int, points: int) -> int:
        """A step that most runs reached, or for a long task sometimes an earlier one."""
        dropped, shortened, chance = draws
        lengths = np.sort(table.lengths)
        steps = int(lengths[max(0, min(int(dropped * 0.5 * len(lengths)), len(lengths) - fewest))])
        if chance < 0.35 and not self.plain:
            shortest = min(steps, max(SHORTEST_CUT, round(0.8 * points)))
            steps = max(round(steps * 0.2**shortened), shortest, MIN_STEPS)
        return steps


def _narrowed(
    configs: np.ndarray,
    continuous: np.ndarray,
    ranks: np.ndarray,
    fewest: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows within tighter ranges of a few keys, and their encoding there.

    Half the time the ranges lie around a good run, as a user's second search would.
    """
    if not len(continuous):
        return np.arange(len(configs)), configs
    keys = rng.permutation(continuous)[: rng.integers(1, 4)]
    centre = ranks[int(rng.random() * len(ranks) * rng.choice([0.1, 1]))]
    distances = np.abs(configs[:, keys] - configs[centre, keys]).max(1)
    kept = distances.argsort()[: round(fewest * (len(configs) / fewest) ** rng.random())]
    narrow = configs[kept]
    low, high = narrow[:, keys].min(0), narrow[:, keys].max(0)
    narrow[:, keys] = (narrow[:, keys] - (low + high) / 2) / (high - low + 1e-6)
    narrow[:, (narrow == narrow[0]).all(0)] = 0
    return kept, narrow


def _numpy_rng(generator: torch.Generator) -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
