"""Reads curves at other times than they were recorded, without smoothing their noise away."""

import torch
from torch import Tensor
from torch.nn import functional


def resample(curves: Tensor, positions: Tensor, generator: torch.Generator) -> Tensor:
    """[curves, points] at rising fractional indices -> [curves, positions].

    Interpolation alone would teach a forecaster that curves are straight between reports, so
    where positions are denser than the points, the variance it removes is put back as noise.
    """
    last = curves.shape[1] - 1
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


def positions_at(times: Tensor, points: int, power: float = 1.0) -> Tensor:
    """Where `times` in (0, 1] fall among `points` evenly spaced reports, warped by `power`."""
    first = (times[0] * points - 1).clamp(min=0)
    progress = (times - times[0]) / (1 - times[0]).clamp(min=1e-9)
    return first + (points - 1 - first) * progress**power
