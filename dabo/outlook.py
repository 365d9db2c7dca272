"""What one pass of a forecaster says about a set of trials. Values here are losses."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from dabo.checkpoints import bundled_path, read_header
from dabo.difficulty import Difficulty, hardness
from dabo.features import DETAIL, anchors, target_features
from dabo.history import History
from dabo.inference import quiet_inference
from dabo.network import DAPFN, KIND, load_network
from dabo.scale import FINENESS, LIMIT

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Scene:
    """The forecaster's input. The first `len(curves)` configurations have started."""

    configs: NDArray[np.float32]
    curves: Floats
    lengths: NDArray[np.int64]
    times: Floats


class Outlook(Protocol):
    best: float
    spread: float
    task_difficulty: float
    config_difficulty: Floats

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        """[trials, asked]: of passing the best by `margins` [asked] spreads, by `targets`."""
        ...

    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        """Edges and probabilities of one trial's value at `target`, a share of a full trial."""
        ...


class NetworkOutlook:
    @quiet_inference()
    def __init__(self, network: DAPFN, scene: Scene) -> None:
        self._network = network
        self._history = History.observe(
            torch.from_numpy(scene.configs)[None],
            torch.from_numpy(scene.curves)[None],
            torch.from_numpy(scene.lengths)[None],
            torch.from_numpy(scene.times).float(),
        )
        difficulty = Difficulty.of(self._history)
        self._state = network(self._history, difficulty)
        if not self._state.sum().isfinite():
            raise FloatingPointError("the network's output is not finite")
        self.best = self._history.scale.best.item()
        self.spread = self._history.scale.spread.item()
        self.task_difficulty = hardness(difficulty.task).item()
        self.config_difficulty = hardness(difficulty.config)[0].double().numpy()

    @quiet_inference()
    def chances(self, targets: Floats, margins: Floats) -> Floats:
        asked = target_features(self._history, torch.from_numpy(targets).float()[None])
        logits, _ = self._network.predict(self._state, asked)
        thresholds = -torch.from_numpy(margins / FINENESS).asinh().float()
        return self._network.best_bins.cdf(logits[0].softmax(-1), thresholds).double().numpy()

    @quiet_inference()
    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        targets = torch.full((1, self._state.shape[1], 1), target, dtype=torch.float32)
        asked = target_features(self._history, targets)[0, row]
        _, logits = self._network.predict(self._state[0, row], asked)
        edges = anchors(self._history)[0, row] + DETAIL * self._network.move_bins.edges.sinh()
        edges = self._history.scale.restore(edges.clamp(-LIMIT - 1, LIMIT + 1)[None])[0]
        return edges.numpy(), logits[0].double().softmax(-1).numpy()


class RankOutlook:
    """The stand-in after a fault: like successive halving, it trusts each curve's rank so far."""

    task_difficulty = 4.5

    def __init__(self, scene: Scene) -> None:
        started, points = scene.curves.shape
        curves = np.nan_to_num(scene.curves, nan=math.inf)
        finite = curves[np.isfinite(curves)]
        self.best = float(finite.min()) if finite.size else 0.0
        typical = float(np.median(finite)) if finite.size else 0.0
        self.spread = typical - self.best or abs(self.best) or 1.0
        self.config_difficulty = np.full(len(scene.configs), self.task_difficulty)

        records = np.minimum.accumulate(curves, 1)
        own = records[np.arange(started), scene.lengths - 1]
        as_far = scene.lengths[None] >= scene.lengths[:, None]
        ahead = ((own[:, None] > records[:, scene.lengths - 1].T) & as_far).sum(1)
        promise = 0.5 * (1 - ahead / as_far.sum(1)) ** 6 * (scene.lengths < points)
        unstarted = len(scene.configs) - started
        self._promise = np.concatenate([promise, np.full(unstarted, 2 / (8 + started))])
        latest = curves[np.arange(started), scene.lengths - 1]
        self._latest = np.nan_to_num(np.append(latest, [typical] * unstarted), posinf=typical)

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        return np.broadcast_to(self._promise[:, None], targets.shape).copy()

    def histogram(self, row: int, target: float) -> tuple[Floats, Floats]:
        edges = self._latest[row] + self.spread * np.array([-2, -0.5, 0, 0.2, 1])
        return edges, np.array([0.1, 0.55, 0.3, 0.05])


def network_at(model: str | Path | None) -> DAPFN:
    """The network in a weights file, or the bundled one. Studies share it."""
    path = bundled_path(KIND) if model is None else Path(model)
    read_header(path, KIND)
    return _loaded(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _loaded(path: Path, modified: int) -> DAPFN:
    return load_network(path).float()
