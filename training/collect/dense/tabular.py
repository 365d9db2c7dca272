"""Families of networks on tables, and on a differential equation."""

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.dense import measures, tables
from dabo.training.collect.dense.family import MOSTLY_ADAM, MOSTLY_SGD, family
from dabo.training.collect.dense.knobs import (
    ACTIVATION,
    DROPOUT,
    PERCEPTRON,
    SMOOTHING,
    Knob,
)
from dabo.training.collect.dense.models import (
    BatchedPerceptron,
    Dropout,
    activation,
    linear,
)
from dabo.training.collect.dense.tables import HELD_OUT
from dabo.training.collect.dense.task import LabelledData, Reports, Task, tensor
from dabo.training.collect.space import choice, logarithmic, uniform

NORM = {"norm": Knob(choice("none", "rms", "batch"), ("none", "none", "rms", "batch"), 0.7)}
INPUT_DROPOUT = {"input_dropout": Knob(uniform(0.0, 0.4), (0.0,), 0.7)}


@family(
    0.015,
    measures.CLASSES,
    PERCEPTRON | DROPOUT | SMOOTHING | NORM | INPUT_DROPOUT,
    count=11,
    batch=16,
    optimisers=(*MOSTLY_SGD, "adam", "adamw"),
    siblings=True,
    widths=(8, 48),
    updates=350,
)
def tabular_classifier(task: Task) -> Reports:
    classes = task.pick(2, 2, 3, 5, 10)
    inputs, labels = tables.draw_classes(task.rng, classes)
    network = BatchedPerceptron(task, inputs.shape[1], classes)
    model = nn.Sequential(Dropout(task, "input_dropout"), network)
    return task.fit(model, LabelledData(task, HELD_OUT, inputs, labels))


@family(
    0.015,
    measures.NUMBERS,
    PERCEPTRON | DROPOUT | NORM | {"huber_delta": Knob(logarithmic(0.03, 5.0), (1.0, 100.0))},
    count=11,
    batch=16,
    widths=(8, 64),
)
def tabular_regressor(task: Task) -> Reports:
    inputs, targets = tables.draw_numbers(task.rng)

    def huber(outputs: Tensor, wanted: Tensor) -> Tensor:
        errors = (outputs - wanted).abs()
        near = errors.minimum(task["huber_delta"])
        return (near * (errors - near / 2)).mean((1, 2))

    model = BatchedPerceptron(task, inputs.shape[1], 1, residual=True)
    return task.fit(model, LabelledData(task, HELD_OUT, inputs, targets), huber)


@family(
    0.012,
    measures.CLASSES,
    DROPOUT
    | {
        "width": Knob(logarithmic(3, 32), (16,), 30.0),
        "depth": Knob(uniform(1, 5), (3,), 30.0),
        "activation": ACTIVATION["activation"]._replace(weight=12.0),
        "norm": NORM["norm"]._replace(weight=12.0),
    },
    count=5,
    batch=16,
    siblings=True,
    updates=300,
    reports=(15, 35),
)
def architecture_search(task: Task) -> Reports:
    classes = task.pick(3, 5, 10)
    inputs, labels = tables.draw_classes(task.rng, classes, sizes=(1500, 10_000))
    model = BatchedPerceptron(task, inputs.shape[1], classes, residual=task.pick(True, False))
    return task.fit(model, LabelledData(task, HELD_OUT, inputs, labels))


@family(
    0.012,
    ("val_auc", "val_loss", "val_loss", "val_error"),
    INPUT_DROPOUT | SMOOTHING | {"l1_penalty": Knob(logarithmic(1e-6, 0.03), (0.0,), 3.0)},
    count=22,
    batch=8,
    updates=700,
    optimisers=("sgd", "sgd", "adagrad", "adam"),
)
def logistic_regression(task: Task) -> Reports:
    """On the columns and some of their products."""
    inputs, labels = tables.draw_classes(task.rng, 2, most=12)
    left, right = task.rng.permutation(np.transpose(np.triu_indices(inputs.shape[1])))[:50].T
    features = np.concatenate([inputs, inputs[:, left] * inputs[:, right] / 2], 1)
    weights = linear(task, features.shape[1], 2, 0.3)

    def loss(logits: Tensor, wanted: Tensor) -> Tensor:
        return task.loss(logits, wanted) + (task["l1_penalty"] * weights.weight.abs()).sum((1, 2))

    model = nn.Sequential(Dropout(task, "input_dropout"), weights)
    return task.fit(model, LabelledData(task, HELD_OUT, features, labels), loss)


class Experts(nn.Module):
    """Each example goes to the two experts that the router likes best."""

    def __init__(self, task: Task, columns: int) -> None:
        super().__init__()
        self.task, self.count = task, task.most("experts")
        self.router = linear(task, columns, self.count)
        self.hidden = nn.Sequential(linear(task, columns, 6 * self.count), activation(task))
        self.output = linear(task, 6 * self.count, 1)
        self.absent = 1e4 * (task.mask("experts") - 1)

    def forward(self, inputs: Tensor) -> Tensor:
        scores = self.router(inputs) + self.absent
        if self.training:
            scores = scores + self.task["router_noise"] * torch.randn_like(scores)
        chances = scores.softmax(-1)
        gates = chances * (scores >= scores.topk(2).values[..., 1:])
        self.imbalance = self.task["experts"] * chances.mean(1, True).square().sum(2, True)
        hidden = self.hidden(inputs).unflatten(2, (self.count, -1))
        return self.output((hidden * gates[..., None]).flatten(2))


@family(
    0.02,
    measures.NUMBERS,
    ACTIVATION
    | {
        "experts": Knob(uniform(2, 8), (4, 6), 3.0),
        "router_noise": Knob(uniform(0.0, 2.0), (0.0, 0.3), 2.0),
        "balance_weight": Knob(logarithmic(1e-4, 3.0), (0.01,), 3.0),
    },
    batch=24,
)
def mixture_of_experts(task: Task) -> Reports:
    inputs, targets = tables.draw_numbers(task.rng, most=12)
    model = Experts(task, inputs.shape[1])

    def loss(outputs: Tensor, wanted: Tensor) -> Tensor:
        return task.loss(outputs, wanted) + (task["balance_weight"] * model.imbalance).flatten()

    return task.fit(model, LabelledData(task, HELD_OUT, inputs, targets), loss)


@family(
    0.025,
    ("val_mse", "val_rmse"),
    PERCEPTRON
    | {
        "width": Knob(logarithmic(6, 32), (16, 24)),
        "depth": Knob(uniform(1, 3), (2,)),
        "activation": Knob(choice("tanh", "gelu", "silu"), ("tanh", "tanh", "silu")),
        "boundary_weight": Knob(logarithmic(0.01, 100.0), (1.0, 10.0), 4.0),
    },
    count=16,
    batch=16,
    updates=600,
    optimisers=(*MOSTLY_ADAM, "rmsprop"),
)
def physics_informed(task: Task) -> Reports:
    """Solves u' + au = f from the equation and u at one end, without seeing the solution."""
    damping, frequency, phase = task.rng.uniform([0.2, 1.5, 0], [2, 5, 6]).tolist()
    model, gap = BatchedPerceptron(task, 1, 1), 0.05
    grid, start = task.each(tensor(np.linspace(-1, 1, 64)[:, None])), -torch.ones(task.runs, 1, 1)

    def solution(places: Tensor) -> Tensor:
        return (frequency * places + phase).sin()

    def loss() -> Tensor:
        places = 2 * torch.rand(task.runs, task.batch, 1) - 1
        asked = torch.cat([places - gap, places + gap, start], 1)
        before, after, first = (model(2 * asked) - solution(asked)).split(task.batch, 1)
        residual = (after - before) / (2 * gap) + damping * (after + before) / 2
        return (residual.square() / frequency + task["boundary_weight"] * first**2).mean((1, 2))

    return task.train(model, loss, lambda: task.measure(model(2 * grid), solution(grid)))


FAMILIES = [
    tabular_classifier,
    tabular_regressor,
    architecture_search,
    logistic_regression,
    mixture_of_experts,
    physics_informed,
]
