"""Everything the forecaster may know about a search: only what has been observed."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from dabo._models.scale import LIMIT, Scale


@dataclass(frozen=True)
class Memory:
    """What earlier runs say about the trials of a batch of searches."""

    hints: Tensor
    """[tasks, runs, trials, 2]: each trial's rank there, by its end and at its start."""
    quality: Tensor
    """[tasks, runs, 3]: how well a run's configurations explain its results, their number, and 1
    if a constant such as the model's width has changed since."""
    precedents: Tensor
    """[tasks, runs, points, size]: what its curves did."""

    @property
    def moved(self) -> Tensor:
        return self.quality[..., 2] > 0

    def as_moved(self, moved: Tensor) -> "Memory":
        """With no hints from the runs that `moved` [tasks, runs] marks."""
        explained, count, _ = self.quality.unbind(-1)
        quality = torch.stack([explained * ~moved, count, (self.moved | moved).float()], -1)
        return Memory(self.hints * ~moved[..., None, None], quality, self.precedents)


@dataclass(frozen=True)
class History:
    """A batch of searches. The first `started` configurations have curves; the rest do not."""

    configs: Tensor
    """[tasks, trials, columns]"""
    curves: Tensor
    """[tasks, started, points] on `scale`. A short curve repeats its latest value."""
    lengths: Tensor
    """[tasks, started]: the points observed, at least one."""
    times: Tensor
    """[points]: each point's share of a full trial."""
    scale: Scale
    ends: Tensor
    """[tasks, trials]: each trial's planned length, as a share of a full trial."""
    latest: Tensor
    """[tasks, started]: each curve's latest raw value."""
    memory: Memory | None = None

    @classmethod
    def observe(
        cls,
        configs: Tensor,
        values: Tensor,
        lengths: Tensor,
        times: Tensor,
        ends: Tensor | None = None,
        memory: Memory | None = None,
    ) -> "History":
        """Keep the first `lengths` of each curve's raw `values`, where lower is better."""
        points = torch.arange(values.shape[-1], device=values.device)
        seen = values.gather(-1, torch.minimum(points, lengths[..., None] - 1))
        scale = Scale.of(seen)
        ends = configs.new_ones(configs.shape[:2]) if ends is None else ends
        curves = scale.squash(seen).float()
        return cls(configs, curves, lengths, times, scale, ends, seen[..., -1], memory)

    @property
    def started(self) -> int:
        return self.curves.shape[1]

    @cached_property
    def now(self) -> Tensor:
        """[tasks, started]: how far each curve has come, as a share of a full trial."""
        return self.times[self.lengths - 1]

    @cached_property
    def finished(self) -> Tensor:
        """[tasks, started]: which curves have no point left."""
        ends = self.ends[:, : self.started] + 1e-6
        return self.lengths >= torch.searchsorted(self.times, ends)

    @cached_property
    def incumbent(self) -> Tensor:
        """[tasks]: the trial that ended best. Until one has ended, the best of the furthest."""
        latest = self.curves[..., -1]
        progress = torch.where(self.finished, len(self.times) + 1, self.lengths)
        progress = progress * (latest < LIMIT - 1e-3)
        return latest.masked_fill(progress < progress.amax(1, keepdim=True), torch.inf).argmin(1)

    @cached_property
    def final_scale(self) -> Scale:
        """As `scale`, but finest near the incumbent's latest value, which may not be the best."""
        origin = self.latest.gather(1, self.incumbent[:, None])[:, 0]
        return Scale(origin.where(origin.isfinite(), self.scale.best), self.scale.spread)

    @cached_property
    def observed(self) -> Tensor:
        """[tasks, started, points]: which points are real."""
        return torch.arange(len(self.times), device=self.times.device) < self.lengths[..., None]

    @cached_property
    def used_columns(self) -> Tensor:
        """[tasks, columns]: 1 for the columns that are not padding."""
        return (self.configs != 0).any(1).float()

    def spread_points(self, count: int) -> Tensor:
        """[tasks, started, count]: values at even places, from each curve's first to its latest."""
        places = torch.linspace(0, 1, count, device=self.curves.device)
        return self.curves.gather(-1, ((self.lengths[..., None] - 1) * places).round().long())


def squared_distances(points: Tensor, count: int) -> Tensor:
    """[tasks, rows, count]: from every row of `points` to each of its first `count`."""
    norms = points.square().sum(-1)
    both = norms[:, :, None] + norms[:, None, :count]
    return torch.baddbmm(both, points, points[:, :count].mT, alpha=-2).clamp(min=0)


def pad_unstarted(values: Tensor, trials: int) -> Tensor:
    """Extend [tasks, started, size] with zeros for the trials that have no curve."""
    return torch.nn.functional.pad(values, (0, 0, 0, trials - values.shape[1]))
