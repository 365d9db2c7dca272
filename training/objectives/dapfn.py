"""What DA-PFN learns from: searches drawn from a mix of priors, and the loss on their futures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dabo._history.grid import MAX_POINTS, MAX_RESOLUTION, step_grid
from dabo._models.dapfn.history import History, pad_unstarted
from dabo._models.dapfn.network import DAPFN
from dabo._models.dapfn.tokens import anchors
from dabo._models.scale import DETAIL, fast_asinh
from dabo.training.devices import autocast
from dabo.training.objectives.searches import Searches, partial_searches
from dabo.training.objectives.steering import steered
from dabo.training.priors.relatives import Relatives, draw_kin, likeness, recalled, with_relatives
from dabo.training.priors.tasks import Prior, mixed_tasks
from dabo.training.rng import BatchRng, seeded

MAX_STARTED = 160
MAX_WARM_STARTED = 48
"""Earlier runs matter most while a search is young."""
VALIDATION_BATCHES = 32
LOSS_WEIGHTS = {
    "best": 0.4,
    "final": 0.3,
    "move": 0.2,
    "passing": 3,
    "final_passing": 3,
    "copula": 0.3,
    "likeness": 1,
}
_TASK_COST = 16
"""What drawing a task costs beside its trials, in trials."""
_PASSED = (3, 2, 1, -0.01, -1, -2, -3, -4)
"""Thresholds on the scale, from a little worse than the incumbent to well beyond it."""


class Batch(NamedTuple):
    searches: Searches
    relatives: Relatives | None
    started: int
    """If more than have started, the rule is to take the searches that far."""
    seed: int


class Futures(NamedTuple):
    """Two queries [tasks, trials, 2] about each trial, far and near, and their answers."""

    targets: Tensor
    best: Tensor
    move: Tensor
    final: Tensor
    open: Tensor
    """False for a trial that has no future left."""


@dataclass(frozen=True)
class TaskObjective:
    priors: Sequence[tuple[Prior, float]]
    """Each prior with its share of the tasks."""
    validation: Prior
    tokens: int
    """Trials in a batch, over all of its searches."""
    memory: float = 0
    """Of the batches, those whose searches have earlier runs..."""
    steered: float = 0
    """...and those that the rule steers, which cost several passes of the network."""

    def draw(self, generator: torch.Generator) -> Batch:
        warm, steer = torch.rand(2, generator=generator).tolist()
        return draw_batch(
            self.priors, self.tokens, generator, warm < self.memory, steer < self.steered
        )

    def loss(self, network: DAPFN, batch: Batch) -> Tensor:
        losses = batch_losses(network, batch)
        return torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()

    def validate(self, network: DAPFN) -> dict[str, float]:
        generator, tokens = torch.Generator().manual_seed(0), min(self.tokens // 3, 1000)
        rows = [
            batch_losses(network, draw_batch([(self.validation, 1)], tokens, generator))
            for _ in range(VALIDATION_BATCHES)
        ]
        return {name: sum(row[name].item() for row in rows) / len(rows) for name in rows[0]}


def draw_batch(
    priors: Sequence[tuple[Prior, float]],
    tokens: int,
    generator: torch.Generator,
    warm: bool = False,
    steer: bool = False,
) -> Batch:
    """About `tokens` trials, in searches of one size."""
    rng = BatchRng(1, generator)
    started = rng.count(1, 8) if rng.scalar() < 0.12 else rng.count(5, MAX_STARTED)
    started = rng.count(1, MAX_WARM_STARTED) if warm else started
    # Matrix kernels are compiled for each shape, so keep the shapes few.
    started -= started % 2 ** max(0, started.bit_length() - 2)
    trials = started + 12 + started // 4
    kind = rng.scalar()
    low, high = (2, 20) if kind < 0.25 else (20, MAX_POINTS) if kind < 0.8 else (50, MAX_RESOLUTION)
    max_t = rng.count(low, high)
    times = torch.from_numpy(step_grid(max_t) / max_t).float()
    kin = draw_kin(rng) if warm else []
    count = max(1, tokens // (1 + steer) // (trials + _TASK_COST + sum(kin) // 3 + 8 * len(kin)))
    # More curves than are used, so that a search has something to choose from.
    pool = trials + min(2 * trials if warm else trials, 64)
    tasks, relatives = mixed_tasks(priors, count, pool, times, generator, kin), None
    rng = BatchRng(len(tasks.curves), generator)
    if warm:
        tasks, relatives = with_relatives(tasks, kin, times, started, rng)
    before = max(1, round(started * rng.scalar(0.2, 0.8))) if steer else started
    searches = partial_searches(tasks, times, before, trials - before, rng)
    started = min(started, searches.ends.shape[1] - 1) if steer else 0
    return Batch(searches, relatives, started, int(rng.scalar(0, 2**31)))


def batch_losses(network: DAPFN, batch: Batch) -> dict[str, Tensor]:
    device = next(network.parameters()).device
    searches, memory = Searches(*(part.to(device) for part in batch.searches)), None
    rng = BatchRng(len(searches.curves), seeded(batch.seed))
    # A cast that is cached with gradients off would carry none in the pass that follows.
    with autocast(device, cached=False):
        if batch.relatives:
            relatives = Relatives(*(part.to(device) for part in batch.relatives))
            memory = recalled(network, relatives, searches.configs)
        if batch.started > searches.lengths.shape[1]:
            searches, memory = steered(network, searches, memory, batch.started, rng)
    history = searches.history(memory)
    encoding, futures = network(history), futures_of(searches, history, rng)
    queries = network.query(encoding, futures.targets)
    logits, correlations = network.logits(queries), network.correlations(queries[..., 1, :])
    with torch.autocast(device.type, enabled=False):
        best, move, final = (head.log_softmax(-1) for head in logits)
        losses = _head_losses(network, best, move, final, futures)
        to_the_end = futures.open[..., 0] & (futures.targets[..., 0] >= history.ends)
        copula = _copula(network, best, move, final, correlations, futures)
        losses["copula"] = (copula * to_the_end).sum() / to_the_end.sum().clamp(min=1)
        if memory and encoding.recalled:
            truth = likeness(memory, searches.curves)
            losses["likeness"] = (encoding.recalled.likeness - truth).square().mean()
    return losses


def futures_of(searches: Searches, history: History, rng: BatchRng) -> Futures:
    curves, last = searches.curves, searches.last[..., None]
    trials, points = curves.shape[1:]
    seen = pad_unstarted(history.lengths[..., None], trials)
    left = (last - seen).clamp(min=1)
    to_the_end, far, near = rng.uniform(shape=(trials, 3)).to(curves.device).split(1, -1)
    ahead = [torch.where(to_the_end < 0.8, left, (far * left).long() + 1), (left + 1) ** near]
    asked = (seen + torch.cat(ahead, -1).long()).minimum(last) - 1
    future = curves.nan_to_num(torch.inf, torch.inf, torch.inf)
    future = future.masked_fill(torch.arange(points, device=curves.device) < seen, torch.inf)
    values = curves.gather(-1, asked)
    return Futures(
        history.times[asked],
        history.scale.squash(future.cummin(-1).values.gather(-1, asked)),
        fast_asinh((history.scale.squash(values) - anchors(history)) / DETAIL),
        history.final_scale.squash(values),
        (seen < last).expand_as(asked),
    )


def _head_losses(
    network: DAPFN, best: Tensor, move: Tensor, final: Tensor, futures: Futures
) -> dict[str, Tensor]:
    """Log losses of the heads, and of the question that decisions ask: will it pass?"""
    bins, weights = network.value_bins, futures.open / futures.open.sum().clamp(min=1)
    last_bins = bins.index(best.new_tensor(_PASSED))
    counted = (torch.arange(bins.count, device=best.device)[:, None] <= last_bins).float()
    found = {"move": move.gather(-1, network.move_bins.index(futures.move)[..., None])}
    for name, passing, head, truth in (
        ("best", "passing", best, futures.best),
        ("final", "final_passing", final, futures.final),
    ):
        index = bins.index(truth)[..., None]
        below = (head.exp() @ counted).clamp(1e-6, 1 - 1e-6)
        found[name] = head.gather(-1, index)
        found[passing] = torch.where(index <= last_bins, below, 1 - below).log()
    return {name: -(each.mean(-1) * weights).sum() for name, each in found.items()}


def _copula(
    network: DAPFN,
    best: Tensor,
    move: Tensor,
    final: Tensor,
    correlations: Tensor,
    futures: Futures,
) -> Tensor:
    """[tasks, trials]: a Gaussian copula ties the near query's value to the far one's results."""
    with torch.no_grad():
        near = network.move_bins.cdf(move[..., 1, :].exp(), futures.move[..., 1])[..., None]
        results = torch.stack([futures.best[..., 0], futures.final[..., 0]], -1)
        heads = torch.stack([best[..., 0, :], final[..., 0, :]], -2).exp()
        far = network.value_bins.cdf(heads, results)
        near, far = (torch.special.ndtri(p.clamp(0.002, 0.998)) for p in (near, far))
    doubt = 1 - correlations.square()
    return (doubt.log() + (far - correlations * near).square() / doubt - far.square()).mean(-1) / 2
