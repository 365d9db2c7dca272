"""Let the scheduler's own rule take a batch of searches further, with the network in training."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dabo._acquisition.rule import Choices, acquire
from dabo._models.dapfn.history import Memory
from dabo._models.dapfn.network import DAPFN
from dabo._posterior.network_outlook import NetworkOutlook
from dabo.policy import Policy
from dabo.training.objectives.searches import Searches
from dabo.training.priors.halving import ranks
from dabo.training.rng import BatchRng

ROUNDS = 3


@torch.no_grad()
def steered(
    network: DAPFN, searches: Searches, memory: Memory | None, started: int, rng: BatchRng
) -> tuple[Searches, Memory | None]:
    """Until so many trials have `started`.

    Each round gives jobs to several trials, as several workers would. In half of the batches no
    trial can pause: one that is passed over has ended, and only a trial's final value counts.
    """
    device, (tasks, trials) = searches.times.device, searches.ends.shape
    stop_only, rows = rng.scalar() < 0.5, torch.arange(tasks, device=device)[:, None]
    left = rng.log_uniform(1, 12, ()).double().numpy()
    alive = torch.ones(tasks, trials, dtype=torch.bool, device=device)
    for rounds_left in range(ROUNDS, 0, -1):
        known, last = searches.lengths.shape[1], searches.last
        lengths = torch.nn.functional.pad(searches.lengths, (0, trials - known))
        alive &= lengths < last
        scores = _scores(network, searches, memory, alive, left, stop_only).masked_fill(~alive, -1)
        share, growth = rng.log_uniform(0.03, 0.4, (1,)), rng.log_uniform(1.3, 12, (trials,))
        goes_on = alive[:, :known] & (ranks(-scores[:, :known]) < known * share.to(device))
        starts = (started - known) // rounds_left
        further = (lengths.clamp(min=0.6) * growth.to(device) ** 0.7).ceil().long().minimum(last)
        lengths[:, :known] = torch.where(goes_on, further[:, :known], lengths[:, :known])
        lengths[:, known:] = further[:, known:]
        if stop_only:
            alive[:, :known] = goes_on
        # The untried move up by their scores, and the first of them start.
        order = torch.cat([scores.new_full((tasks, known), -torch.inf), -scores[:, known:]], 1)
        order = order.argsort(dim=1, stable=True)
        searches = searches.reordered(order, lengths[rows, order[:, : known + starts]])
        alive = alive[rows, order]
        if memory:
            memory = replace(
                memory, hints=memory.hints.transpose(1, 2)[rows, order].transpose(1, 2)
            )
    return searches, memory


def _scores(
    network: DAPFN,
    searches: Searches,
    memory: Memory | None,
    alive: Tensor,
    left: np.ndarray,
    ends_only: bool,
) -> Tensor:
    history, policy = searches.history(memory), Policy()
    done = torch.nn.functional.pad(history.now, (0, alive.shape[1] - history.started))
    stops = torch.minimum(done * (1 + policy.growth) + history.times[0], history.ends)
    done, stops, ends = torch.stack([done, stops, history.ends]).cpu().double().numpy()
    choices = Choices(done, stops, ends, alive.cpu().numpy(), left, ends_only=ends_only)
    outlook = NetworkOutlook(network, history, ends_only=ends_only)
    scores = acquire(policy, outlook, choices, np.random.default_rng(0)).scores()
    return history.ends.new_tensor(scores).nan_to_num(0)
