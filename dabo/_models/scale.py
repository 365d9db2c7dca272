"""The history's own scale, which makes every forecast blind to the metric's unit and offset."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

FINENESS = 0.02
"""The share of the spread below which the scale is linear. Beyond it, it is logarithmic."""
TYPICAL = math.asinh(1 / FINENESS)
"""Where a typical value lands. The best value lands on 0."""
LIMIT = 10.0
"""Where diverged runs and wild outliers land: 220 spreads from the best."""
DETAIL = 0.003
"""The smallest move on the scale that tokens and value forecasts resolve."""


@dataclass(frozen=True)
class Scale:
    """`asinh((value - best) / (FINENESS * spread))` for each task of a batch. Lower is better."""

    best: Tensor
    spread: Tensor

    @classmethod
    def of(cls, curves: Tensor) -> "Scale":
        """Fit to curves [tasks, runs, points], where a short run repeats its latest value."""
        best = curves.nan_to_num(math.inf, math.inf, math.inf).amin((1, 2))
        best = torch.where(best.isfinite(), best, 0.0)
        gaps = torch.cat([curves[..., 0], curves[..., -1]], 1) - best[:, None]
        gaps = torch.where(gaps.isfinite(), gaps, math.nan)
        # Where most runs tie with the best, the others set the spread; where all do, its size.
        spread = torch.where(best == 0, 1.0, 0.25 * best.abs())
        for values in (torch.where(gaps > 0, gaps, math.nan), gaps):
            median = values.nanquantile(0.5, dim=1, interpolation="higher")
            spread = torch.where(median > 0, median, spread)
        return cls(best, spread)

    def squash(self, values: Tensor) -> Tensor:
        """Map values [tasks, ...] onto the scale. NaN and either infinity count as the worst."""
        best, unit = self._like(values)
        ratio = ((values - best) / unit).clamp(-math.sinh(LIMIT), math.sinh(LIMIT))
        return torch.where(values.isfinite(), fast_asinh(ratio), LIMIT)

    def restore(self, squashed: Tensor) -> Tensor:
        best, unit = self._like(squashed)
        return best + unit * squashed.to(best.dtype).sinh()

    def _like(self, values: Tensor) -> tuple[Tensor, Tensor]:
        shape = (-1,) + (1,) * (values.dim() - 1)
        return self.best.view(shape), FINENESS * self.spread.view(shape)


def level(squashed: Tensor) -> Tensor:
    """A value on the scale as a feature of about unit size."""
    return (squashed - 4) / 2


def detail(gap: Tensor) -> Tensor:
    """The same for a difference of two, which may be tiny or large."""
    return fast_asinh(gap / DETAIL) / 4


def fast_asinh(values: Tensor) -> Tensor:
    """`asinh` from kernels that torch vectorises on the CPU, which its own is not."""
    size = values.abs()
    return (size + (size * size + 1).sqrt()).log().copysign(values)
