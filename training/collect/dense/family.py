"""A family whose tasks draw their own search spaces, its split, and the recording of one task."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from dabo.training.collect.dense import knobs as drawing
from dabo.training.collect.dense.knobs import Knob, pick
from dabo.training.collect.dense.measures import mode_of
from dabo.training.collect.dense.quality import learns
from dabo.training.collect.dense.task import Reports, Task
from dabo.training.collect.family import WorkloadFamily
from dabo.training.collect.space import Config, Domain, choice
from dabo.training.devices import best_device

SIBLINGS = range(3, 9)
"""With `siblings`, the tasks of these numbers share a space, and differ in their data."""
SIZE_PAIRS = ((0, 1), (2, 12), (9, 10))
"""With `widths`, each of these pairs shares its space and data, and differs in the model's size."""
MOSTLY_ADAM = ("adamw", "adamw", "adamw", "adamw", "adam", "lion")
ANY_OPTIMISER = ("adamw", "adamw", "adam", "adam", "sgd", "sgd", "rmsprop", "adagrad", "lion")
MOSTLY_SGD = ("sgd", "sgd", "sgd", "sgd", "adamw", "rmsprop")


@dataclass(frozen=True)
class TaskPlan:
    space: dict[str, Domain]
    constants: Config
    metric: str
    examples: int
    """In each step."""
    data: int
    """The number of the task whose data it has."""
    shown: Config = field(default_factory=dict)
    """Constants that the recorded configurations include."""


@dataclass(frozen=True)
class DenseFamily:
    train: Callable[[Task], Reports]
    lr: float
    """A good rate for Adam, roughly."""
    metrics: Sequence[str]
    knobs: Mapping[str, Knob]
    count: int = 3
    """Of tasks. A higher one adds tasks, and changes none."""
    batch: int = 0
    """The smallest. With none, the batch size is no hyperparameter."""
    updates: int = 500
    """In a typical run."""
    optimisers: Sequence[str] = ANY_OPTIMISER
    """With none, the family does not learn by gradient descent."""
    reports: tuple[int, int] = (20, 50)
    varied_lengths: float = 0.2
    """The share of tasks in which `epochs` is a hyperparameter."""
    siblings: bool = False
    widths: tuple[int, int] | None = None
    """Of the size pairs."""
    held_out: bool = False
    runs: int = 300
    needs: str | None = None
    real: bool = True
    bits: int = 14

    @property
    def name(self) -> str:
        return self.train.__name__

    @property
    def tasks(self) -> list[str]:
        return [f"{self.name}_{number:02d}" for number in range(self.count)]

    @property
    def tuning_tasks(self) -> list[str]:
        """All but the sixth sibling if there is one, or else the third task and its size pair."""
        if self.siblings and SIBLINGS[-1] < self.count:
            reporting: Sequence[int] = SIBLINGS[-1:]
        else:
            reporting = SIZE_PAIRS[1] if self.widths else SIZE_PAIRS[1][:1]
        tuning = [task for number, task in enumerate(self.tasks) if number not in reporting]
        return [] if self.held_out else tuning

    def plan(self, number: int, seed: int) -> TaskPlan:
        for pair in SIZE_PAIRS if self.widths else ():
            if self.widths and number in pair:
                knobs = {name: knob for name, knob in self.knobs.items() if name != "width"}
                shared = replace(self, knobs=knobs)._draw(pair[0], seed)
                return replace(shared, shown={"width": self.widths[pair.index(number)]})
        if self.siblings and number in SIBLINGS:
            return replace(self._draw(SIBLINGS[0], seed), data=number)
        return self._draw(number, seed)

    def record(self, number: int, runs: int, seed: int) -> pd.DataFrame:
        """Train `runs` random configurations of one task side by side, on a GPU if there is one."""
        plan, name = self.plan(number, seed), self.tasks[number]

        def train(configs: Sequence[Config]) -> Iterator[np.ndarray]:
            with best_device():
                whole = [plan.constants | config for config in configs]
                task = Task(whole, plan.metric, plan.examples, self._rng(seed, plan.data, "data"))
                yield from torch.stack(list(self.train(task))).cpu().numpy()

        named = name, plan.metric, mode_of(plan.metric), plan.space
        single = WorkloadFamily(*named, lambda *_: train, ("",), {"": plan.shown}, cohort=runs)
        return single.record(0, runs, seed).assign(task=name).drop(columns="seconds")

    def keeps(self, runs: pd.DataFrame) -> bool:
        return learns(runs)

    def describe(self, kept: Sequence[str], seed: int) -> dict[str, Any]:
        names = {number: task for number, task in enumerate(self.tasks) if task in kept}
        plans = {task: self.plan(number, seed) for number, task in names.items()}
        group = [names[number] for number in SIBLINGS if self.siblings and number in names]
        pairs = [pair for pair in SIZE_PAIRS if self.widths and set(pair) <= set(names)]
        return {
            "held_out": self.held_out,
            "tuning_tasks": [task for task in self.tuning_tasks if task in kept],
            "spaces": {task: plan.space for task, plan in plans.items()},
            "constants": {task: plan.constants | plan.shown for task, plan in plans.items()},
            "siblings": [group] if len(group) > 1 else [],
            "size_pairs": [[names[number] for number in pair] for pair in pairs],
        }

    def _rng(self, seed: int, number: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng([seed, number, zlib.crc32(f"{self.name} {purpose}".encode())])

    def _draw(self, number: int, seed: int) -> TaskPlan:
        rng = self._rng(seed, number, "space")
        chosen, given, knobs = self._draw_optimiser(rng)
        if self.batch:
            sizes = choice(*(self.batch * 2**doublings for doublings in range(4)))
            knobs["batch_size"] = Knob(sizes, (self.batch,), 1.5)
        longest = min(100, round(2.5 * self.reports[1]))
        fewest, most = pick([self.reports] * 5 + [(8, 19), (self.reports[1], longest)], rng)
        steps = int(rng.integers(fewest, most + 1))
        updates = self.updates * 2 ** rng.uniform(-0.8, 0.7)
        if rng.random() < self.varied_lengths:
            steps, updates = max(15, min(100, round(1.4 * steps))), 1.4 * updates
            chosen["epochs"] = drawing.length_range(steps, rng)
        else:
            given["epochs"] = steps
        space, constants = drawing.draw_space(chosen, knobs | dict(self.knobs), rng)
        examples = max(1, round(updates / steps)) * max(1, self.batch)
        return TaskPlan(space, given | constants, pick(self.metrics, rng), examples, number)

    def _draw_optimiser(
        self, rng: np.random.Generator
    ) -> tuple[dict[str, Domain], Config, dict[str, Knob]]:
        """What the task tunes for certain, what it fixes, and the knobs that come with those."""
        if not self.optimisers:
            return {"lr": drawing.rate_range(self.lr, rng)}, {}, {}
        chosen, given = {}, {}
        optimisers = [pick(self.optimisers, rng)]
        if rng.random() < 0.18:
            others = sorted(set(drawing.RATE_FACTORS) - set(optimisers))
            optimisers += map(str, rng.choice(others, rng.integers(1, 4), replace=False))
            chosen["optimizer"] = choice(*sorted(optimisers))
        else:
            given["optimizer"] = optimisers[0]
        usual = self.lr * np.exp(np.log([drawing.RATE_FACTORS[name] for name in optimisers]).mean())
        if chosen or rng.random() < 0.95:
            chosen = {"lr": drawing.rate_range(usual, rng)} | chosen
        else:
            given["lr"] = float(f"{0.7 * usual:.1g}")
        return chosen, given, drawing.DESCENT | drawing.optimiser_knobs(optimisers)


def family(*settings: Any, **more: Any) -> Callable[[Callable[[Task], Reports]], DenseFamily]:
    """Declares a function as a family, with `DenseFamily`'s other fields."""
    return lambda train: DenseFamily(train, *settings, **more)
