"""Gradient-boosted trees, grown level by level from histograms for a whole cohort at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dabo.training.collect.dense import measures, tables
from dabo.training.collect.dense.family import family
from dabo.training.collect.dense.knobs import Knob
from dabo.training.collect.dense.tables import HELD_OUT
from dabo.training.collect.dense.task import Reports, Task, tensor
from dabo.training.collect.space import logarithmic, uniform

BINS, COLUMNS, SIZES = 16, 12, (300, 700, 1400)
KNOBS = {
    "depth": Knob(uniform(1, 6), (3, 4, 5), 4.0),
    "l2_penalty": Knob(logarithmic(0.01, 300.0), (1.0,), 2.0),
    "min_child_weight": Knob(logarithmic(0.1, 60.0), (1.0,), 2.0),
    "min_split_gain": Knob(logarithmic(1e-3, 5.0), (0.0,)),
    "subsample": Knob(uniform(0.2, 1.0), (0.8, 1.0), 2.0),
    "column_share": Knob(uniform(0.2, 1.0), (0.8, 1.0), 2.0),
    "split_noise": Knob(logarithmic(0.01, 10.0), (0.0,), 0.5),
}
BOOSTING = {"updates": 100, "optimisers": (), "varied_lengths": 0.35}


def grow_tree(task: Task, bins: Tensor, slopes: Tensor, curvatures: Tensor) -> Tensor:
    """Each run's Newton step for every row of `bins`. It is fitted to the rows past `HELD_OUT`."""
    columns, penalty = bins.shape[1], task["l2_penalty"]
    sampled = torch.rand_like(slopes) < task["subsample"][:, 0]
    sums = torch.stack([slopes, curvatures]) * sampled  # [2, runs, training rows]
    usable = torch.rand(task.runs, 1, columns) < task["column_share"]
    cells = bins[HELD_OUT:] + BINS * torch.arange(columns)
    spread = sums[..., None].expand(-1, -1, -1, columns).flatten(2)
    leaves = torch.zeros(task.runs, len(bins), dtype=torch.long)

    def worth(parts: Tensor) -> Tensor:
        return parts[0].square() / (parts[1] + penalty[..., None])

    for level in range(task.most("depth")):
        places = (leaves[:, HELD_OUT:, None] * (columns * BINS) + cells).flatten(1)
        totals = torch.zeros(2, task.runs, 2**level * columns * BINS)
        totals.scatter_add_(2, places.expand(2, -1, -1), spread)
        left = totals.view(2, task.runs, -1, columns, BINS) @ torch.ones(BINS, BINS).triu()
        right = left[..., -1:] - left
        gains = worth(left) + worth(right) - worth(left[..., -1:])
        gains += task["split_noise"][..., None] * torch.randn_like(gains)
        heavy = left[1].minimum(right[1]) >= task["min_child_weight"][..., None]
        gain, best = gains.where(heavy & usable[..., None], -1.0).flatten(2).max(2)
        splits = (gain > task["min_split_gain"][:, 0]) & (task["depth"][:, 0] > level)
        best = best.where(splits, BINS - 1).gather(1, leaves)  # no row lies past the last bin
        leaves = 2 * leaves + (bins.T.gather(0, best // BINS) > best % BINS)
    totals = torch.zeros(2, task.runs, 2 ** task.most("depth"))
    slope, curvature = totals.scatter_add_(2, leaves[:, HELD_OUT:].expand(2, -1, -1), sums)
    return (-slope / (curvature + penalty[:, 0])).gather(1, leaves)


def _boost(
    task: Task,
    inputs: np.ndarray,
    derivatives: Callable[[Tensor], tuple[Tensor, Tensor]],
    validate: Callable[[Tensor], Tensor],
) -> Reports:
    edges = np.quantile(inputs[HELD_OUT:], np.arange(1, BINS) / BINS, axis=0)
    bins = tensor((inputs[:, None] > edges).sum(1))
    scores = torch.zeros(task.runs, len(inputs))
    for _ in range(task.steps):
        for _ in range(task.updates):
            scores += task["lr"][:, 0] * grow_tree(task, bins, *derivatives(scores[:, HELD_OUT:]))
        yield validate(scores[:, :HELD_OUT, None])


@family(
    0.1, ("val_loss", "val_loss", "val_auc", "val_error"), KNOBS, count=6, siblings=True, **BOOSTING
)
def boosted_classifier(task: Task) -> Reports:
    inputs, classes = tables.draw_classes(task.rng, 2, COLUMNS, SIZES)
    asked, labels = task.each(tensor(classes[:HELD_OUT])), tensor(classes[HELD_OUT:])

    def derivatives(scores: Tensor) -> tuple[Tensor, Tensor]:
        chances = scores.sigmoid()
        return chances - labels, chances * (1 - chances)

    def validate(scores: Tensor) -> Tensor:
        return task.measure(torch.cat([torch.zeros_like(scores), scores], 2), asked)

    return _boost(task, inputs, derivatives, validate)


@family(0.1, measures.NUMBERS, KNOBS, count=5, **BOOSTING)
def boosted_regressor(task: Task) -> Reports:
    inputs, numbers = tables.draw_numbers(task.rng, COLUMNS, SIZES)
    asked, targets = task.each(tensor(numbers[:HELD_OUT])), tensor(numbers[HELD_OUT:, 0])
    return _boost(
        task,
        inputs,
        lambda scores: (scores - targets, torch.ones_like(scores)),
        lambda scores: task.measure(scores, asked),
    )


FAMILIES = [boosted_classifier, boosted_regressor]
