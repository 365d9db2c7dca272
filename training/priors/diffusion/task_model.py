"""DABO's diffusion prior: learns how configurations shape real curves, and makes new tasks.

Each real task has a learned code. A new task is a new code, between those of two tasks of one
source, and its curves are drawn for new configurations.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dabo._models.dapfn.history import squared_distances
from dabo._models.scale import LIMIT
from dabo._storage.weights import load_weights
from dabo.training.data.labels import POINTS, TASK, difficulty_labels, label_columns, on_task_scale
from dabo.training.data.tables import read_table, to_lists, to_matrix, write_table
from dabo.training.priors.diffusion.conditions import (
    CODE_SIZE,
    DIFFICULTY_SIZE,
    Conditions,
    TaskUNet,
    TaskUNetConfig,
    Vocabulary,
)
from dabo.training.priors.diffusion.process import Examples, cosine, sample
from dabo.training.priors.diffusion.shapes import SIZES, from_shapes, to_shapes
from dabo.training.priors.landscapes import blend, random_points
from dabo.training.priors.real import RealPrior
from dabo.training.priors.tables import TablePrior, TaskRuns
from dabo.training.rng import BatchRng

KIND = "task-diffusion"
SHARD_KIND = "task-shard"
CURVES_A_CUT = 96
FAMILY = 4
"""So many tasks share their configurations, so that each can be the others' earlier run."""
SIGNALS = POINTS + 2 * SIZES
"""A curve's level, amplitude and jitter are drawn with its shape. Twice, as they matter most."""
_SIZE_CENTRE, _SIZE_WIDTH = torch.tensor([3.8, -1.2, -2.5]), torch.tensor([0.7, 1.0, 1.2])
_CODE_NOISE = 0.1
"""Codes are blurred in training, so that what lies around and between them is a task too."""
_DENSE = 200
"""A task with fewer runs says little of its landscape, and is drawn less."""
_ASIDE = 16
"""One run in so many is kept for validation: a source that was kept aside has no code."""
_FIXED_KEY = 0.15
_LOWEST = -2.5


class SyntheticTask(NamedTuple):
    configs: Tensor
    curves: Tensor
    """[pool, steps] on the task's scale."""


class Templates:
    """The real tasks, as the model sees them."""

    def __init__(self, real: RealPrior) -> None:
        self._real, self._vocabulary = real, Vocabulary(list(real.tasks))
        sizes = np.array([len(table.curves) for table in real.tables])
        self._weights = torch.from_numpy(real.weights * np.minimum(sizes / _DENSE, 1))
        self._sources = torch.tensor([self._vocabulary.sources.index(t.source) for t in real.tasks])
        self._curves = [_stretched(table) for table in real.tables]
        self._difficulty = torch.stack(
            [
                difficulty_labels(torch.from_numpy(table.configs[:64]), curves[:64])[0, TASK]
                for table, curves in zip(real.tables, self._curves, strict=True)
            ]
        )

    def network_config(self, channels: Sequence[int], patch: int) -> TaskUNetConfig:
        return TaskUNetConfig(
            SIGNALS,
            (2 * CODE_SIZE, DIFFICULTY_SIZE, 2 * channels[-1] // 3 * 2),
            tuple(channels),
            patch,
            token_width=min(channels[0], 128),
            sources=len(self._vocabulary.sources),
            tasks=len(self._curves),
            slots=len(self._vocabulary),
        )

    def examples(self, cuts: int, generator: torch.Generator, aside: bool = False) -> Examples:
        """As many curves from each cut, so that a task's weight does not depend on its size."""
        parts, vocabulary = [], self._vocabulary
        picks = torch.multinomial(self._weights, cuts, replacement=True, generator=generator)
        for task, count in zip(*picks.unique(return_counts=True), strict=True):
            rows = torch.arange(len(self._curves[task]))
            rows = rows[(rows % _ASIDE == 0) == aside]
            rows = rows[torch.arange(count * CURVES_A_CUT) % len(rows)]
            shapes, sizes = to_shapes(self._curves[task][rows])
            signals = torch.cat([shapes, ((sizes - _SIZE_CENTRE) / _SIZE_WIDTH).repeat(1, 2)], 1)
            noise = torch.randn(len(rows), CODE_SIZE + DIFFICULTY_SIZE, generator=generator)
            conditions = Conditions(
                torch.tensor([self._sources[task], task, task, 0]),
                _CODE_NOISE * noise[:, :CODE_SIZE],
                self._difficulty[task] + 0.3 * noise[:, CODE_SIZE:],
                vocabulary.slots[task][rows],
                vocabulary.ranks[task][rows],
            )
            parts.append((signals, conditions.joined()))
        return Examples(*map(torch.cat, zip(*parts, strict=True)))

    def compose(
        self, network: TaskUNet, count: int, pool: int, steps: int, generator: torch.Generator
    ) -> list[SyntheticTask]:
        """In families, whose codes lie near that of one real task."""
        rng, plans, conditions, noises = BatchRng(1, generator), [], [], []
        for done in range(0, count, FAMILY):
            task = int(torch.multinomial(self._weights, 1, generator=generator))
            configs, slots, ranks = self._new_configs(task, pool, rng)
            shared, reports = _related_noise(configs, rng), self._real.tables[task].lengths
            partners = self._weights * (self._sources == self._sources[task])
            for _ in range(min(FAMILY, count - done)):
                other = int(torch.multinomial(partners, 1, generator=generator))
                share = rng.scalar(0, 0.6)
                code = torch.tensor([self._sources[task], task, other, share])
                offset = rng.normal((CODE_SIZE,)) * _CODE_NOISE * rng.scalar(0.5, 2)
                difficulty = self._difficulty[task].lerp(self._difficulty[other], share)
                conditions.append(Conditions(code, offset, difficulty, slots, ranks).joined())
                noises.append(blend(shared, _related_noise(configs, rng), torch.tensor(0.5)))
                plans.append((configs, _places(int(np.median(reports)))))
        signals = sample(network, cosine, torch.cat(noises), torch.cat(conditions), steps)
        shapes, sizes = signals.nan_to_num(0).split([POINTS, 2 * SIZES], 1)
        sizes = sizes.unflatten(1, (2, -1)).mean(1) * _SIZE_WIDTH + _SIZE_CENTRE
        curves = from_shapes(shapes, sizes.clamp(max=torch.tensor([LIMIT, 1.5, 1.5])))
        drawn = zip(plans, curves.clamp(_LOWEST, LIMIT).split(pool), strict=True)
        return [SyntheticTask(configs, own[:, places]) for (configs, places), own in drawn]

    def _new_configs(self, task: int, pool: int, rng: BatchRng) -> tuple[Tensor, Tensor, Tensor]:
        """Encoded, and as slots and ranks. Each key has some real run's value; a few are fixed."""
        keys, columns = self._vocabulary.keys[task], self._real.keys[task]
        slots, ranks = self._vocabulary.slots[task], self._vocabulary.ranks[task]
        points = random_points(rng, pool, slots.shape[1])[0]
        fixed = rng.flip(_FIXED_KEY, (slots.shape[1],))[0] & (len(set(columns)) > 3)
        points = torch.where(fixed, points[:1], points)
        rows = (2 * slots + ranks).argsort(0).gather(0, (points * len(slots)).long())
        known = torch.tensor([key in keys for key in columns])
        places = [keys.index(key) if key in keys else 0 for key in columns]
        encoded = torch.from_numpy(self._real.tables[task].configs).gather(0, rows[:, places])
        return encoded * (known & ~fixed[places]), slots.gather(0, rows), ranks.gather(0, rows)


def _places(reports: int) -> np.ndarray:
    """Where a run's reports lie among the model's points."""
    return np.linspace(0, POINTS - 1, min(reports, POINTS)).round().astype(int)


def _stretched(table: TaskRuns) -> Tensor:
    """[runs, POINTS]: each run from its start to its own end, on its task's scale."""
    scaled = on_task_scale(torch.from_numpy(table.ratios)).nan_to_num(LIMIT).numpy()
    stretched = np.empty((len(scaled), POINTS), np.float32)
    for length in np.unique(table.lengths):
        places, rows = _places(length), table.lengths == length
        reports = np.linspace(0, length - 1, len(places)).round().astype(int)
        between = [np.interp(np.arange(POINTS), places, one) for one in np.eye(len(places))]
        stretched[rows] = scaled[rows][:, reports] @ np.array(between)
    return torch.from_numpy(stretched)


def _related_noise(configs: Tensor, rng: BatchRng) -> Tensor:
    """[pool, SIGNALS] of starting noise, which nearby configurations partly share."""
    pool = len(configs)
    distances = squared_distances(configs * rng.log_uniform(0.2, 1, (1, configs.shape[1])), pool)[0]
    closeness = (-distances.double() / (rng.scalar(0.1, 1) * distances.mean() + 1e-9)).exp()
    shared = torch.linalg.cholesky(closeness + 0.01 * torch.eye(pool)).float()
    share = torch.tensor([0.5 * rng.scalar() ** 2] * POINTS + [rng.scalar(0.2, 0.9)] * 2 * SIZES)
    return blend(
        shared @ rng.normal((pool, SIGNALS))[0], rng.normal((pool, SIGNALS))[0], share.sqrt()
    )


def load_task_unet(path: Path) -> TaskUNet:
    return load_weights(path, KIND, lambda config: TaskUNet(TaskUNetConfig(**config)))


def write_shard(path: Path, tasks: Sequence[SyntheticTask]) -> None:
    """One row a curve."""
    columns = {
        "task": np.repeat(np.arange(len(tasks), dtype=np.int32), len(tasks[0].curves)),
        "config": pa.concat_arrays([to_lists(task.configs.half().numpy()) for task in tasks]),
        "curve": pa.concat_arrays([to_lists(task.curves.numpy()) for task in tasks]),
    }
    write_table(path, SHARD_KIND, columns | label_columns(tasks))


def read_shard(path: Path) -> list[SyntheticTask]:
    table = read_table(path, SHARD_KIND)
    pool = len(table) // (table["task"][-1].as_py() + 1)
    parts = (table.slice(start, pool) for start in range(0, len(table), pool))
    return [
        SyntheticTask(*(torch.from_numpy(to_matrix(part[name])) for name in ("config", "curve")))
        for part in parts
    ]


class DiffusionPrior(TablePrior):
    """Draws from the tasks in the shards."""

    def __init__(self, shards: Sequence[Path]) -> None:
        tables = []
        for configs, scaled in (task for path in shards for task in read_shard(path)):
            curves, lengths = scaled.sinh().numpy(), np.full(len(scaled), scaled.shape[1])
            tables.append(TaskRuns(configs.float().numpy(), curves, curves, lengths))
        spaces = [hash(table.configs.tobytes()) for table in tables]
        super().__init__(tables, np.ones(len(tables)), spaces)
