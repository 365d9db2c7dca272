"""Takes a curve's level, amplitude and jitter out before diffusion, and puts them back after.

Real curves differ a thousandfold in how much they move and how noisy they are. With those sizes
given as conditions, the network only has to draw a shape of unit size, and a smooth curve comes
out smooth.
"""

from functools import cache

import torch
from torch import Tensor

TREND_DEGREE = 6
SMALLEST = 0.002
SIZES = 3


@cache
def _trend_projection(points: int) -> Tensor:
    time = torch.log1p(torch.arange(points, dtype=torch.float64) / (points / 8))
    powers = (2 * time / time[-1] - 1)[:, None] ** torch.arange(TREND_DEGREE + 1)
    basis = torch.linalg.qr(powers).Q
    return (basis @ basis.T).float()


def split_trend(curves: Tensor) -> tuple[Tensor, Tensor]:
    centred = curves - curves.mean(-1, keepdim=True)
    trend = centred @ _trend_projection(curves.shape[-1]).to(curves.device)
    return trend, centred - trend


def to_shapes(curves: Tensor) -> tuple[Tensor, Tensor]:
    """[curves, points] -> shapes, and [curves, SIZES]: level, log amplitude and log jitter."""
    trend, rest = split_trend(curves)
    amplitude, jitter = (
        (part.square().mean(-1, keepdim=True) + SMALLEST**2).sqrt() for part in (trend, rest)
    )
    sizes = torch.cat([curves.mean(-1, keepdim=True), amplitude.log(), jitter.log()], -1)
    return trend / amplitude + rest / jitter, sizes


def from_shapes(shapes: Tensor, sizes: Tensor) -> Tensor:
    trend, rest = split_trend(shapes)
    level, log_amplitude, log_jitter = sizes.split(1, -1)
    return level + trend * log_amplitude.exp() + rest * log_jitter.exp()
