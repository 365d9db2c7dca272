"""CD-PFN's forecasts of single curves, in batches and within the metric's bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from dabo._models.cdpfn.network import CDPFN, KIND, load_curve_network
from dabo._models.cdpfn.prefix import Prefix
from dabo._models.inference import quiet_inference
from dabo._storage.weights import bundled_path
from dabo.errors import DaboError
from dabo.forecast import Forecast

FEWEST_POINTS = 3
"""Fewer show no curvature. They get a forecast, but no stop or table rests on it."""
GAIN_TAIL = 0.55
"""The power that raises the network's small chances of a large gain, where zero or a bound limits
it. Training plays down the families that gain late, which would also move an ordinary median."""
_TAIL_POINTS = 12
"""A curve shows its family as it grows: the effect of that power falls by e with so many points."""
_MOST_POINTS = 150
"""A longer curve is thinned, since the network has seen none that is much longer."""
POINTS_A_PASS = 50_000
CURVES_A_PASS = 256

Numbers = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class _Query:
    steps: np.ndarray
    losses: np.ndarray
    target: float


@dataclass(frozen=True)
class CurveForecaster:
    sign: int
    model: str | Path | None = None
    best: bool = False
    """Forecast the best value still to come, not the value at the target."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    difficulty: torch.Tensor | None = None
    gain_tail: float = GAIN_TAIL
    may_drop: bool = False
    """The learning rate has yet to decay, so however long a plateau is, it proves little."""

    def forecasts(self, curves: list[tuple[np.ndarray, np.ndarray, float]]) -> list[Forecast]:
        """One for each curve's steps, values and target step."""
        sign, network = self.sign, load_model(self.model)
        floor, ceiling = sorted(sign * end for end in self.bounds)
        asked = dict(enumerate(_ask(steps, sign * values, to) for steps, values, to in curves))
        found = {i: Forecast.certain(sign * a) for i, a in asked.items() if isinstance(a, float)}
        waiting = {i: a for i, a in asked.items() if isinstance(a, _Query)}
        for rows in _passes(waiting):
            answers = self._histograms(network, [waiting[row] for row in rows], floor)
            for row, edges, masses in zip(rows, *answers, strict=True):
                # Conditioned on the bounds: what lay beyond them is shared out, not heaped on them.
                possible = (edges[1:] >= floor) & (edges[:-1] <= ceiling)
                has_floor = math.isfinite(floor) or waiting[row].losses.min() > 0
                doubt = 1 if self.may_drop else math.exp(-len(waiting[row].losses) / _TAIL_POINTS)
                kept = _widened(masses * possible, self.gain_tail ** (doubt * has_floor))
                found[row] = Forecast(sign * edges.clip(floor, ceiling), kept)
        return [found[row] for row in asked]

    @quiet_inference()
    def _histograms(
        self, network: CDPFN, queries: list[_Query], floor: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The edges and masses of each query's losses."""
        # The network reads zero as what a curve cannot cross. Where the floor is nearer, it stands
        # for zero: an accuracy of 0.9 is shown as an error of 0.1.
        latest = np.array([[q.losses[-1]] for q in queries])
        origins = np.where(latest - floor < abs(latest), floor, 0)
        losses = [torch.from_numpy(q.losses - own) for q, own in zip(queries, origins, strict=True)]
        prefix = Prefix.observe(
            pad_sequence([torch.from_numpy(q.steps) for q in queries], batch_first=True),
            pad_sequence(losses, batch_first=True),
            torch.tensor([len(q.losses) for q in queries]),
        )
        if self.difficulty is not None:
            prefix = prefix.stating(self.difficulty)
        targets = prefix.targets(torch.tensor([[q.target] for q in queries], dtype=torch.float64))
        logits = network(prefix.tokens, prefix.present, prefix.dynamics, targets)[int(self.best)]
        edges = prefix.restore(network.bins.edges).numpy() + origins
        return edges, logits[:, 0].double().softmax(-1).numpy()


def direction(mode: str) -> int:
    """The sign that turns a metric into a loss."""
    if mode not in ("min", "max"):
        raise DaboError(f"mode must be 'min' or 'max', got {mode!r}")
    return 1 if mode == "min" else -1


def load_model(model: str | Path | None) -> CDPFN:
    path = bundled_path(KIND) if model is None else Path(model).absolute()
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(maxsize=8)
def _load(path: Path, modified: int) -> CDPFN:
    return load_curve_network(path)


def _ask(times: np.ndarray, losses: np.ndarray, target: float) -> _Query | float:
    """What to ask the network, or the loss itself where that is already settled."""
    if len(times) != len(losses):
        raise DaboError(f"a curve has {len(losses)} values, but {len(times)} steps")
    if not (np.isfinite(times).all() and times[0] >= 0 and (np.diff(times) > 0).all()):
        raise DaboError("steps must start at 0 or later, and rise")
    if not math.isfinite(target):
        raise DaboError(f"to_step must be a finite number, got {target}")
    finite = np.isfinite(losses)
    if not finite[-1] and target > times[finite].max(initial=-1):
        return math.inf
    times, losses = times[finite], losses[finite]
    if target <= times[-1]:
        if target not in times:
            raise DaboError(
                f"to_step {target:g} has no value, and is before the last step, {times[-1]:g}"
            )
        return float(losses[times == target][0])
    # A counter that starts at 0 is one report behind.
    shift = 0 if times[0] > 0 else times[1] if len(times) > 1 else 1
    kept = np.arange(len(times) - 1, -1, -1 - (len(times) - 1) // _MOST_POINTS)[::-1]
    return _Query(times[kept] + shift, losses[kept], target + shift)


def _passes(queries: dict[int, _Query]) -> list[list[int]]:
    """Curves of like length together, so that padding stays small."""
    passes: list[list[int]] = []
    for row in sorted(queries, key=lambda row: len(queries[row].losses)):
        room = min(CURVES_A_PASS, POINTS_A_PASS // len(queries[row].losses))
        if not passes or len(passes[-1]) >= room:
            passes.append([])
        passes[-1].append(row)
    return passes


def _widened(masses: np.ndarray, power: float) -> np.ndarray:
    """Move mass outward among the bins that lie below the median of a histogram of losses."""
    below = masses.cumsum() / masses.sum()
    better = below[below < 0.5]
    if better.any():
        below[: len(better)] = better[-1] * (better / better[-1]) ** power
    return np.diff(below, prepend=0)
