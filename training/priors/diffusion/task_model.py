"""DABO's diffusion prior: learns curves from real tasks, and composes whole new tasks of them."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dabo._models.scale import FINENESS, LIMIT
from dabo.training.data.labels import POINTS, difficulty_labels, label_columns
from dabo.training.data.tables import read_table, to_lists, to_matrix, write_table
from dabo.training.priors.diffusion import conditions
from dabo.training.priors.diffusion.conditions import (
    BEST,
    EARLY,
    END,
    FIRST,
    JITTER,
    LATE,
    Template,
)
from dabo.training.priors.diffusion.placement import draw_fields, place, related_noise
from dabo.training.priors.diffusion.process import Examples, cosine, sample
from dabo.training.priors.diffusion.shapes import from_shapes
from dabo.training.priors.diffusion.unet import UNet, UNetConfig
from dabo.training.priors.landscapes import Landscape, blend, random_configs
from dabo.training.priors.real import RealPrior
from dabo.training.priors.tasks import (
    Tasks,
    as_ratios,
    augment,
    draw_time_power,
    resample,
    some_rows,
)
from dabo.training.rng import BatchRng

KIND = "task-diffusion"
SHARD_KIND = "task-shard"
PARTNERS = 4
FAMILY = 4
"""So many tasks share a landscape, so that each can be the others' earlier run."""


class SyntheticTask(NamedTuple):
    configs: Tensor
    curves: Tensor
    """[pool, POINTS] on the task's scale; NaN from a divergence onward."""


def network_config(channels: Sequence[int], patch: int) -> UNetConfig:
    return UNetConfig(POINTS, 1 + conditions.GUIDES, conditions.GROUPS, tuple(channels), patch)


def draw_examples(real: RealPrior, cuts: int, generator: torch.Generator) -> Examples:
    """As many curves from each cut, so that a task's weight does not depend on its size."""
    parts = []
    for _ in range(cuts):
        template = conditions.draw_template(real.cut(generator), generator)
        rows = torch.randperm(len(template.shapes), generator=generator).repeat(12)[:96]
        joined = conditions.join(template.task, template.config[rows], template.curve[rows])
        parts.append((template.shapes[rows], template.guides.expand(len(rows), -1, -1), joined))
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def compose_tasks(
    network: UNet, real: RealPrior, count: int, pool: int, steps: int, generator: torch.Generator
) -> list[SyntheticTask]:
    """In families. The members' fields and noise are correlated, and their templates siblings."""
    rng, tasks = BatchRng(1, generator), []
    for done in range(0, count, FAMILY):
        landscape = Landscape(rng, random_configs(rng, pool))
        fields, noise = draw_fields(landscape), related_noise(landscape)
        kinship = 1 - rng.log_uniform(0.01, 0.4)[0]
        for cut in real.family(min(FAMILY, count - done) - 1, generator):
            own = blend(fields, draw_fields(landscape), kinship)
            start = blend(noise, related_noise(landscape), kinship)
            template = conditions.draw_template(cut, generator)
            configs = landscape.configs[0]
            tasks.append(_compose(network, template, configs, own, start, steps, generator))
    return tasks


def _compose(
    network: UNet,
    template: Template,
    configs: Tensor,
    fields: Tensor,
    noise: Tensor,
    steps: int,
    generator: torch.Generator,
) -> SyntheticTask:
    """Lay a real task's spread of conditions over the fields, and sample each curve."""
    pool = len(configs)
    curve, finite_points = _blend(template, pool, generator)
    first, early, end, best = (conditions.value_at(curve, at) for at in (FIRST, EARLY, END, BEST))
    timing = curve[:, LATE] - curve[:, END]
    order = place(torch.stack([best, first, curve[:, JITTER], early, timing], 1), fields)
    curve, finite_points = curve[order], finite_points[order]

    labels = difficulty_labels(configs, torch.stack([first, end], 1)[order].clamp(0, LIMIT))
    config = conditions.config_conditions(labels, best[order])
    # A U-Net from before the last conditions were added reads only the first ones.
    joined = conditions.join(template.task, config, curve)[:, : sum(network.config.groups)]
    guides = template.guides.expand(pool, -1, -1)
    shapes = sample(network, cosine, noise, guides, joined, steps)
    curves = from_shapes(shapes, curve[:, conditions.SIZE_COLUMNS]).clamp(max=LIMIT)
    diverged = torch.arange(POINTS) >= finite_points[:, None]
    return SyntheticTask(configs, curves.masked_fill(diverged, torch.nan))


def _blend(template: Template, pool: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """New conditions, each between two similar real ones: clusters and their gaps survive."""
    runs = len(template.curve)
    key = template.curve[:, : BEST + 1] * torch.tensor([4, 1, 1, 0.5, 0.5, 0.5])
    similar = torch.cdist(key, key).topk(PARTNERS + 1, largest=False).indices[:, 1:]
    rows = torch.randperm(runs, generator=generator).repeat(pool // runs + 1)[:pool]
    partners = similar[rows, torch.randint(PARTNERS, (pool,), generator=generator)]
    share = 0.5 * torch.rand(pool, 1, generator=generator)
    return template.curve[rows].lerp(template.curve[partners], share), template.finite_points[rows]


def write_shard(path: Path, tasks: Sequence[SyntheticTask]) -> None:
    """One row a curve."""
    columns = {
        "task": np.repeat(np.arange(len(tasks), dtype=np.int32), len(tasks[0].curves)),
        "config": pa.concat_arrays([to_lists(task.configs.half().numpy()) for task in tasks]),
        "curve": to_lists(torch.cat([task.curves for task in tasks]).numpy()),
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


class DiffusionPrior:
    """Draws from the tasks in the shards."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self.tasks = [task for path in shards for task in read_shard(path)]
        alike = groupby(self.tasks, lambda task: task.configs.numpy().tobytes())
        self._siblings = [
            family[:place] + family[place + 1 :] or family
            for family in (list(members) for _, members in alike)
            for place in range(len(family))
        ]

    def draw(
        self,
        count: int,
        pool: int,
        times: Tensor,
        generator: torch.Generator,
        kin: Sequence[int] = (),
    ) -> Tasks:
        picks = torch.randint(len(self.tasks), (count,), generator=generator).tolist()
        size = len(self.tasks[0].curves)
        rows = [some_rows(size, wanted, generator) for wanted in (min(pool, size), *kin)]
        families = [[self.tasks[pick], *self._siblings[pick] * len(kin)] for pick in picks]
        parts = [list(zip(family, rows, strict=False)) for family in families]
        curves = torch.cat([task.curves[own] for family in parts for task, own in family])
        curves = resample(curves, times, generator, draw_time_power(generator))
        configs = [torch.cat([task.configs[own] for task, own in family]) for family in parts]
        drawn = augment(configs, curves.view(count, -1, len(times)), generator)
        rng = BatchRng(count, generator)
        room = rng.log_uniform(0.03, 5) / FINENESS
        return Tasks(drawn.configs, as_ratios(drawn.curves, room, rng))
