"""Earlier runs as the network reads them: where each did well, and what its curves did."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dabo._models.dapfn.history import Memory
from dabo._models.dapfn.regression import shapes_of

_NOISE = 0.05


@dataclass(frozen=True)
class Lessons:
    """What a batch of earlier runs showed, in no unit. The first dimension is the run."""

    configs: Tensor
    """[runs, probes, columns]"""
    scores: Tensor
    """[runs, probes, 2]: each one's expected rank by its end and at its start, as normal scores."""
    trials: Tensor
    """[runs]: how many trials those rest on."""
    moved: Tensor
    """[runs]: 1 if a constant such as the model's width has changed since."""
    precedents: Tensor
    """[runs, points, POINT_SIZE]"""


class Surrogates:
    """A Gaussian process for each run, which spreads its `Lessons` over the space.

    A pass of the network for each run, in each decision, would cost far more.
    """

    def __init__(self, lessons: Lessons) -> None:
        configs, scores, count = lessons.configs, lessons.scores, lessons.scores.shape[1]
        shapes = shapes_of(configs)
        self._centre = shapes.mean(1, keepdim=True)
        shapes = shapes - self._centre
        # A column matters as far as a slope, a bowl or a cliff along it lines up with the scores.
        fits = torch.einsum("rncs,rnk->rcsk", shapes, scores).square().mean(-1)
        varies = shapes.square().sum(1)
        relevance = (fits / (varies * count + 1e-6)).amax(-1) + 0.03 * scores.var((1, 2))[:, None]
        relevance = relevance * (varies.amax(-1) > 1e-6)
        self._scales = (relevance / relevance.sum(-1, keepdim=True).clamp(min=1e-6)).sqrt()[:, None]
        self._known = self._features(configs)
        kernel = self._kernel(configs) + _NOISE * torch.eye(count, device=configs.device)
        self._weights = torch.linalg.solve(kernel, scores)
        quality = [scores[..., 0].var(1), lessons.trials.log() - 3, lessons.moved]
        self._quality = torch.stack(quality, -1)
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
