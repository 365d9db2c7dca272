"""Datasets of single curves for CD-PFN to learn from, one for each kind of prior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dabo.training.priors.diffusion.curve_model import read_shard
from dabo.training.priors.parametric import ParametricPrior
from dabo.training.priors.real import RealPrior
from dabo.training.priors.steady import steady_curves
from dabo.training.rng import BatchRng

LONGEST = 200
PARAMETRIC_POOL = 16
STEADY_SHARE = 0.5
"""Of the parametric curves, those that settle or follow a power law."""


@dataclass(frozen=True)
class CurveDataset:
    curves: Tensor
    """[curves, points]. Lower is better: losses lie above zero, and negated scores below it."""
    lengths: Tensor
    weights: Tensor
    """Cumulative, ending at 1."""

    @classmethod
    def of(cls, groups: Sequence[tuple[Tensor, float]]) -> "CurveDataset":
        """From groups of curves, each with its total weight. A curve ends at its first NaN."""
        longest = max(curves.shape[1] for curves, _ in groups)
        padded = torch.cat(
            [functional.pad(c, (0, longest - c.shape[1]), value=torch.nan) for c, _ in groups]
        )
        lengths = padded.isfinite().cummin(1).values.sum(1)
        weights = torch.cat([torch.full((len(c),), w / len(c)) for c, w in groups]).double()
        cumulative = (weights * (lengths >= 2)).cumsum(0)
        return cls(padded.nan_to_num(0, 0, 0), lengths, cumulative / cumulative[-1])

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """[count, LONGEST] curves, and their lengths."""
        picks = torch.rand(count, generator=generator, dtype=torch.float64)
        rows = torch.searchsorted(self.weights, picks, right=True)
        curves = self.curves[rows]
        return functional.pad(curves, (0, LONGEST - curves.shape[1])), self.lengths[rows]


def diffusion_curves(shards: Sequence[Path]) -> CurveDataset:
    return CurveDataset.of([(read_shard(path), 1.0) for path in shards])


def real_curves(real: RealPrior) -> CurveDataset:
    groups = []
    for task, weight in zip(real.tasks, real.weights.tolist(), strict=True):
        stride = -(-int(np.quantile(task.lengths, 0.75)) // LONGEST)
        curves = torch.from_numpy(task.curves[:, stride - 1 :: stride][:, :LONGEST].copy())
        forms = [curves] if real.plain else list(_forms(curves))
        groups += [(form, weight / len(forms)) for form in forms]
    return CurveDataset.of(groups)


def _forms(curves: Tensor) -> Iterator[Tensor]:
    """The same runs as others would have logged them: accuracy as error, perplexity as loss."""
    yield curves
    finite = curves[curves.isfinite()]
    if finite.min() >= -1 and finite.max() <= 0:
        yield 1 + curves
    elif finite.min() > 2:
        yield curves.log()


def parametric_curves(count: int, generator: torch.Generator) -> CurveDataset:
    """The parametric prior has no meaningful zero, so each task gets one as a loss or a score."""
    groups, rng = [], BatchRng(32, generator)
    for _ in range(max(1, count // (rng.tasks * PARAMETRIC_POOL))):
        points = rng.count(10, LONGEST)
        times = torch.arange(1, points + 1) / points
        tasks = ParametricPrior().draw(rng.tasks, PARAMETRIC_POOL, times, generator)
        curves = tasks.curves.masked_fill(times > tasks.ends[..., None], torch.nan)
        gaps = curves - curves.nan_to_num(torch.inf).amin((1, 2), keepdim=True)
        start = gaps[..., :1].nanquantile(0.8, 1, keepdim=True)
        losses = gaps + start * rng.log_uniform(0.03, 3)
        scores = (gaps - start * (1 + rng.log_uniform(0.05, 3))).minimum(-0.02 * start)
        groups.append((torch.where(rng.flip(0.6), losses, scores).flatten(0, 1), 1 - STEADY_SHARE))
        steady = steady_curves(rng.count(30, LONGEST), BatchRng(len(groups[-1][0]), generator))
        groups.append((steady, STEADY_SHARE))
    return CurveDataset.of(groups)
