"""The layers through which DA-PFN reads earlier runs. A cold search passes through none of them.

They infer how like this search each run is, from how its hints agree with the trials so far.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dabo._history.grid import EARLIER_TIMES
from dabo._models.dapfn.history import History, Memory, pad_unstarted
from dabo._models.dapfn.precedents import LANDMARKS, POINT_SIZE, Precedents, table_at
from dabo._models.dapfn.tokens import columns_of

TIMES = torch.from_numpy(EARLIER_TIMES).float()
SIZE = 96
_STANDINGS = columns_of("first_rank", "best_rank", "peer_rank")
_EVIDENCE_SIZE = 21
_ROW_SIZE = 12 + POINT_SIZE * (1 + len(LANDMARKS))


@dataclass(frozen=True)
class Recollection:
    likeness: Tensor
    """[tasks, runs]: the expected correlation of a run's hints with this search's results."""
    influence: Tensor
    """[tasks, runs]: each run's share in `hint`."""
    hint: Tensor
    """[tasks, trials]: where the runs put each trial, as a normal score. Lower is better."""
    rows: Tensor
    """[tasks, trials, SIZE]"""
    precedents: Tensor
    """[tasks, points, POINT_SIZE], of the runs whose curves are most like these."""


def silent(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts at zero, so that a branch begins by changing nothing."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Recall(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.evidence = nn.Sequential(nn.Linear(_EVIDENCE_SIZE, 64), nn.GELU())
        self.judge = nn.Sequential(nn.Linear(128, 64), nn.GELU(), silent(64, 3))
        self.embed = nn.Sequential(nn.Linear(_ROW_SIZE, SIZE), nn.GELU(), nn.Linear(SIZE, SIZE))
        self.adapters = nn.ModuleList(
            nn.Sequential(nn.Linear(width + SIZE, SIZE), nn.GELU(), silent(SIZE, width))
            for _ in range(layers + 1)
        )
        self.head_target = silent(POINT_SIZE, 2 * width)

    def forward(self, history: History, tokens: Tensor, own: Precedents) -> Recollection:
        memory, started, trials = history.memory, history.started, history.configs.shape[1]
        assert memory
        standings = tokens[:, :started, _STANDINGS]
        each = self.evidence(_evidence(history, memory, standings, own))
        verdicts = self.judge(torch.cat([each, each.mean(1, True).expand_as(each)], -1))
        likeness = (verdicts[..., 0] + 0.6).tanh()
        influence, resemblance = (2 * verdicts[..., 1:]).softmax(1).unbind(-1)

        signed = likeness[..., None, None] * memory.hints  # [tasks, runs, trials, 2]
        hints = torch.einsum("br,brnc->bnc", influence, signed)
        doubt = torch.einsum("br,brnc->bnc", influence, (signed - hints[:, None]).square())
        precedents = torch.einsum("br,brpc->bpc", resemblance, memory.precedents)
        known = hints[:, :started]
        trust = (influence * likeness.abs()).sum(1)[:, None, None].expand(-1, trials, 1)
        landmarks = table_at(precedents, TIMES, hints.new_tensor(LANDMARKS).expand(len(hints), -1))
        now = table_at(precedents, TIMES, history.now)
        rows = [
            hints,
            (doubt + 1e-4).sqrt(),
            hints - known.amin(1, keepdim=True),
            hints - known.mean(1, keepdim=True),
            trust,
            pad_unstarted(torch.cat([standings, now], -1), trials),
            landmarks.flatten(1)[:, None].expand(-1, trials, -1),
        ]
        embedded = self.embed(torch.cat(rows, -1))
        return Recollection(likeness, influence, hints[..., 0], embedded, precedents)

    def adapt(self, layer: int, state: Tensor, recalled: Recollection) -> Tensor:
        normed = nn.functional.layer_norm(state, state.shape[-1:])
        return state + self.adapters[layer](torch.cat([normed, recalled.rows], -1))

    def of_targets(self, recalled: Recollection, targets: Tensor) -> Tensor:
        table = table_at(recalled.precedents, TIMES, targets.flatten(1))
        return self.head_target(table.view(*targets.shape, -1))


def _evidence(history: History, memory: Memory, standings: Tensor, own: Precedents) -> Tensor:
    """[tasks, runs, _EVIDENCE_SIZE]"""
    started, runs = history.started, memory.hints.shape[1]
    final, early = memory.hints[:, :, :started].unbind(-1)
    first, best, among_peers = standings[:, None].unbind(-1)
    depth = history.now[:, None].sqrt()
    others = memory.hints[..., 0].sum(1, keepdim=True) - memory.hints[..., 0]
    agreements = [
        *_agreement(early, first, torch.ones_like(depth)),
        *_agreement(final, among_peers, torch.ones_like(depth)),
        *_agreement(final, among_peers, depth),
        *_agreement(final, best, depth.square()),
        _agreement(memory.hints[..., 0], others, torch.ones_like(others))[0],
    ]
    # How far its curves lay from this search's, at the points that both have reached.
    ours = table_at(own.table, history.times, TIMES.to(depth.device).expand(len(depth), -1))
    both = (ours[:, None, :, :1] > 0) & (memory.precedents[..., :1] > 0)
    gaps = ((memory.precedents - ours[:, None]).abs() * both).sum(2) / both.sum(2).clamp(min=1)
    sizes = [
        final.std(-1, False),
        final.mean(-1),
        depth.sum(-1).log1p().expand(-1, runs),
        both.float().mean((2, 3)),
        torch.full_like(final[..., 0], math.log(started) - 2),
        torch.full_like(final[..., 0], math.log(min(runs, 12)) - 1),
    ]
    return torch.cat([torch.stack(agreements + sizes, -1), gaps[..., 1:4], memory.quality], -1)


def _agreement(hints: Tensor, standings: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Their weighted correlation along the last dimension, and how far it is beyond chance."""
    total = weights.sum(-1, keepdim=True)
    x, y = (each - (weights * each).sum(-1, True) / total for each in (hints, standings))
    xx, xy, yy = ((weights * product).sum(-1) for product in (x * x, x * y, y * y))
    correlation = xy * ((xx + 0.05) * (yy + 0.05)).rsqrt()
    return correlation, correlation * total[..., 0].sqrt() / 2
