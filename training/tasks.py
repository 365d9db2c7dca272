"""The form in which every prior hands tasks to the forecaster's training."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


@dataclass(frozen=True)
class Tasks:
    """A batch of tuning problems, each a pool of configurations with their whole curves."""

    configs: Tensor
    """[tasks, pool, columns], as `dabo.encoding` makes them: centred, and 0 where unused."""
    curves: Tensor
    """[tasks, pool, points]. Lower is better, in any unit; NaN from a divergence onward."""


class Prior(Protocol):
    def draw(self, count: int, pool: int, times: Tensor, generator: torch.Generator) -> Tasks:
        """Draw `count` tasks of up to `pool` curves in random order, seen at `times` in (0, 1]."""
        ...
