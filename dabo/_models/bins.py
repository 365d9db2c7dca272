"""Equal bins over a range that is centred on zero: the output layer of every forecaster."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Bins:
    count: int
    limit: float

    @property
    def edges(self) -> Tensor:
        return torch.linspace(-self.limit, self.limit, self.count + 1, dtype=torch.float64)

    def index(self, values: Tensor) -> Tensor:
        """The bin of each value. The outer bins take what lies beyond them."""
        return self._position(values).long().clamp(max=self.count - 1)

    def cdf(self, probabilities: Tensor, values: Tensor) -> Tensor:
        """The mass of `probabilities` [..., count] below `values` [...], even within a bin."""
        return (probabilities * self.shares_below(values)).sum(-1)

    def cdfs(self, probabilities: Tensor, values: Tensor) -> Tensor:
        """The same at several `values` [..., asked] for each histogram."""
        position = self._position(values)
        index = position.long().clamp(max=self.count - 1)
        before = (probabilities.cumsum(-1) - probabilities).clamp(min=0).gather(-1, index)
        return before + probabilities.gather(-1, index) * (position - index)

    def shares_below(self, values: Tensor) -> Tensor:
        """[..., count]: how much of each bin lies below `values` [...]."""
        lower_edges = torch.arange(self.count, device=values.device)
        return (self._position(values)[..., None] - lower_edges).clamp(0, 1)

    def _position(self, values: Tensor) -> Tensor:
        return (values * (self.count / (2 * self.limit)) + self.count / 2).clamp(0, self.count)
