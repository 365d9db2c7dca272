"""What the curves that got further say about each point of the grid.

They show when a search's curves take off, and how far a value foretells a later one. Attention
would need far more training to look that up by itself.
"""

import math

import torch
from torch import Tensor

from dabo._models.dapfn.history import History
from dabo._models.scale import detail, level

POINT_SIZE = 9
LANDMARKS = (0.0, 0.15, 0.35, 0.7, 1.0)
"""Shares of a full trial whose precedents every trial is told."""
TARGET_CONTEXT_SIZE = POINT_SIZE + 3


class Precedents:
    def __init__(self, history: History) -> None:
        self._history = history
        curves, times = history.curves, history.times  # [tasks, started, points], [points]
        reached = history.observed.float()
        count = reached.sum(1)
        mean = (curves * reached).sum(1) / count.clamp(min=1)
        fall = ((curves - curves[..., :1]) * reached).sum(1) / count.clamp(min=1)
        lowest = curves.masked_fill(~history.observed, math.inf).amin(1).nan_to_num(posinf=0)

        # Each curve's later best is regressed on its value at the point, by how much later it is.
        further = (history.now[..., None] - times).clamp(min=0)
        total = further.sum(1)
        weights = further / total[:, None].clamp(min=1e-9)
        later = curves.flip(-1).cummin(-1).values.flip(-1).roll(-1, -1)
        self._early, self._late = (weights * curves).sum(1), (weights * later).sum(1)
        x, y = curves - self._early[:, None], later - self._late[:, None]
        xx, xy, yy = ((weights * product).sum(1) for product in (x * x, x * y, y * y))
        self._deviation = (xx + 1e-5).sqrt()
        self._slope = xy / self._deviation
        self._known = (total > 0).float()
        witnesses = (self._known / weights.square().sum(1).clamp(min=1e-9)).log1p()
        correlation = self._slope * (yy + 1e-5).rsqrt()
        here = torch.stack([count.log1p() / 2, level(mean), level(lowest), detail(fall)], -1)
        ahead = [witnesses, correlation * witnesses, level(self._late), detail(xx.sqrt())]
        self.table = torch.cat(  # [tasks, points, POINT_SIZE]
            [
                here * (count > 0)[..., None],
                torch.stack([*ahead, (weights * further).sum(1)], -1) * self._known[..., None],
            ],
            -1,
        )

    def of_curves(self) -> dict[str, Tensor]:
        """Features [tasks, started, size]: what followed such a value, and its point's row."""
        history, point = self._history, self._history.lengths - 1
        early, late, slope, deviation, known = (
            part.gather(1, point)
            for part in (self._early, self._late, self._slope, self._deviation, self._known)
        )
        standing = ((history.curves[..., -1] - early) / deviation).asinh() * known
        expected = level(late + slope * standing.clamp(-2, 2)) * known
        foretold = torch.stack([standing / 2, expected], -1)
        return {"foretold": foretold, "precedents_now": self._at(history.now)}

    def of_landmarks(self) -> Tensor:
        """[tasks, 1, POINT_SIZE * len(LANDMARKS)]"""
        shares = self.table.new_tensor(LANDMARKS).expand(len(self.table), -1)
        return self._at(shares).flatten(1)[:, None]

    def of_targets(self, targets: Tensor) -> Tensor:
        """[tasks, trials, asked, TARGET_CONTEXT_SIZE], with a target's place in its own trial."""
        own = (targets / self._history.ends[..., None]).clamp(max=1)
        waves = [(own * turn).cos() - (targets * turn).cos() for turn in (math.pi, 2 * math.pi)]
        table = self._at(targets.flatten(1)).view(*targets.shape, -1)
        return torch.cat([table, torch.stack([2 * (own - targets), *waves], -1)], -1)

    def _at(self, shares: Tensor) -> Tensor:
        return table_at(self.table, self._history.times, shares)


def table_at(table: Tensor, times: Tensor, shares: Tensor) -> Tensor:
    """[tasks, asked, POINT_SIZE]: the rows of a table over `times` that `shares` fall on."""
    points = torch.searchsorted(times.to(shares.device), shares.contiguous() - 1e-6)
    return table.gather(1, points.clamp(max=len(times) - 1)[..., None].expand(-1, -1, POINT_SIZE))
