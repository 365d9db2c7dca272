"""DABO's diffusion prior: learns curves from real tasks, and composes whole new tasks of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dabo.scale import LIMIT
from dabo.training.diffusion import conditions
from dabo.training.diffusion.conditions import BEST, END, FIRST, JITTER, Template, draw_template
from dabo.training.diffusion.placement import place, related_noise
from dabo.training.diffusion.process import Examples, cosine, sample
from dabo.training.diffusion.shapes import POINTS, from_shapes
from dabo.training.diffusion.unet import UNet, UNetConfig
from dabo.training.labels import difficulty_labels
from dabo.training.landscapes import Dice, Landscape, random_configs
from dabo.training.real import RealPrior

KIND = "task-diffusion"
PARTNERS = 4


@dataclass(frozen=True)
class SyntheticTask:
    configs: Tensor
    curves: Tensor
    """[pool, POINTS] on the task's scale; NaN from a divergence onward."""


def network_config(channels: Sequence[int], patch: int) -> UNetConfig:
    return UNetConfig(POINTS, 1 + conditions.GUIDES, conditions.GROUPS, tuple(channels), patch)


def draw_examples(real: RealPrior, cuts: int, generator: torch.Generator) -> Examples:
    """As many curves from each cut, so that a task's weight does not depend on its size."""
    parts = []
    for _ in range(cuts):
        template = draw_template(real, generator)
        rows = torch.randperm(len(template.shapes), generator=generator).repeat(12)[:96]
        told = conditions.join(template.task, template.config[rows], template.curve[rows])
        parts.append((template.shapes[rows], template.guides.expand(len(rows), -1, -1), told))
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def compose_task(
    network: UNet, real: RealPrior, pool: int, steps: int, generator: torch.Generator
) -> SyntheticTask:
    """Draw a landscape, lay a real task's spread of conditions over it, and sample each curve."""
    dice = Dice(1, generator)
    landscape = Landscape(dice, random_configs(dice, pool))
    configs = landscape.configs[0]
    template = draw_template(real, generator)
    curve, finite_points = _blend(template, pool, generator)
    first, end, best = (conditions.value_at(curve, mark) for mark in (FIRST, END, BEST))
    order = place(torch.stack([best, first, curve[:, JITTER]], 1), landscape)
    curve, finite_points = curve[order], finite_points[order]

    labels = difficulty_labels(configs, torch.stack([first, end], 1)[order].clamp(0, LIMIT))
    config = conditions.config_conditions(labels, best[order])
    told = conditions.join(template.task, config, curve)
    guides = template.guides.expand(pool, -1, -1)
    shapes = sample(network, cosine, related_noise(landscape), guides, told, steps)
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
