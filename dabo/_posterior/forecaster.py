"""What the engine asks of a forecaster, DA-PFN's answer, and the fallback. Values are losses."""

import math
import os
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray

from dabo._acquisition.cost import Floats
from dabo._history.events import Config
from dabo._history.warping import Warping
from dabo._models.dapfn.difficulty import EASIEST, HARDEST, hardness
from dabo._models.dapfn.history import History
from dabo._models.dapfn.network import DAPFN, KIND, load_network
from dabo._models.dapfn.tokens import DETAIL, anchors
from dabo._models.inference import quiet_inference
from dabo._models.scale import FINENESS, LIMIT
from dabo._storage.weights import bundled_path, read_header
from dabo.errors import DaboError


@dataclass(frozen=True)
class Observations:
    """One row for each configuration. The first `len(curves)` have started."""

    configs: list[Config]
    encoded: NDArray[np.float32]
    curves: Floats
    lengths: NDArray[np.int64]
    times: Floats
    """Each point's share of a full trial."""
    ends: Floats
    """Each row's planned length, as such a share."""
    warping: Warping
    """What made losses of the values."""


class Posterior(Protocol):
    best: float
    spread: float
    task_difficulty: float
    config_difficulty: Floats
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
        if not self._failed:
            try:
                self._network = self._network or network_at(None)
                return NetworkPosterior(self._network, observations)
            except Exception as fault:
                self._failed = True
                warnings.warn(
                    f"DABO's forecaster failed ({type(fault).__name__}: {fault}). "
                    "Trials are ranked by their values so far for the rest of the run.",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return RankPosterior(observations)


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
        )
        self._encoding = network(self._history)
        self.best = self._history.scale.best.item()
        # Before any curve has moved the spread is mere noise, and the real fall lies beyond it.
        self._far = self.best - (abs(self.best) if observations.warping.origin is None else 1)
        self._answers: list[tuple[Floats, torch.Tensor, torch.Tensor]] = []
        # Every decision asks about the ends. Asked here, a fault shows before any rests on it.
        best_logits, _ = self._logits(observations.ends)
        _, probabilities = self.histogram(0, observations.ends[0])
        if not math.isfinite(best_logits.sum().item() + probabilities.sum()):
            raise FloatingPointError("the network's output is not finite")
        self.spread = self._history.scale.spread.item()
        self.task_difficulty = hardness(self._encoding.difficulty.task).item()
        self.config_difficulty = hardness(self._encoding.difficulty.config)[0].double().numpy()

    @quiet_inference()
    def chances(self, targets: Floats, margins: Floats) -> Floats:
        logits, _ = self._logits(targets)
        thresholds = -torch.from_numpy(margins / FINENESS).asinh().float()
        below = self._network.best_bins.shares_below(thresholds)
        return (logits.softmax(-1) @ below.T).double().numpy()

    @quiet_inference()
    def resolved(self, targets: Floats) -> Floats:
        return self._network.correlation(self._query(targets)).square().double().numpy()

    @quiet_inference()
    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        asked = (targets for targets, *_ in self._answers if targets[row] == target)
        logits = self._logits(next(asked, np.full(self._history.ends.shape[1], target)))[1][row]
        squashed = anchors(self._history)[0, row] + DETAIL * self._network.move_bins.edges.sinh()
        edges = self._history.scale.restore(squashed.clamp(-LIMIT - 1, LIMIT + 1)[None])[0]
        edges = edges.masked_fill(squashed < -LIMIT, min(edges[0].item(), self._far))
        return edges.numpy(), logits.double().softmax(-1).numpy()

    def _logits(self, targets: Floats) -> tuple[torch.Tensor, torch.Tensor]:
        for asked, best, move in self._answers:
            if np.array_equal(asked, targets):
                return best, move
        best, move = self._network.logits(self._query(targets[:, None])[:, 0])
        self._answers.append((targets, best, move))
        return best, move

    def _query(self, targets: Floats) -> torch.Tensor:
        return self._network.query(self._encoding, torch.from_numpy(targets).float()[None])[0]


class RankPosterior:
    """Like successive halving, it trusts each curve's rank among those that got as far."""

    probabilistic = False
    best, spread = 0.0, 1.0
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
