"""A Gaussian process as a layer, so that a small network need not learn regression by itself.

The network chooses what to regress, how far to trust each curve and which columns matter. No
weight belongs to a column, so a space may have any number of them, in any order.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dabo._models.dapfn.history import History, squared_distances
from dabo._models.dapfn.tokens import STANDINGS

CHANNELS = 8
SHAPES = 4
OUTPUT_SIZE = CHANNELS + 3


@dataclass(frozen=True)
class Fit:
    update: Tensor
    """[tasks, trials, width]: what the other trials say about each one."""
    distances: Tensor
    """[tasks, trials, started]: with each column weighted by its relevance."""
    residuals: Tensor
    """[tasks, started, CHANNELS]: the solved weights, from which a later layer learns relevance."""


def shapes_of(x: Tensor) -> Tensor:
    """[..., SHAPES]: a slope, a bowl, and a cliff at either end."""
    return torch.stack([3.5 * x, 13 * x * x, 4 * (-8 * x - 4).exp(), 4 * (8 * x - 4).exp()], -1)


def column_shapes(history: History) -> Tensor:
    """[tasks, trials, columns, SHAPES], centred on the started trials."""
    shapes = shapes_of(history.configs)
    return shapes - shapes[:, : history.started].mean(1, keepdim=True)


class Regression(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.read = nn.Linear(width, CHANNELS + 1)
        evidence = 2 * CHANNELS * 3 + SHAPES + 2
        self.evidence = nn.Sequential(nn.Linear(evidence, 48), nn.GELU())
        self.relevance = nn.Sequential(nn.Linear(96, 48), nn.GELU(), nn.Linear(48, SHAPES + 1))
        self.write = nn.Linear(OUTPUT_SIZE, width)

    def forward(
        self, state: Tensor, standings: Tensor, shapes: Tensor, history: History, prior: Fit | None
    ) -> Fit:
        """Regress what the started trials' `state` [tasks, started, width] says on the configs."""
        started = history.started
        read = self.read(self.norm(state.float()))
        values = 0.5 * read[..., 1:] + nn.functional.pad(standings, (0, CHANNELS - STANDINGS))
        noise = (2 * read[..., 0] - 1).clamp(-6, 4).exp() + 0.01
        trust = (1 / (noise + 0.3))[..., None]
        centre = (values * trust).sum(1, keepdim=True) / trust.sum(1, keepdim=True)
        values = values - centre

        signals = torch.cat([values * trust, values if prior is None else prior.residuals], -1)
        weights = self._column_weights(signals, shapes, history)  # [tasks, 1, columns, 1 + SHAPES]
        distances = (
            squared_distances(history.configs * 3 * weights[..., 0], started) + 1e-4
        ).sqrt()
        additive = (shapes * (0.3 * weights[..., 1:])).flatten(2)
        local = (1 + distances) * (-distances).exp()
        kernel = torch.baddbmm(local, additive, additive[:, :started].mT)
        known, cross = kernel.split([started, kernel.shape[1] - started], 1)

        precision = torch.linalg.inv_ex(known + torch.diag_embed(noise)).inverse
        residuals = precision @ values
        # A started trial gets its leave-one-out forecast, which does not echo its own curve.
        own = precision.diagonal(dim1=1, dim2=2)
        mean = torch.cat([values - residuals / own[..., None], cross @ residuals], 1)
        total = 1 + additive[:, started:].square().sum(-1)
        variance = torch.cat([1 / own - noise, total - (cross @ precision * cross).sum(-1)], 1)
        variance = variance.clamp(min=1e-3)
        extras = torch.stack([variance.log() / 2, variance.sqrt(), local.sum(-1).log1p() / 3], -1)
        return Fit(self.write(torch.cat([mean + centre, extras], -1)), distances, residuals)

    def _column_weights(self, signals: Tensor, shapes: Tensor, history: History) -> Tensor:
        """Weigh each column by how well its shapes line up with the signals."""
        started, used = history.started, history.used_columns[..., None]
        seen = shapes[:, :started]
        signals = signals * (signals.square().sum(1, keepdim=True) + 0.1).rsqrt()
        scores = torch.einsum("bncs,bnk->bcsk", seen, signals).square()
        slope, bowl, low, high = scores.unbind(2)
        count = used.sum(1, keepdim=True).clamp(min=1)
        sizes = torch.cat([count, torch.full_like(count, started)], -1).expand(
            -1, used.shape[1], -1
        )
        evidence = torch.cat([slope, bowl, (low + high) / 2, seen.square().mean(1), sizes], -1)
        each = self.evidence(evidence.log1p() - 0.7)
        overall = (each * used).sum(1, keepdim=True) / count
        logits = self.relevance(torch.cat([each, overall.expand_as(each)], -1))
        return (2 * torch.sigmoid(2 * logits) * (2 / count.sqrt()).clamp(max=1.5))[:, None]
