"""Families that adapt published models. What is frozen below them is computed once a process."""

from functools import cache, partial

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect import encoders
from dabo.training.collect.dense import images, measures
from dabo.training.collect.dense.family import family
from dabo.training.collect.dense.knobs import DROPOUT, PERCEPTRON, SMOOTHING, Knob
from dabo.training.collect.dense.models import (
    Apply,
    BatchedPerceptron,
    Dropout,
    LowRank,
    linear,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task, tensor
from dabo.training.collect.dense.transfer import FINE_TUNING
from dabo.training.collect.layers import normalise
from dabo.training.collect.space import choice, logarithmic

HELD_OUT, WIDTH, IMAGE_SETS = 256, 384, 4
SOURCES = {
    "docstrings": ("asyncio", "email", "logging", "unittest", "xml", "importlib"),
    "code": ("asyncio", "multiprocessing", "xml", "email"),
    "comments": ("email", "http", "importlib", "urllib", "asyncio"),
    "signatures": ("asyncio", "multiprocessing", "unittest"),
}


@cache
def encoded_lines(kind: str) -> tuple[Tensor, np.ndarray]:
    texts, labels = encoders.labelled_lines(kind, SOURCES[kind], 1500, np.random.default_rng(0))
    return encoders.encode_texts(texts, tokens=14).half(), labels


@cache
def encoded_images(number: int) -> tuple[Tensor, np.ndarray]:
    pictures, labels, _ = images.draw_images(np.random.default_rng(number), (1600,))
    return encoders.encode_images(pictures.reshape(-1, images.SIDE, images.SIDE)).half(), labels


@cache
def last_layer() -> dict[str, Tensor]:
    return encoders.load(encoders.MINILM).encoder.layer[-1].state_dict()


def _examples(task: Task, features: Tensor, labels: np.ndarray) -> LabelledData:
    rows = task.rng.permutation(len(labels))[: HELD_OUT + task.pick(150, 500, 2000)]
    return LabelledData(task, HELD_OUT, tensor(features)[tensor(rows)], labels[rows])


def _frozen(name: str) -> nn.Module:
    weight, bias = (tensor(last_layer()[f"{name}.{part}"]) for part in ("weight", "bias"))
    if weight.ndim == 1:
        return Apply(lambda states: bias.addcmul(normalise(states), weight))
    return Apply(partial(functional.linear, weight=weight, bias=bias))


def _classify_lines(task: Task, merge: nn.Module, feed: nn.Module) -> Reports:
    """Which package a line is from, by MiniLM's last layer with these two branches."""
    features, labels = encoded_lines(task.pick(*SOURCES))
    first, second = _frozen("attention.output.LayerNorm"), _frozen("output.LayerNorm")
    head = nn.Sequential(Dropout(task), linear(task, WIDTH, int(labels.max()) + 1, 0.1))

    def classify(inputs: Tensor) -> Tensor:
        states = first(inputs[:, :, 1] + merge(inputs[:, :, 0]))
        return head(second(states + feed(states)))

    model = Apply(classify)
    model.parts = nn.ModuleList([merge, feed, head])
    return task.fit(model, _examples(task, features, labels))


@family(
    3e-3,
    measures.CLASSES,
    DROPOUT
    | SMOOTHING
    | {
        "rank": Knob(choice(1, 2, 4, 8), (2, 4), 4.0),
        "lora_alpha": Knob(logarithmic(0.5, 32.0), (4.0, 8.0), 3.0),
    },
    count=2,
    varied_lengths=0.4,
    siblings=True,
    needs="transformers",
    **FINE_TUNING,
)
def minilm_low_rank(task: Task) -> Reports:
    merge = LowRank(task, _frozen("attention.output.dense"), WIDTH, WIDTH)
    narrow = LowRank(task, _frozen("output.dense"), 4 * WIDTH, WIDTH)
    feed = nn.Sequential(_frozen("intermediate.dense"), nn.GELU(), narrow)
    return _classify_lines(task, merge, feed)


@family(
    4e-3,
    measures.CLASSES,
    PERCEPTRON | DROPOUT | SMOOTHING | {"width": Knob(logarithmic(8, 40), (16, 32), 1.5)},
    count=4,
    batch=16,
    updates=350,
    reports=(12, 40),
    needs="transformers",
)
def resnet_head(task: Task) -> Reports:
    features, labels = encoded_images(task.pick(*range(IMAGE_SETS)))
    examples = _examples(task, (features - features.mean(0)) / features.std(), labels)
    return task.fit(BatchedPerceptron(task, features.shape[1], int(labels.max()) + 1), examples)


FAMILIES = [minilm_low_rank, resnet_head]
