"""The observed part of single curves, as CD-PFN reads it: its own scale, and its tokens."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from dabo._models.cdpfn.proxy import NAMES, dynamics

SEGMENTS = 12
TOKEN_SIZE = 15
TARGET_SIZE = 4
DYNAMICS_SIZE = len(NAMES) + 1
KNEE = 0.02
"""Values count by their ratio, except within this share of their median size from zero."""
LOG_LIMIT = 30.0
FLAT_UNIT = 1e-3


def compress(values: Tensor) -> tuple[Tensor, Tensor]:
    """Signed logarithms of [curves, points], and the knee of each row. NaN marks what is unseen."""
    sizes = values.abs()
    knee = KNEE * sizes.where(sizes > 0, torch.nan).nanmedian(1, keepdim=True).values.nan_to_num(1)
    return _signed_log(values, knee), knee


def _signed_log(values: Tensor, knee: Tensor) -> Tensor:
    return (values / knee).asinh().clamp(-LOG_LIMIT, LOG_LIMIT)


@dataclass(frozen=True)
class Prefix:
    """A batch of curves so far. Lower is better. No unit matters, of values or of steps."""

    tokens: Tensor
    """[curves, SEGMENTS, TOKEN_SIZE]: a point each, or the mean of several in a long curve."""
    present: Tensor
    """[curves, SEGMENTS]"""
    dynamics: Tensor
    """[curves, DYNAMICS_SIZE]: the difficulty proxy, then 1 if it was stated and not observed."""
    now: Tensor
    stride: Tensor
    knee: Tensor
    latest: Tensor
    unit: Tensor
    """About one step's movement. Forecasts are made in these, away from `latest`."""

    @classmethod
    def observe(cls, steps: Tensor, values: Tensor, lengths: Tensor) -> "Prefix":
        """Keep the first `lengths` of float64 [curves, points]. Steps are positive and rise."""
        count, index = lengths[:, None], torch.arange(values.shape[1])
        seen = index < count
        logs, knee = compress(values.where(seen, torch.nan))
        latest, now = logs.gather(1, count - 1), steps.gather(1, count - 1)
        offsets = (logs - latest).where(seen, 0)
        moves = offsets.diff(prepend=offsets[:, :1]).abs().where(seen, 0)
        spread = (offsets.square().sum(1, keepdim=True) / count).sqrt()
        recent = moves.where(index >= count // 2, 0).sum(1, keepdim=True) / (count - count // 2)
        unit = (0.3 * recent + 0.003 * spread).where(spread > 1e-12, FLAT_UNIT)

        edges = _segment_edges(count)
        sizes = edges.diff()
        level, move, time = (
            functional.pad(series.where(seen, 0).cumsum(1), (1, 0)).gather(1, edges).diff()
            / sizes.clamp(min=1)
            for series in (offsets, moves, steps / now)
        )
        rise = level.diff(prepend=level[:, :1]).where(edges[:, :-1] > 0, 0)
        local = [
            *((level / unit).asinh() / 3, level / (spread + 1e-12), (3 * level).asinh()),
            *((rise / unit).asinh() / 2, rise / (spread + 1e-12), (move / unit).asinh() / 2),
            *(2 * time - 1, time.clamp(min=1e-3).log() / 2, sizes.clamp(min=1).log()),
        ]
        overall = [
            *(latest.clamp(-8, 8) / 4, count.clamp(max=300).log() - 2),
            *(unit.log().clamp(min=-14) / 2 + 2.5, (spread + 1e-6).log() / 2 + 1.5),
            (offsets.amin(1, keepdim=True) / unit).asinh() / 2,
            (steps[:, :1] / now).clamp(min=1 / 300).log() / 2 + 1,
        ]
        tokens = torch.stack(torch.broadcast_tensors(*local, *overall), -1).clamp(-6, 6).float()
        proxy = functional.pad(dynamics(values, lengths), (0, 1))
        return cls(tokens, sizes > 0, proxy, now, now / count, knee, latest, unit)

    def stating(self, proxy: Tensor, rows: Tensor | bool = True) -> "Prefix":
        """With the caller's word on the whole curve's difficulty, in place of the prefix's own.

        The flag is what makes it count: the prefix's proxy only repeats what the tokens show.
        """
        stated = functional.pad(proxy, (0, 1), value=1)
        return replace(self, dynamics=torch.where(torch.as_tensor(rows), stated, self.dynamics))

    def squash(self, values: Tensor) -> Tensor:
        """[curves, any] onto the scale of the forecast's bins."""
        return ((_signed_log(values, self.knee) - self.latest) / self.unit).asinh()

    def restore(self, squashed: Tensor) -> Tensor:
        logs = self.latest + self.unit * squashed.sinh()
        return self.knee * logs.clamp(-LOG_LIMIT, LOG_LIMIT).sinh()

    def targets(self, steps: Tensor) -> Tensor:
        """[curves, asked, TARGET_SIZE] for later `steps` [curves, asked]."""
        ratio = (steps / self.now).clamp(1, 300)
        ahead = ((steps - self.now) / self.stride).clamp(1, 300)
        features = [ratio.log() - 1.5, 3 / ratio - 1, ahead.log() / 1.5 - 2, 2 / ahead]
        return torch.stack(features, -1).float()


def _segment_edges(count: Tensor) -> Tensor:
    """[curves, SEGMENTS + 1]: narrowest at both ends. A short curve leaves the first ones empty."""
    place = torch.arange(SEGMENTS + 1)
    share = place.double() / SEGMENTS
    spare = count - SEGMENTS
    widened = (spare * share.square() * (3 - 2 * share)).round().long()
    return (place + torch.where(spare > 0, widened, spare)).clamp(min=0)
