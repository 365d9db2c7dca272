"""What CD-PFN learns from: random cut-offs of single curves, and random later targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dabo._models.cdpfn.network import CDPFN
from dabo._models.cdpfn.prefix import Prefix
from dabo._models.cdpfn.proxy import NAMES, dynamics
from dabo.training.priors.curve_datasets import LONGEST, CurveDataset
from dabo.training.rng import BatchRng

TARGETS = 4
STATED_SHARE = 0.12
"""Queries that come with a rough statement of the whole curve's difficulty, as a caller's may."""
VALIDATION_CURVES = 4096


@dataclass(frozen=True)
class Queries:
    prefix: Prefix
    steps: Tensor
    """[curves, TARGETS]. The first is the curve's last step."""
    values: Tensor
    best: Tensor
    """The best value after the prefix, up to each target."""


def draw_queries(curves: Tensor, lengths: Tensor, rng: BatchRng, vary: bool = True) -> Queries:
    curves, lengths = curves.double(), lengths[:, None]
    steps = torch.arange(1, LONGEST + 1).expand(len(curves), -1)
    if vary:
        # A run that is fine-tuned, or has long epochs, has made its first gains before step 1.
        head_start = (rng.flip(0.3, (1,)) * rng.uniform(0, 0.2, (1,)) * lengths).long()
        steps, lengths = _thin(lengths - head_start, rng)
        curves = _distort(curves.gather(1, (steps + head_start).clamp(max=LONGEST) - 1), rng)
    # The early cut-offs are where a forecast saves most, and where it is hardest.
    share = rng.uniform(shape=(1,)) ** 2.2
    seen = 1 + (share * (lengths - 1)).long()
    later = seen + (rng.uniform(shape=(TARGETS,)) * (lengths - seen)).long()
    later = torch.cat([lengths - 1, later[:, 1:]], 1)
    unseen = curves.where(torch.arange(LONGEST) >= seen, torch.inf)
    longest = int(seen.max())
    prefix = Prefix.observe(steps[:, :longest].double(), curves[:, :longest], seen[:, 0])
    if vary:
        rough = dynamics(curves, lengths[:, 0]) + 0.6 * rng.normal((len(NAMES),))
        prefix = prefix.stating(rough, rng.flip(STATED_SHARE, (1,)))
    answers = (series.gather(1, later) for series in (steps, curves, unseen.cummin(1).values))
    return Queries(prefix, *answers)


def _thin(lengths: Tensor, rng: BatchRng) -> tuple[Tensor, Tensor]:
    """Steps as a shorter run, or one with rarer or uneven reports, would have had them."""
    one = (1,)
    ends = torch.where(rng.flip(0.25, one), lengths * rng.uniform(0.3, 1, one), lengths).long()
    stride = 1 + (rng.flip(0.3, one) * rng.uniform(shape=one) * (ends / 8).clamp(max=6)).long()
    uneven = (rng.uniform(0, 2, (LONGEST,)) * stride).long().clamp(min=1)
    steps = torch.where(rng.flip(0.12, one), uneven, stride).cumsum(1)
    kept = (steps <= ends).sum(1, keepdim=True)
    enough = kept >= 2
    return steps.where(enough, torch.arange(1, LONGEST + 1)).clamp(max=LONGEST), kept.where(
        enough, lengths
    )


def _distort(curves: Tensor, rng: BatchRng) -> Tensor:
    """Deepen or flatten each curve. Round a few, stall a few, and shift a few away from zero."""
    one = (1,)
    size = curves[:, :2].abs().amax(1, keepdim=True).clamp(min=1e-30)
    curves = curves.sign() * (curves.abs() / size) ** (0.2 * rng.normal(one)).exp()
    resolution = rng.log_uniform(30, 1000, one)
    curves = torch.where(rng.flip(0.08, one), (curves * resolution).round() / resolution, curves)
    stall = torch.where(rng.flip(0.015, one), rng.uniform(0, 4, one).long(), LONGEST)
    curves = curves.gather(1, torch.arange(LONGEST).minimum(stall))
    amplitude = (curves[:, :2].diff().abs() + 0.01) * rng.log_uniform(1, 1000, one)
    return curves + rng.flip(0.05, one) * amplitude * rng.normal(one)


def log_losses(network: CDPFN, queries: Queries) -> tuple[Tensor, Tensor]:
    prefix, device = queries.prefix, network.position.device
    inputs = (prefix.tokens, prefix.present, prefix.dynamics, prefix.targets(queries.steps))
    logits = network(*(part.to(device) for part in inputs))
    value, best = (
        -head.log_softmax(-1)
        .gather(-1, network.bins.index(prefix.squash(truth)).to(device)[..., None])
        .mean()
        for head, truth in zip(logits, (queries.values, queries.best), strict=True)
    )
    return value, best


@dataclass(frozen=True)
class CurveObjective:
    datasets: Sequence[tuple[CurveDataset, float]]
    """Each dataset with its share of every batch."""
    validation: CurveDataset
    batch_size: int

    def draw(self, generator: torch.Generator) -> Queries:
        total = sum(share for _, share in self.datasets)
        drawn = [
            dataset.draw(max(1, round(self.batch_size * share / total)), generator)
            for dataset, share in self.datasets
        ]
        curves, lengths = map(torch.cat, zip(*drawn, strict=True))
        return draw_queries(curves, lengths, BatchRng(len(curves), generator))

    def loss(self, network: CDPFN, queries: Queries) -> Tensor:
        value, best = log_losses(network, queries)
        return value + 0.5 * best

    def validate(self, network: CDPFN) -> dict[str, float]:
        generator = torch.Generator().manual_seed(0)
        curves, lengths = self.validation.draw(VALIDATION_CURVES, generator)
        queries = draw_queries(curves, lengths, BatchRng(len(curves), generator), vary=False)
        value, best = log_losses(network, queries)
        return {"value": value.item(), "best": best.item()}
