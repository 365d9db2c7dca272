"""DA-PFN reads an earlier run as it would a search of its own, and says what that run teaches.

Its values alone would mislead: most trials were stopped early, which favours those that start fast.
"""

import torch
from torch import Tensor

from dabo._models.dapfn.history import History
from dabo._models.dapfn.memory import Lessons
from dabo._models.dapfn.network import DAPFN
from dabo._models.dapfn.recall import TIMES

PROBES = 96


@torch.no_grad()
def lessons_of(
    network: DAPFN,
    configs: Tensor,
    curves: Tensor,
    lengths: Tensor,
    moved: Tensor,
    probes: int = PROBES,
) -> Lessons:
    """Of runs whose `curves` [runs, trials, points] are seen at the first `lengths` of `TIMES`."""
    (runs, trials), times = lengths.shape, TIMES.to(lengths.device)
    asked = _crossings(configs, curves, lengths, probes)
    encoding = network(History.observe(torch.cat([configs, asked], 1), curves, lengths, times))
    targets = times[[-1, 0]].expand(runs, trials + probes, -1)
    queries = network.query(encoding, targets)[:, trials:].contiguous()
    chances = network.logits(queries).best.softmax(-1)
    # A run that tells its probes apart no better than chance gives scores near zero.
    pooled = chances.mean(1, keepdim=True)
    ranks = torch.special.ndtri((pooled.cumsum(-1) - pooled / 2).clamp(0.003, 0.997))
    # A smaller model's ranks seem right for many steps, and mislead. Only its curves' shapes count.
    scores = (chances * ranks).sum(-1) * (1 - moved[:, None, None])
    counts = times.new_full((runs,), trials)
    return Lessons(asked, scores, counts, moved, encoding.precedents.table)


def _crossings(configs: Tensor, curves: Tensor, lengths: Tensor, count: int) -> Tensor:
    """New configurations. Each column is some trial's, and mostly that of one that got far."""
    latest = curves.gather(-1, lengths[..., None] - 1)[..., 0]
    places = latest.nan_to_num(torch.inf).argsort(stable=True).argsort() / lengths.shape[1]
    order = (places - lengths * latest.isfinite()).argsort()
    draws = torch.rand(count, configs.shape[-1], generator=torch.Generator().manual_seed(0))
    return configs.gather(1, order[:, (draws.square() * lengths.shape[1]).long().to(order.device)])
