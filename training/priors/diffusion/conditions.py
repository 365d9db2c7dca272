"""What the task diffusion model is told of a curve: its task's code and difficulty, and its
configuration. Keys line up across tasks by name, and values by their rank within a source."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dabo._space.encoding import Leaf, flatten
from dabo.training.data.corpus import RealTask
from dabo.training.priors.diffusion.unet import UNet, UNetConfig

CODE_SIZE = 24
DIFFICULTY_SIZE = 3
MOST_KEYS = 24
_KNOTS = 9
"""A key's effect is linear between so many of its ranks."""


class Conditions(NamedTuple):
    """[runs, size] each."""

    code: Tensor
    """The indices of a source and of two of its tasks, and the second one's share in the blend."""
    offset: Tensor
    """What is added to the blended code."""
    difficulty: Tensor
    slots: Tensor
    """Each key's place in the vocabulary, and 0 for none. A category is a key of its own."""
    ranks: Tensor

    def joined(self) -> Tensor:
        return torch.cat([part.expand(len(self.slots), -1) for part in self], 1).float()

    @classmethod
    def split(cls, joined: Tensor) -> "Conditions":
        return cls(*joined.split([4, CODE_SIZE, DIFFICULTY_SIZE, MOST_KEYS, MOST_KEYS], 1))


class Vocabulary:
    """Of a corpus. The same tasks always give the same one."""

    def __init__(self, tasks: list[RealTask]) -> None:
        self.sources = list(dict.fromkeys(task.source for task in tasks))
        flat = [list(map(flatten, task.configs)) for task in tasks]
        found: dict[tuple[str, str], set[Leaf]] = defaultdict(set)
        for task, configs in zip(tasks, flat, strict=True):
            for config in configs:
                for key, value in config.items():
                    found[task.source, key].add(value)
        self._numbers = {
            name: np.sort([value for value in values if not isinstance(value, str)])
            for name, values in found.items()
        }
        self._slots = {("", ""): 0}
        self.keys: list[list[str]] = []
        """For each task, those that vary within its source: first the ones that vary within it."""
        self.slots: list[Tensor] = []
        self.ranks: list[Tensor] = []
        for task, configs in zip(tasks, flat, strict=True):
            keys = [
                key for key in sorted(set().union(*configs)) if len(found[task.source, key]) > 1
            ]
            columns = {key: [config.get(key) for config in configs] for key in keys}
            keys.sort(key=lambda key: len(set(columns[key])) == 1)
            table = np.zeros((2, len(configs), MOST_KEYS), np.float32)
            for place, key in enumerate(keys[:MOST_KEYS]):
                table[:, :, place] = self._column(task.source, key, columns[key])
            self.keys.append(keys[:MOST_KEYS])
            self.slots.append(torch.from_numpy(table[0]))
            self.ranks.append(torch.from_numpy(table[1]))

    def __len__(self) -> int:
        return len(self._slots)

    def _column(self, source: str, key: str, values: list[Leaf | None]) -> np.ndarray:
        names = [(key, value if isinstance(value, str) else "") for value in values]
        slots = [self._slots.setdefault(name, len(self._slots)) for name in names]
        numbers = [
            -np.inf if value is None or isinstance(value, str) else value for value in values
        ]
        known = self._numbers[source, key]
        ranks = np.searchsorted(known, numbers) / max(len(known) - 1, 1)
        return np.stack([slots * np.array([value is not None for value in values]), ranks])


@dataclass(frozen=True, kw_only=True)
class TaskUNetConfig(UNetConfig):
    sources: int
    tasks: int
    slots: int


class TaskUNet(UNet):
    """A U-Net whose conditions pass through a network of their own. It is there that a task's code
    and a configuration meet, so it is that which learns how hyperparameters shape a curve."""

    def __init__(self, config: TaskUNetConfig) -> None:
        super().__init__(config)
        width = config.groups[-1]
        self.source_codes = nn.Parameter(0.5 * torch.randn(config.sources, CODE_SIZE))
        self.task_codes = nn.Parameter(0.1 * torch.randn(config.tasks, CODE_SIZE))
        self.effects = nn.Parameter(
            0.15 * torch.randn(config.slots, 1, width) * torch.linspace(-1, 2, _KNOTS)[:, None]
        )
        self.context = nn.Sequential(nn.Linear(config.groups[0], width), nn.SiLU())
        self.films = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(3))
        self.mixers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in self.films
        )

    def tokenise(self, conditions: Tensor) -> Tensor:
        given = Conditions.split(conditions)
        source, first, second = given.code[:, :3].long().unbind(1)
        blend = self.task_codes[first].lerp(self.task_codes[second], given.code[:, 3:])
        code = torch.cat([self.source_codes[source], blend + given.offset], 1)

        position = given.ranks * (_KNOTS - 1)
        left = position.floor().clamp(max=_KNOTS - 2)
        rows = (given.slots * _KNOTS + left).long()
        weights = torch.cat([left + 1 - position, position - left], 1) * (given.slots > 0).repeat(
            1, 2
        )
        hidden = functional.embedding_bag(
            torch.cat([rows, rows + 1], 1),
            self.effects.flatten(0, 1),
            per_sample_weights=weights,
            mode="sum",
        )
        context = self.context(code)
        for film, mixer in zip(self.films, self.mixers, strict=True):
            gain, shift = film(context).chunk(2, 1)
            hidden = hidden + mixer(hidden * (1 + gain) + shift)
        hidden = functional.layer_norm(hidden, hidden.shape[1:])
        return super().tokenise(torch.cat([code, given.difficulty, hidden], 1))
