"""Families that train text models from scratch."""

import numpy as np
from torch import nn

from dabo.training.collect.dense import measures, texts
from dabo.training.collect.dense.family import MOSTLY_ADAM, family
from dabo.training.collect.dense.knobs import DROPOUT, SMOOTHING, TRANSFORMER, Knob
from dabo.training.collect.dense.models import (
    BatchedRecurrent,
    Dropout,
    Embedding,
    Masked,
    TokenModel,
    linear,
    pooled,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task
from dabo.training.collect.dense.texts import CONTEXT, VOCABULARY
from dabo.training.collect.space import logarithmic

WIDTH = {"width": Knob(logarithmic(6, 40), (16, 24, 32))}


@family(
    0.015,
    measures.TOKENS,
    TRANSFORMER | SMOOTHING,
    count=8,
    batch=4,
    optimisers=MOSTLY_ADAM,
    siblings=True,
    widths=(8, 24),
    updates=280,
    reports=(15, 35),
)
def language_model(task: Task) -> Reports:
    tokens = texts.draw_windows(task.rng, (400, 1500, 20_000, 20_000))
    examples = LabelledData(task, 32, tokens[:, :-1], tokens[:, 1:])
    return task.fit(TokenModel(task, VOCABULARY, CONTEXT), examples)


@family(
    0.025,
    measures.TOKENS,
    DROPOUT | {"width": Knob(logarithmic(4, 24), (12, 16))},
    count=5,
    batch=4,
    updates=250,
    widths=(6, 24),
    reports=(15, 35),
)
def recurrent_language_model(task: Task) -> Reports:
    tokens = texts.draw_windows(task.rng, (300, 1000, 20_000))[:, :13]
    model = nn.Sequential(
        Embedding(task, VOCABULARY, 16),
        BatchedRecurrent(task, 16, context=12),
        Dropout(task),
        linear(task, task.most("width"), VOCABULARY),
    )
    return task.fit(model, LabelledData(task, 48, tokens[:, :-1], tokens[:, 1:]))


@family(
    0.05,
    measures.CLASSES,
    WIDTH | DROPOUT | SMOOTHING,
    count=8,
    batch=16,
    updates=400,
    siblings=True,
)
def bag_of_words(task: Task) -> Reports:
    """Which package a passage is from, by the mean of its words' embeddings."""
    packages = task.rng.choice([*texts.CODE, *texts.PRETRAINING], task.pick(2, 4, 8), replace=False)
    length, count = task.pick(6, 12), 400 + task.pick(200, 800, 3000)
    passages = [own[: len(own) // length * length] for own in texts.words(list(packages), 256)]
    labels = np.repeat(np.arange(len(packages)), [len(own) // length for own in passages])
    rows = task.rng.permutation(len(labels))[:count]
    width = task.most("width")
    model = nn.Sequential(
        Embedding(task, 256, width, 0.3),
        pooled(length),
        Masked(task, "width"),
        Dropout(task),
        linear(task, width, len(packages)),
    )
    inputs = np.concatenate(passages).reshape(-1, length)[rows]
    return task.fit(model, LabelledData(task, min(400, len(rows) // 2), inputs, labels[rows]))


FAMILIES = [
    language_model,
    recurrent_language_model,
    bag_of_words,
]
