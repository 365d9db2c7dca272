"""How hard a search is, from explicit features of the task, a configuration and a curve.

The features read `levels`: values on the history's scale, shifted so that the best is 1 and a
typical one 2. So `std / mean` is defined everywhere, and no unit or offset changes it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dabo._models.dapfn.history import History, pad_unstarted, squared_distances
from dabo._models.scale import TYPICAL

NEIGHBOURS = 10
EPSILON = 0.05
DTW_PAIRS = 12
DTW_POINTS = 6
EASIEST, HARDEST = 1.0, 8.0
PART_SIZE = 64
DESCRIPTOR_SIZE = 3 * PART_SIZE

# (knee, mean, deviation) of asinh(feature / knee), rounded from searches on the parametric prior.
_TASK_MOMENTS = ((0.1, 2.9, 0.7), (0.01, 3.1, 1.0), (0.01, 1.3, 0.8))
_CONFIG_MOMENTS = ((0.01, 3.2, 1.2), (0.01, 4.2, 1.4))
_CURVE_MOMENTS = ((0.01, -0.7, 1.1), (0.01, 0.9, 1.1), (0.1, 1.1, 1.3))


def levels(squashed: Tensor) -> Tensor:
    return 1 + squashed / TYPICAL


def dtw_distance(first: Tensor, second: Tensor) -> Tensor:
    """Dynamic time warping over the last axis: the least sum of absolute gaps along a path."""
    costs = (first[..., :, None] - second[..., None, :]).abs()
    sums = costs.cumsum(-1)
    row = sums[..., 0, :]
    for index in range(1, first.shape[-1]):
        diagonal = nn.functional.pad(row[..., :-1], (1, 0), value=math.inf)
        entry = torch.minimum(row, diagonal) + costs[..., index, :]
        # A running minimum takes every run of steps along the row at once.
        row = sums[..., index, :] + (entry - sums[..., index, :]).cummin(-1).values
    return row[..., -1]


def curve_features(curves: Tensor, lengths: Tensor) -> Tensor:
    """[..., 3]: slope, volatility, and the share of the gain made in the latest quarter."""
    observed = torch.arange(curves.shape[-1], device=curves.device) < lengths[..., None]
    latest = (lengths - 1)[..., None]
    slope = (curves.gather(-1, latest)[..., 0] - curves[..., 0]) / lengths
    mean = (curves * observed).sum(-1) / lengths
    variance = ((curves - mean[..., None]).square() * observed).sum(-1) / lengths
    records = curves.cummin(-1).values
    best = records.gather(-1, latest)[..., 0]
    recent_gain = records.gather(-1, latest * 3 // 4)[..., 0] - best
    saturation = recent_gain / (curves[..., 0] - best).clamp(min=1e-9)
    return torch.stack([slope, variance.sqrt() / mean, saturation], -1)


def config_features(distances: Tensor, values: Tensor) -> Tensor:
    """[tasks, trials, 2]: the spread of the nearest started trials' values, and their ruggedness.

    `distances` is [tasks, trials, started]. A started trial is not its own neighbour.
    """
    trials, started = distances.shape[1:]
    count = min(NEIGHBOURS, started - 1)
    if count == 0:
        return distances.new_zeros(*distances.shape[:2], 2)
    itself = torch.eye(trials, started, dtype=torch.bool, device=distances.device)
    near, which = distances.masked_fill(itself, math.inf).topk(count, largest=False, sorted=False)
    theirs = values[:, None].expand(-1, trials, -1).gather(-1, which)
    gaps = (theirs - theirs.mean(-1, keepdim=True)).abs()
    return torch.stack([gaps.square().mean(-1).sqrt(), (gaps / (near + EPSILON)).mean(-1)], -1)


def task_features(sketches: Tensor, slopes: Tensor) -> Tensor:
    """[tasks, 3]: the latest values' range, the mean DTW distance a point, the slopes' spread.

    `sketches` is [tasks, started, points]: each curve from its first value to its latest.
    """
    started, points = sketches.shape[1:]
    if started * (started - 1) // 2 <= DTW_PAIRS:
        left, right = torch.triu_indices(started, started, 1, device=sketches.device)
    else:
        pair = torch.arange(DTW_PAIRS, device=sketches.device)
        left = pair * started // DTW_PAIRS
        right = (left + 1 + pair * 7 % (started - 1)) % started
    total = dtw_distance(sketches[:, left], sketches[:, right]).sum(-1)
    latest = sketches[..., -1]
    extent = latest.amax(-1) - latest.amin(-1)
    return torch.stack([extent, total / (points * max(len(left), 1)), slopes.std(-1, False)], -1)


@dataclass(frozen=True)
class Difficulty:
    """Standardised: task [tasks, 1, 3], config [tasks, trials, 2], curve [tasks, started, 3]."""

    task: Tensor
    config: Tensor
    curve: Tensor

    @classmethod
    def of(cls, history: History) -> "Difficulty":
        curves = levels(history.curves)
        columns = history.used_columns.sum(-1).clamp(min=1)[:, None, None]
        distances = (squared_distances(history.configs, history.started) / columns).sqrt()
        curve = curve_features(curves, history.lengths)
        task = task_features(levels(history.spread_points(DTW_POINTS)), curve[..., 0])
        return cls(
            _standardise(task[:, None], _TASK_MOMENTS),
            _standardise(config_features(distances, curves[..., -1]), _CONFIG_MOMENTS),
            _standardise(curve, _CURVE_MOMENTS),
        )


def hardness(features: Tensor) -> Tensor:
    """The norm of a descriptor's part: from EASIEST to HARDEST as its features rise."""
    return EASIEST + (HARDEST - EASIEST) * torch.special.ndtr(features.mean(-1))


def _standardise(features: Tensor, moments: tuple[tuple[float, float, float], ...]) -> Tensor:
    knee, mean, deviation = features.new_tensor(moments).T
    return ((features / knee).asinh() - mean) / deviation


class Descriptor(nn.Module):
    """The 192 numbers `[d_task; d_cfg; d_crv]` of each trial.

    An MLP sets each part's direction and `hardness` its norm, so that the norm keeps its meaning.
    """

    def __init__(self, hidden: int = 128) -> None:
        super().__init__()
        self.task, self.config, self.curve = (
            nn.Sequential(nn.Linear(size, hidden), nn.ReLU(), nn.Linear(hidden, PART_SIZE))
            for size in (len(_TASK_MOMENTS), len(_CONFIG_MOMENTS), len(_CURVE_MOMENTS))
        )

    def forward(self, difficulty: Difficulty) -> Tensor:
        trials = difficulty.config.shape[1]
        task = _embed(self.task, difficulty.task).expand(-1, trials, -1)
        curve = pad_unstarted(_embed(self.curve, difficulty.curve), trials)
        return torch.cat([task, _embed(self.config, difficulty.config), curve], -1)


def _embed(mlp: nn.Module, features: Tensor) -> Tensor:
    direction = mlp(features).float()
    norm = direction.norm(dim=-1, keepdim=True).clamp(min=1e-9)
    return direction * (hardness(features)[..., None] / norm)
