"""What the engine asks of a forecaster, DA-PFN's answer, and the fallback. Values are losses."""

import math
import os
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
import torch

from dabo._models.dapfn.difficulty import EASIEST, HARDEST
from dabo._models.dapfn.history import History
from dabo._models.dapfn.loading import load_network
from dabo._models.dapfn.network import DAPFN, KIND
from dabo._models.dapfn.tokens import anchors
from dabo._models.inference import quiet_inference
from dabo._models.scale import DETAIL, LIMIT
from dabo._posterior.network_outlook import NetworkOutlook
from dabo._posterior.observations import Observations
from dabo._storage.weights import bundled_path, read_header
from dabo.errors import DaboError
from dabo.policy import Floats

Result = TypeVar("Result")


class Posterior(Protocol):
    best: float
    spread: float
    task_difficulty: float
    config_difficulty: Floats
    likeness: Floats | None
    """[earlier runs]: how like this search each one is, from -1 to 1."""
    probabilistic: bool
    """If not, `chances` only order the trials, nobody may quote them, and `histogram` refuses."""

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        """[rows, margins]: of passing the best by `margins` spreads, by `targets` [rows]."""
        ...

    def resolved(self, targets: Floats) -> Floats:
        """[rows, asked]: the share of the doubt about a row's result that `targets` remove."""
        ...

    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        """Edges and probabilities of one row's value at `target`, a share of a full trial."""
        ...


@runtime_checkable
class Forecaster(Protocol):
    def posterior(self, observations: Observations) -> Posterior: ...


class NetworkForecaster:
    """DA-PFN. A fault in it must not cost the user the experiment, so ranks then stand in."""

    def __init__(self, weights: str | os.PathLike[str] | None) -> None:
        # Weights that the user named must load; only the bundled ones may fall back.
        self._network = None if weights is None else network_at(weights)
        self._failed = False

    def posterior(self, observations: Observations) -> Posterior:
        found = self.attempt(lambda network: NetworkPosterior(network, observations))
        return found or RankPosterior(observations)

    def attempt(self, work: Callable[[DAPFN], Result]) -> Result | None:
        """None once the network has failed."""
        if not self._failed:
            try:
                self._network = self._network or network_at(None)
                return work(self._network)
            except Exception as fault:
                self._failed = True
                warnings.warn(
                    f"DABO's forecaster failed ({type(fault).__name__}: {fault}). "
                    "Trials are ranked by their values so far for the rest of the run.",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return None


class NetworkPosterior:
    probabilistic = True

    @quiet_inference()
    def __init__(self, network: DAPFN, observations: Observations) -> None:
        self._network = network
        self._history = History.observe(
            torch.from_numpy(observations.encoded)[None],
            torch.from_numpy(observations.curves)[None],
            torch.from_numpy(observations.lengths)[None],
            torch.from_numpy(observations.times).float(),
            torch.from_numpy(observations.ends).float()[None],
            observations.memory,
        )
        self._outlook = outlook = NetworkOutlook(
            network, self._history, observations.warping.lowest_loss, observations.ends_only
        )
        self.best, self.spread = outlook.best.item(), outlook.spread.item()
        self.task_difficulty = outlook.task_difficulty.item()
        self.config_difficulty = outlook.config_difficulty[0]
        self.likeness = outlook.likeness
        # Before any curve has moved the spread is mere noise, and the real fall lies beyond it.
        self._far = self.best - (abs(self.best) if observations.warping.origin is None else 1)
        # Every decision asks about the ends. Asked here, a fault shows before any rests on it.
        logits = outlook.logits(observations.ends[None])
        _, probabilities = self.histogram(0, observations.ends[0])
        if not math.isfinite(sum(head.sum().item() for head in logits) + probabilities.sum()):
            raise FloatingPointError("the network's output is not finite")

    @quiet_inference()
    def chances(self, targets: Floats, margins: Floats) -> Floats:
        return self._outlook.chances(targets[None], margins[None])[0]

    @quiet_inference()
    def resolved(self, targets: Floats) -> Floats:
        return self._outlook.resolved(targets[None])[0]

    @quiet_inference()
    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        logits = self._outlook.move_logits(row, target)
        squashed = anchors(self._history)[0, row] + DETAIL * self._network.move_bins.edges.sinh()
        edges = self._history.scale.restore(squashed.clamp(-LIMIT - 1, LIMIT + 1)[None])[0]
        edges = edges.masked_fill(squashed < -LIMIT, min(edges[0].item(), self._far))
        return edges.numpy(), logits.double().softmax(-1).numpy()


class RankPosterior:
    """Like successive halving, it trusts each curve's rank among those that got as far."""

    probabilistic = False
    best, spread = 0.0, 1.0
    likeness: Floats | None = None
    task_difficulty = (EASIEST + HARDEST) / 2

    def __init__(self, observations: Observations) -> None:
        (started, points), lengths = observations.curves.shape, observations.lengths
        rows = len(observations.configs)
        self.config_difficulty = np.full(rows, self.task_difficulty)
        records = np.minimum.accumulate(np.nan_to_num(observations.curves, nan=math.inf), 1)
        own = records[np.arange(started), lengths - 1]
        as_far = lengths[None] >= lengths[:, None]
        ahead = ((own[:, None] > records[:, lengths - 1].T) & as_far).sum(1)
        merit = 0.5 * (1 - ahead / as_far.sum(1)) ** 6 * (lengths < points)
        self._merit = np.concatenate([merit, np.full(rows - started, 2 / (8 + started))])

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        return np.tile(self._merit[:, None], len(margins))

    def resolved(self, targets: Floats) -> Floats:
        return np.ones_like(targets)

    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        raise DaboError("the forecaster has failed, so there is no forecast: see its warning")


def network_at(model: str | os.PathLike[str] | None) -> DAPFN:
    """The network in a weights file, or the bundled one. Studies share it."""
    path = bundled_path(KIND) if model is None else Path(model)
    read_header(path, KIND)
    return _loaded(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _loaded(path: Path, modified: int) -> DAPFN:
    return load_network(path).float()
