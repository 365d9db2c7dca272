"""The tasks that every prior draws, and the resampling and augmentation of stored curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dabo._models.scale import Scale
from dabo.training.rng import BatchRng

MOST_IRRELEVANT = 6


@dataclass(frozen=True)
class Tasks:
    """A batch of tuning problems, each a pool of configurations with their whole curves."""

    configs: Tensor
    """[tasks, pool, columns], as `dabo._space.encoding` makes them: centred, and 0 where unused."""
    curves: Tensor
    """[tasks, pool, points]. Lower is better, in any unit; NaN from a divergence onward."""
    ends: Tensor
    """[tasks, pool]: each run's planned length, as one of the times. Its curve then stays level."""

    def select(self, order: Tensor) -> "Tasks":
        """The trials [tasks, count] of each pool."""
        picked = torch.arange(len(order))[:, None], order
        return Tasks(self.configs[picked], self.curves[picked], self.ends[picked])


class Prior(Protocol):
    def draw(
        self,
        count: int,
        pool: int,
        times: Tensor,
        generator: torch.Generator,
        kin: Sequence[int] = (),
    ) -> Tasks:
        """Draw `count` tasks of up to `pool` curves in random order, seen at `times` in (0, 1].

        Each pool is followed by so many curves of each of its `kin`: tasks in the same space.
        """
        ...


def mixed_tasks(
    priors: Sequence[tuple[Prior, float]],
    count: int,
    pool: int,
    times: Tensor,
    generator: torch.Generator,
    kin: Sequence[int] = (),
) -> Tasks:
    """From the priors, by their shares. The first one drawn sets the size of the pools."""
    shares = torch.tensor([share for _, share in priors], dtype=torch.float32)
    picks = torch.multinomial(shares, count, replacement=True, generator=generator).tolist()
    parts: list[Tasks] = []
    for index in dict.fromkeys(picks):
        drawn = priors[index][0].draw(picks.count(index), pool, times, generator, kin)
        if not parts or drawn.ends.shape[1] == pool + sum(kin):
            parts.append(drawn)
            pool = drawn.ends.shape[1] - sum(kin)
    widest = max(part.configs.shape[-1] for part in parts)
    return Tasks(
        torch.cat([functional.pad(p.configs, (0, widest - p.configs.shape[-1])) for p in parts]),
        torch.cat([part.curves for part in parts]),
        torch.cat([part.ends for part in parts]),
    )


def resample(
    curves: Tensor, times: Tensor, generator: torch.Generator, power: float = 1.0
) -> Tensor:
    """[curves, points] of evenly spaced reports, read at `times` in (0, 1] warped by `power`.

    Interpolation alone would teach a forecaster that curves are straight between reports, so
    where times are denser than the points, the variance it removes is put back as noise.
    """
    last = curves.shape[1] - 1
    first = (times[0] * curves.shape[1] - 1).clamp(min=0)
    progress = (times - times[0]) / (1 - times[0]).clamp(min=1e-9)
    positions = first + (last - first) * progress**power
    if len(positions) <= last + 1 and len(positions.round().unique()) == len(positions):
        return curves[:, positions.round().long()]
    left = positions.floor().long().clamp(0, last - 1)
    share = positions - left
    values = torch.lerp(curves[:, left], curves[:, left + 1], share)
    if last < 3:
        return values
    # Noise makes neighbouring second differences change sign, and a smooth bend does not.
    bends = curves.diff(n=2)
    variance = (-bends[:, :-1] * bends[:, 1:] / 4).clamp(min=0).nan_to_num(0, posinf=0)
    lost = functional.pad(variance, (1, 1))[:, left] * (share * (1 - share)).clamp(min=0)
    noisy = values + lost.sqrt() * torch.randn(values.shape, generator=generator)
    # The noise must not invent a record, at either end of the curve's range.
    lowest = curves.nan_to_num(torch.inf).amin(1, keepdim=True)
    highest = curves.nan_to_num(-torch.inf).amax(1, keepdim=True)
    return noisy.clamp(lowest, highest)


def draw_time_power(rng: np.random.Generator) -> float:
    return math.exp(rng.uniform(-0.3, 0.5)) if rng.random() < 0.35 else 1.0


def augment(
    configs: Sequence[Tensor], curves: Tensor, generator: torch.Generator, vary: bool = True
) -> Tasks:
    """Warp each task's values on its own scale, and add irrelevant columns."""
    count, pool, _ = curves.shape
    stretch = torch.exp(0.15 * vary * torch.randn(count, 1, 1, generator=generator))
    added = torch.randint(-3 * MOST_IRRELEVANT, MOST_IRRELEVANT + 1, (count,), generator=generator)
    extras = added.clamp(min=0) * vary
    widest = int((torch.tensor([columns.shape[1] for columns in configs]) + extras).max())
    padded = torch.zeros(count, pool, widest)
    for task, (columns, extra) in enumerate(zip(configs, extras.tolist(), strict=True)):
        width = columns.shape[1]
        padded[task, :, :width] = columns
        if extra:
            irrelevant = torch.rand(pool, extra, generator=generator) - 0.5
            padded[task, :, width : width + extra] = irrelevant
    warped = (
        (Scale.of(curves).squash(curves) * stretch).sinh().masked_fill(curves.isnan(), math.nan)
    )
    return Tasks(padded, warped, torch.ones(count, pool))


def as_ratios(curves: Tensor, room: Tensor, rng: BatchRng) -> Tensor:
    """Most tasks as the engine shows a metric with a bound, which lies `room` below their best."""
    gaps = curves - curves.nan_to_num(torch.inf).amin((1, 2), keepdim=True)
    return torch.where(rng.flip(0.6), (gaps + room).log(), curves)
