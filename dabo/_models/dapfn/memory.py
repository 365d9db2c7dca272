"""Earlier runs as the network reads them: where each did well, and what its curves did."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dabo._models.dapfn.history import History, Memory
from dabo._models.dapfn.precedents import Precedents
from dabo._models.dapfn.regression import shapes_of
from dabo._models.dapfn.tokens import normal_rank
from dabo._models.grid import EARLIER_TIMES

TIMES = torch.from_numpy(EARLIER_TIMES).float()
POINTS = len(TIMES)
ABSENT = 1e6
"""The noise of a row that only pads a short run."""


@dataclass(frozen=True)
class Lessons:
    """What a batch of earlier runs showed, in no unit. The first dimension is the run."""

    scores: Tensor
    """[runs, trials, 2]: each trial's rank by its end and at its start, as normal scores."""
    noise: Tensor
    """[runs, trials]: the variance of those, which is larger for a trial that was stopped."""
    precedents: Tensor
    """[runs, POINTS, POINT_SIZE]"""

    @classmethod
    def of(cls, runs: History) -> "Lessons":
        records, went_on = runs.curves.cummin(-1).values, runs.observed[..., 1:]
        falls = (records.diff() * went_on).sum(1, True) / went_on.sum(1, True).clamp(min=1)
        # A stopped trial is credited with half of what those that went on have gained since.
        final = records[..., -1] + (falls * ~went_on).sum(-1) / 2
        scores = torch.stack([normal_rank(final), normal_rank(runs.curves[..., 0])], -1)
        return cls(scores, 0.05 + 1.5 * (1 - runs.lengths / POINTS) ** 2, Precedents(runs).table)


class Surrogates:
    """A Gaussian process for each run, from a configuration to its `Lessons.scores`."""

    def __init__(self, configs: Tensor, lessons: Lessons) -> None:
        """`configs` are [runs, trials, columns]."""
        scores, present = lessons.scores, (lessons.noise < ABSENT).float()
        count = present.sum(1)
        shapes = shapes_of(configs) * present[..., None, None]
        self._centre = shapes.sum(1, keepdim=True) / count[:, None, None, None]
        shapes = (shapes - self._centre) * present[..., None, None]
        # A column matters as far as a slope, a bowl or a cliff along it lines up with the scores.
        fits = torch.einsum("rncs,rnk->rcsk", shapes, scores).square().mean(-1)
        varies = shapes.square().sum(1)
        relevance = (fits / (varies * count[:, None, None] + 1e-6)).amax(-1) + 0.03
        relevance = relevance * (varies.amax(-1) > 1e-6)
        self._scales = (relevance / relevance.sum(-1, keepdim=True).clamp(min=1e-6)).sqrt()[:, None]
        self._known = self._features(configs)
        precision = torch.linalg.inv(self._kernel(configs) + torch.diag_embed(lessons.noise))
        self._weights = precision @ scores
        misses = self._weights[..., 0] / precision.diagonal(dim1=1, dim2=2)
        unexplained = (misses.square() * present).sum(1) / count
        self._quality = torch.stack([1 - unexplained.clamp(max=2), count.log() - 3], -1)
        self._precedents = lessons.precedents

    def predict(self, configs: Tensor) -> Tensor:
        """[runs, rows, 2], for `configs` [runs or 1, rows, columns]."""
        return self._kernel(configs) @ self._weights

    def memory(self, configs: Tensor) -> Memory:
        """For searches whose `configs` are [tasks, rows, columns]. Each has as many of the runs."""
        tasks = len(configs)
        asked = configs.repeat_interleave(len(self._weights) // tasks, 0) if tasks > 1 else configs
        parts = self.predict(asked), self._quality, self._precedents
        return Memory(*(part.unflatten(0, (tasks, -1)) for part in parts))

    def _features(self, configs: Tensor) -> tuple[Tensor, Tensor]:
        additive = (shapes_of(configs) - self._centre) * self._scales[..., None]
        return 4 * configs * self._scales, 0.45 * additive.flatten(2)

    def _kernel(self, configs: Tensor) -> Tensor:
        (points, additive), (known_points, known_additive) = self._features(configs), self._known
        distances = torch.cdist(points, known_points)
        return torch.baddbmm(
            0.7 * (1 + distances) * (-distances).exp(), additive, known_additive.mT
        )
