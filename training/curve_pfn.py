"""What CD-PFN learns from: random cut-offs of single curves, and random later targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dabo.curve_network import CDPFN
from dabo.dynamics import NAMES, dynamics
from dabo.prefix import Prefix
from dabo.training.curve_banks import LONGEST, CurveBank
from dabo.training.landscapes import Dice

TARGETS = 4
STATED_SHARE = 0.12
"""Questions that come with a rough statement of the whole curve's difficulty, as a caller's may."""
VALIDATION_CURVES = 4096


@dataclass(frozen=True)
class Questions:
    prefix: Prefix
    steps: Tensor
    """[curves, TARGETS]. The first is the curve's last step."""
    values: Tensor
    best: Tensor
    """The best value after the prefix, up to each target."""


def draw_questions(curves: Tensor, lengths: Tensor, dice: Dice, vary: bool = True) -> Questions:
    curves, lengths = curves.double(), lengths[:, None]
    steps = torch.arange(1, LONGEST + 1).expand(len(curves), -1)
    if vary:
        # A run that is fine-tuned, or has long epochs, has made its first gains before step 1.
        head_start = (dice.flip(0.3, (1,)) * dice.uniform(0, 0.2, (1,)) * lengths).long()
        steps, lengths = _thin(lengths - head_start, dice)
        curves = _distort(curves.gather(1, (steps + head_start).clamp(max=LONGEST) - 1), dice)
    # The early cut-offs are where a forecast saves most, and where it is hardest.
    share = dice.uniform(shape=(1,)) ** 2.2
    seen = 1 + (share * (lengths - 1)).long()
    later = seen + (dice.uniform(shape=(TARGETS,)) * (lengths - seen)).long()
    later = torch.cat([lengths - 1, later[:, 1:]], 1)
    unseen = curves.where(torch.arange(LONGEST) >= seen, torch.inf)
    longest = int(seen.max())
    prefix = Prefix.observe(steps[:, :longest].double(), curves[:, :longest], seen[:, 0])
    if vary:
        rough = dynamics(curves, lengths[:, 0]) + 0.6 * dice.normal((len(NAMES),))
        prefix = prefix.stating(rough, dice.flip(STATED_SHARE, (1,)))
    answers = (series.gather(1, later) for series in (steps, curves, unseen.cummin(1).values))
    return Questions(prefix, *answers)


def _thin(lengths: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Steps as a shorter run, or one with rarer or uneven reports, would have had them."""
    one = (1,)
    ends = torch.where(dice.flip(0.25, one), lengths * dice.uniform(0.3, 1, one), lengths).long()
    stride = 1 + (dice.flip(0.3, one) * dice.uniform(shape=one) * (ends / 8).clamp(max=6)).long()
    uneven = (dice.uniform(0, 2, (LONGEST,)) * stride).long().clamp(min=1)
    steps = torch.where(dice.flip(0.12, one), uneven, stride).cumsum(1)
    kept = (steps <= ends).sum(1, keepdim=True)
    enough = kept >= 2
    return steps.where(enough, torch.arange(1, LONGEST + 1)).clamp(max=LONGEST), kept.where(
        enough, lengths
    )


def _distort(curves: Tensor, dice: Dice) -> Tensor:
    """Deepen or flatten each curve. Round a few, stall a few, and shift a few away from zero."""
    one = (1,)
    size = curves[:, :2].abs().amax(1, keepdim=True).clamp(min=1e-30)
    curves = curves.sign() * (curves.abs() / size) ** (0.2 * dice.normal(one)).exp()
    resolution = dice.log_uniform(30, 1000, one)
    curves = torch.where(dice.flip(0.08, one), (curves * resolution).round() / resolution, curves)
    stall = torch.where(dice.flip(0.015, one), dice.uniform(0, 4, one).long(), LONGEST)
    curves = curves.gather(1, torch.arange(LONGEST).minimum(stall))
    swing = (curves[:, :2].diff().abs() + 0.01) * dice.log_uniform(1, 1000, one)
    return curves + dice.flip(0.05, one) * swing * dice.normal(one)


def log_losses(network: CDPFN, questions: Questions) -> tuple[Tensor, Tensor]:
    prefix, device = questions.prefix, network.position.device
    inputs = (prefix.tokens, prefix.present, prefix.dynamics, prefix.targets(questions.steps))
    logits = network(*(part.to(device) for part in inputs))
    value, best = (
        -head.log_softmax(-1)
        .gather(-1, network.bins.index(prefix.squash(truth)).to(device)[..., None])
        .mean()
        for head, truth in zip(logits, (questions.values, questions.best), strict=True)
    )
    return value, best


@dataclass(frozen=True)
class CurveObjective:
    banks: Sequence[tuple[CurveBank, float]]
    """Each bank with its share of every batch."""
    validation: CurveBank
    batch_size: int

    def loss(self, network: CDPFN, generator: torch.Generator) -> Tensor:
        total = sum(share for _, share in self.banks)
        drawn = [
            bank.draw(max(1, round(self.batch_size * share / total)), generator)
            for bank, share in self.banks
        ]
        curves, lengths = map(torch.cat, zip(*drawn, strict=True))
        questions = draw_questions(curves, lengths, Dice(len(curves), generator))
        value, best = log_losses(network, questions)
        return value + 0.5 * best

    def validate(self, network: CDPFN) -> dict[str, float]:
        generator = torch.Generator().manual_seed(0)
        curves, lengths = self.validation.draw(VALIDATION_CURVES, generator)
        questions = draw_questions(curves, lengths, Dice(len(curves), generator), vary=False)
        value, best = log_losses(network, questions)
        return {"value": value.item(), "best": best.item()}
