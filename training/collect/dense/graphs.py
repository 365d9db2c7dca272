"""Families of graph networks."""

import numpy as np
import torch
from sklearn.preprocessing import scale
from torch import Tensor, nn

from dabo.training.collect.dense import measures
from dabo.training.collect.dense.family import family
from dabo.training.collect.dense.knobs import ACTIVATION, DROPOUT, SMOOTHING, Knob
from dabo.training.collect.dense.models import (
    Apply,
    DepthGate,
    Dropout,
    Embedding,
    Masked,
    activation,
    linear,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task, tensor
from dabo.training.collect.space import logarithmic, uniform

WIDTH = {"width": Knob(logarithmic(4, 24), (8, 16), 2.0)}
ATOMS, ELEMENTS = 8, 4


def _edges(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    upper = np.triu(rng.random(chances.shape) < chances, 1)
    return (upper | upper.swapaxes(-1, -2)).astype(float)


@family(
    0.02,
    measures.CLASSES,
    WIDTH
    | ACTIVATION
    | SMOOTHING
    | {
        "dropout": Knob(uniform(0.0, 0.85), (0.2, 0.5), 3.0),
        "self_weight": Knob(uniform(0.0, 0.9), (0.0, 0.1), 2.0),
    },
    count=6,
    updates=90,
    siblings=True,
)
def node_classification(task: Task) -> Reports:
    """A graph convolutional network on communities, with few labels and no minibatches."""
    rng, nodes, classes, width = task.rng, 256, task.pick(3, 5, 7), task.most("width")
    communities, degree = rng.integers(classes, size=nodes), rng.uniform(3, 10)
    affinity = np.where(communities[:, None] == communities, rng.uniform(1, 3) * classes, 1)
    edges = _edges(affinity * degree / affinity.sum(1).mean(), rng) + np.eye(nodes)
    spread = tensor(edges / np.sqrt(np.outer(edges.sum(0), edges.sum(0))))
    centres = rng.normal(0, rng.uniform(0.15, 0.4), (classes, 24))
    features = task.each(tensor(centres[communities] + rng.normal(size=(nodes, 24))))
    labels, labelled = task.each(tensor(communities)), task.pick(30, 60, 120)
    propagate = Apply(lambda states: (states.mT @ spread).mT.lerp(states, task["self_weight"]))
    model = nn.Sequential(
        *(linear(task, 24, width), propagate, activation(task), Masked(task, "width")),
        *(Dropout(task), linear(task, width, classes), propagate),
    )
    return task.train(
        model,
        lambda: task.loss(model(features)[:, :labelled], labels[:, :labelled]),
        lambda: task.measure(model(features)[:, labelled:], labels[:, labelled:]),
    )


class MessagePassing(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        width, depths = task.most("width"), range(task.most("depth"))
        rest = activation(task), Masked(task, "width"), Dropout(task)
        self.embedding = nn.Sequential(Embedding(task, ELEMENTS, width, 0.5), rest[1])
        self.layers = nn.ModuleList(
            nn.Sequential(linear(task, 2 * width, width), *rest, DepthGate(task, layer))
            for layer in depths
        )
        self.head = linear(task, width, 1)

    def forward(self, elements: Tensor, bonds: Tensor) -> Tensor:
        states = self.embedding(elements)
        for layer in self.layers:
            messages = (bonds @ states.unflatten(1, (-1, ATOMS))).flatten(1, 2) / 2
            states = states + layer(torch.cat([states, messages], 2))
        return self.head(states.unflatten(1, (-1, ATOMS)).mean(2))


@family(
    0.01,
    measures.NUMBERS,
    WIDTH | ACTIVATION | DROPOUT | {"depth": Knob(uniform(1, 3), (2, 3), 2.0)},
    count=4,
    batch=8,
    updates=260,
    varied_lengths=1,
    siblings=True,
    held_out=True,
    reports=(15, 35),
)
def graph_regression(task: Task) -> Reports:
    """A property of small molecule-like graphs, which each atom's surroundings add up to."""
    rng, count = task.rng, 96 + task.pick(200, 800, 5000)
    elements = rng.integers(ELEMENTS, size=(count, ATOMS))
    bonds = _edges(np.full((count, ATOMS, ATOMS), rng.uniform(0.2, 0.4)), rng)
    states = rng.normal(size=(ELEMENTS, 6))[elements]
    for _ in range(task.pick(1, 2)):
        states = np.tanh(states + bonds @ states @ rng.normal(0, 0.4, (6, 6)))
    targets = scale(states.sum(1) @ rng.normal(size=(6, 1)))
    targets += rng.normal(0, task.pick(0.02, 0.1, 0.3), targets.shape)
    return task.fit(MessagePassing(task), LabelledData(task, 96, elements, bonds, targets))


FAMILIES = [node_classification, graph_regression]
