"""DA-LCE's difficulty proxy: the progress, non-linearity and volatility of one curve."""

import torch
from torch import Tensor

NAMES = ("progress", "nonlinearity", "volatility")

# (knee, mean, deviation) of asinh(feature / knee), rounded from whole curves of the real corpus.
_MOMENTS = ((1e-4, 3.8, 2.8), (1e-6, 9.3, 3.7), (1e-4, 5.7, 2.1))


def raw_dynamics(scores: Tensor, lengths: Tensor) -> Tensor:
    """[curves, 3]: the paper's equations 1 to 3, on the first `lengths` of each row of `scores`."""
    index = torch.arange(scores.shape[1], device=scores.device)
    seen, gaps = index < lengths[:, None], (lengths - 1).clamp(min=1)
    gain = scores.gather(1, lengths[:, None] - 1)[:, 0] - scores[:, 0]
    slope = (gain / gaps)[:, None]
    off_line = (scores - scores[:, :1] - slope * index).where(seen, 0)
    off_pace = (scores.diff() - slope).where(seen[:, 1:], 0)
    nonlinearity = off_line.square().sum(1) / lengths
    return torch.stack([gain / lengths, nonlinearity, (off_pace.square().sum(1) / gaps).sqrt()], 1)


def dynamics(losses: Tensor, lengths: Tensor | None = None) -> Tensor:
    """[curves, 3]: the standardised proxy of finite curves in any unit, where lower is better.

    Only the first `lengths` points count. They are turned so that higher is better, and scaled so
    that they and zero span one unit, which leaves an accuracy about as it is.
    """
    if lengths is None:
        lengths = torch.full(losses.shape[:1], losses.shape[1], device=losses.device)
    seen = losses.where(torch.arange(losses.shape[1], device=losses.device) < lengths[:, None], 0)
    span = seen.amax(1, keepdim=True).clamp(min=0) - seen.amin(1, keepdim=True).clamp(max=0)
    features = raw_dynamics(-seen / span.where(span > 0, 1), lengths).float()
    knee, mean, deviation = features.new_tensor(_MOMENTS).T
    return ((features / knee).asinh() - mean) / deviation
