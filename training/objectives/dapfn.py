"""What DA-PFN learns from: batches drawn from a mix of priors, and the loss on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dabo._acquisition.rule import Choices, acquire
from dabo._history.grid import MAX_POINTS, MAX_RESOLUTION, step_grid
from dabo._models.dapfn.history import History, pad_unstarted
from dabo._models.dapfn.network import DAPFN
from dabo._posterior.network_outlook import NetworkOutlook
from dabo._posterior.observations import CONTEXT
from dabo.policy import Policy
from dabo.training.objectives.histories import Episode, Steering, make_episode
from dabo.training.priors.relatives import draw_kin, with_relatives
from dabo.training.priors.tasks import Prior
from dabo.training.rng import BatchRng

MAX_STARTED = 160
OWN_POLICY_SHARE = 0.2
"""Of the batches, those whose searches the network itself has steered. They cost twice as much."""
VALIDATION_BATCHES = 32
LOSS_WEIGHTS = {"best": 0.5, "move": 0.25, "passing": 4, "copula": 0.3, "likeness": 1}
POOL_FACTOR = 2
"""Curves drawn for each one used, so that a simulated search has something to choose from."""


def draw_episode(
    priors: Sequence[tuple[Prior, float]],
    tokens: int,
    generator: torch.Generator,
    device: torch.device,
    acquisition: Steering | None = None,
    reader: DAPFN | None = None,
) -> Episode:
    """About `tokens` trials, in searches of one size from one of the (prior, share) pairs.

    With a `reader` they have earlier runs, which matter most while a search is young.
    """
    shares = torch.tensor([share for _, share in priors], dtype=torch.float32)
    prior = priors[int(torch.multinomial(shares, 1, generator=generator))][0]
    rng = BatchRng(1, generator)
    started = rng.count(1, 12) if rng.scalar() < 0.15 else rng.count(6, MAX_STARTED)
    started = rng.count(1, CONTEXT) if reader else started
    # Matrix kernels are compiled for each shape, so keep the shapes few.
    started -= started % 2 ** max(0, started.bit_length() - 2)
    candidates = 8 + started // 4
    kind = rng.scalar()
    low, high = (2, 30) if kind < 0.2 else (30, 60) if kind < 0.7 else (MAX_POINTS, MAX_RESOLUTION)
    max_t = rng.count(low, high)
    times = torch.from_numpy(step_grid(max_t) / max_t).float()
    trials = started + candidates
    kin = draw_kin(rng) if reader else []
    count = max(1, tokens // (trials + 8 + (sum(kin) + 40 * len(kin)) // 8))
    tasks = prior.draw(count, (POOL_FACTOR + 2 * bool(kin)) * trials, times, generator, kin)
    steering = acquisition if rng.scalar() < OWN_POLICY_SHARE else None
    rng = BatchRng(len(tasks.curves), generator)
    tasks = with_relatives(tasks, kin, times, started, reader, rng) if reader else tasks
    return make_episode(tasks, times, started, candidates, rng, device, steering)


@torch.no_grad()
def chance_per_step(network: DAPFN, history: History) -> Tensor:
    """The default policy's scores for a batch of searches that have no end in sight."""
    policy, ends = Policy(), history.ends
    done = pad_unstarted(history.times[history.lengths - 1][..., None], ends.shape[1])[..., 0]
    stops = torch.minimum(done * (1 + policy.growth) + history.times[0], ends)
    arrays = [each.cpu().double().numpy() for each in (done, stops, ends)]
    choices = Choices(
        arrays[0], arrays[1], arrays[2], (done < ends).cpu().numpy(), np.full(len(ends), np.inf)
    )
    outlook = NetworkOutlook(network, history)
    return ends.new_tensor(acquire(policy, outlook, choices, np.random.default_rng(0)).scores())


def episode_losses(network: DAPFN, episode: Episode) -> dict[str, Tensor]:
    """Log losses of the heads, and of the question that decisions ask: will it pass the best?"""
    encoding = network(episode.history)
    queries = network.query(encoding, episode.targets)
    best, move = (logits.log_softmax(-1) for logits in network.logits(queries))
    best_bin = network.best_bins.index(episode.best)[..., None]
    move_bin = network.move_bins.index(episode.move)[..., None]

    # Thresholds from a little worse than the best so far to well beyond it.
    last_bins = network.best_bins.index(best.new_tensor([3, 2, 1, -0.01, -1, -2, -3, -4]))
    counted = torch.arange(best.shape[-1], device=best.device)[:, None] <= last_bins
    with torch.autocast(best.device.type, enabled=False):
        below = (best.exp() @ counted.float()).clamp(1e-6, 1 - 1e-6)
    passing = torch.where(best_bin <= last_bins, below, 1 - below).log().mean(-1)

    # A Gaussian copula ties the near query's value to the best by the end.
    with torch.no_grad():
        near = network.move_bins.cdf(move[..., 1, :].exp(), episode.move[..., 1])
        final = network.best_bins.cdf(best[..., 0, :].exp(), episode.best[..., 0])
        near, final = (torch.special.ndtri(p.clamp(0.002, 0.998)) for p in (near, final))
    correlation = network.correlation(queries[..., 1, :])
    doubt = 1 - correlation.square()
    copula = (doubt.log() + (final - correlation * near).square() / doubt - final.square()) / 2
    to_the_end = episode.open[..., 0] & (episode.targets[..., 0] >= episode.history.ends)

    weights = episode.open / episode.open.sum().clamp(min=1)
    losses = {
        "best": -(best.gather(-1, best_bin)[..., 0] * weights).sum(),
        "move": -(move.gather(-1, move_bin)[..., 0] * weights).sum(),
        "passing": -(passing * weights).sum(),
        "copula": (copula * to_the_end).sum() / to_the_end.sum().clamp(min=1),
    }
    if encoding.recalled and episode.likeness is not None:
        inferred = encoding.recalled.likeness
        losses["likeness"] = (inferred - episode.likeness.to(inferred.device)).square().mean()
    return losses


@dataclass(frozen=True)
class TaskObjective:
    priors: Sequence[tuple[Prior, float]]
    """Each prior with its share of the batches."""
    validation: Prior
    tokens: int
    """Trials in a batch, over all of its searches."""
    memory: float = 0
    """Of the batches, those whose searches have earlier runs."""

    def loss(self, network: DAPFN, generator: torch.Generator) -> Tensor:
        device = next(network.parameters()).device
        with torch.autocast(device.type, enabled=False):
            own_policy = partial(chance_per_step, network)
            warm = bool(self.memory) and torch.rand((), generator=generator).item() < self.memory
            reader = network if warm else None
            episode = draw_episode(self.priors, self.tokens, generator, device, own_policy, reader)
        losses = episode_losses(network, episode)
        return torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()

    def validate(self, network: DAPFN) -> dict[str, float]:
        device = next(network.parameters()).device
        generator = torch.Generator().manual_seed(0)
        draw = partial(draw_episode, [(self.validation, 1)], self.tokens // 3, generator, device)
        reader = network if self.memory == 1 else None
        episodes = (draw(reader=reader) for _ in range(VALIDATION_BATCHES))
        rows = [episode_losses(network, episode) for episode in episodes]
        return {name: sum(row[name].item() for row in rows) / len(rows) for name in rows[0]}
