"""What DA-PFN learns from: batches drawn from a mix of priors, and the loss on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dabo.difficulty import Difficulty
from dabo.features import target_features
from dabo.grid import MAX_POINTS, MAX_RESOLUTION, step_grid
from dabo.network import DAPFN
from dabo.training.histories import Episode, make_episode
from dabo.training.landscapes import Dice
from dabo.training.tasks import Prior

MAX_STARTED = 215
VALIDATION_BATCHES = 32
POOL_FACTOR = 3
"""Curves drawn for each one used, so that a simulated search has something to choose from."""


def draw_episode(
    priors: Sequence[tuple[Prior, float]],
    tokens: int,
    generator: torch.Generator,
    device: torch.device,
) -> Episode:
    """About `tokens` trials, in searches of one size from one of the (prior, share) pairs."""
    shares = torch.tensor([share for _, share in priors], dtype=torch.float32)
    prior = priors[int(torch.multinomial(shares, 1, generator=generator))][0]
    dice = Dice(1, generator)
    started = dice.count(1, 12) if dice.scalar() < 0.12 else dice.count(8, MAX_STARTED)
    # Matrix kernels are compiled for each shape, so keep the shapes few.
    started -= started % 2 ** max(0, started.bit_length() - 2)
    candidates = 10 + started // 3
    kind = dice.scalar()
    low, high = (2, 30) if kind < 0.2 else (30, 60) if kind < 0.7 else (MAX_POINTS, MAX_RESOLUTION)
    max_t = dice.count(low, high)
    times = torch.from_numpy(step_grid(max_t) / max_t).float()
    trials = started + candidates
    tasks = prior.draw(max(1, tokens // (trials + 8)), POOL_FACTOR * trials, times, generator)
    return make_episode(
        tasks, times, started, candidates, Dice(len(tasks.curves), generator), device
    )


def episode_losses(network: DAPFN, episode: Episode) -> dict[str, Tensor]:
    """Log losses of both heads, and of the question that decisions ask: will it pass the best?"""
    history = episode.history
    with torch.autocast(history.curves.device.type, enabled=False):
        difficulty = Difficulty.of(history)
    state = network(history, difficulty)
    best, move = network.predict(state, target_features(history, episode.targets))
    best, move = best.log_softmax(-1), move.log_softmax(-1)
    best_bin = network.best_bins.index(episode.best)[..., None]
    move_bin = network.move_bins.index(episode.move)[..., None]

    # Thresholds from a little worse than the best so far to well beyond it.
    last_bins = network.best_bins.index(best.new_tensor([3, 2, 1, -0.01, -1, -2, -3, -4]))
    counted = torch.arange(best.shape[-1], device=best.device)[:, None] <= last_bins
    with torch.autocast(best.device.type, enabled=False):
        below = (best.exp() @ counted.float()).clamp(1e-6, 1 - 1e-6)
    passing = torch.where(best_bin <= last_bins, below, 1 - below).log().mean(-1)

    weights = episode.open / episode.open.sum().clamp(min=1)
    return {
        "best": -(best.gather(-1, best_bin)[..., 0] * weights).sum(),
        "move": -(move.gather(-1, move_bin)[..., 0] * weights).sum(),
        "passing": -(passing * weights).sum(),
    }


def episode_loss(network: DAPFN, episode: Episode) -> Tensor:
    losses = episode_losses(network, episode)
    return 0.5 * losses["best"] + 0.25 * losses["move"] + 4 * losses["passing"]


@dataclass(frozen=True)
class PFNObjective:
    priors: Sequence[tuple[Prior, float]]
    """Each prior with its share of the batches."""
    validation: Prior
    tokens: int = 3000
    """Trials in a batch, over all of its searches."""

    def loss(self, network: DAPFN, generator: torch.Generator) -> Tensor:
        device = next(network.parameters()).device
        with torch.autocast(device.type, enabled=False):
            episode = draw_episode(self.priors, self.tokens, generator, device)
        return episode_loss(network, episode)

    def validate(self, network: DAPFN) -> dict[str, float]:
        device = next(network.parameters()).device
        generator = torch.Generator().manual_seed(0)
        rows = [
            episode_losses(
                network, draw_episode([(self.validation, 1)], self.tokens // 3, generator, device)
            )
            for _ in range(VALIDATION_BATCHES)
        ]
        return {name: sum(row[name].item() for row in rows) / len(rows) for name in rows[0]}
