"""Families that train text models from scratch."""

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.dense import measures, texts
from dabo.training.collect.dense.family import MOSTLY_ADAM, family
from dabo.training.collect.dense.knobs import DROPOUT, SMOOTHING, TRANSFORMER, Knob
from dabo.training.collect.dense.models import (
    Dropout,
    Embedding,
    Masked,
    Recurrent,
    TokenModel,
    linear,
    pooled,
)
from dabo.training.collect.dense.task import Examples, Reports, Task
from dabo.training.collect.dense.texts import CONTEXT, VOCABULARY
from dabo.training.collect.space import logarithmic, uniform

WIDTH = {"width": Knob(logarithmic(6, 40), (16, 24, 32))}


@family(
    0.015,
    measures.TOKENS,
    TRANSFORMER | SMOOTHING,
    batch=4,
    optimisers=MOSTLY_ADAM,
    siblings=True,
    widths=(8, 24),
    updates=280,
    reports=(15, 35),
)
def language_model(task: Task) -> Reports:
    tokens = texts.draw_windows(task.rng, (400, 1500, 20_000, 20_000))
    examples = Examples(task, 32, tokens[:, :-1], tokens[:, 1:])
    return task.fit(TokenModel(task, VOCABULARY, CONTEXT), examples)


@family(
    0.01,
    measures.TOKENS,
    TRANSFORMER | {"mask_rate": Knob(uniform(0.05, 0.7), (0.15, 0.3), 2.0)},
    batch=6,
    updates=350,
    optimisers=MOSTLY_ADAM,
    reports=(15, 35),
)
def masked_language_model(task: Task) -> Reports:
    examples = Examples(task, 64, texts.draw_windows(task.rng, (1000, 20_000))[:, :CONTEXT])
    model = TokenModel(task, VOCABULARY, CONTEXT, causal=False)

    def loss() -> Tensor:
        (tokens,) = examples.batch()
        hidden = torch.rand(tokens.shape) < task["mask_rate"]
        chances = model(tokens.masked_fill(hidden, texts.MASK)).log_softmax(-1)
        surprise = -chances.gather(2, tokens.flatten(1)[..., None]).view_as(tokens)
        return (surprise * hidden).sum((1, 2)) / hidden.sum((1, 2)).clamp(min=1)

    def validate() -> Tensor:
        (tokens,) = examples.validation
        logits = model(tokens.masked_fill(torch.arange(CONTEXT) % 5 == 2, texts.MASK))
        hidden = logits.unflatten(1, (-1, CONTEXT))[:, :, 2::5].flatten(1, 2)
        return task.measure(hidden, tokens[..., 2::5])

    return task.train(model, loss, validate)


@family(
    0.025,
    measures.TOKENS,
    DROPOUT | {"width": Knob(logarithmic(4, 24), (12, 16))},
    batch=4,
    updates=250,
    widths=(6, 24),
    reports=(15, 35),
)
def recurrent_language_model(task: Task) -> Reports:
    tokens = texts.draw_windows(task.rng, (300, 1000, 20_000))[:, :13]
    model = nn.Sequential(
        Embedding(task, VOCABULARY, 16),
        Recurrent(task, 16, context=12),
        Dropout(task),
        linear(task, task.most("width"), VOCABULARY),
    )
    return task.fit(model, Examples(task, 48, tokens[:, :-1], tokens[:, 1:]))


@family(
    0.014,
    ("val_loss", "val_accuracy", "val_error"),
    TRANSFORMER | SMOOTHING,
    batch=8,
    optimisers=MOSTLY_ADAM,
    updates=350,
    reports=(15, 35),
)
def transduction(task: Task) -> Reports:
    """Sequence to sequence, where a rule is found after a plateau."""
    length, symbols = 8, task.pick(8, 16, 24)
    inputs = task.rng.integers(symbols, size=(task.pick(400, 1000, 20_000), length))
    targets = task.pick(
        np.sort(inputs),
        inputs[:, task.rng.permutation(length)],
        np.take_along_axis(inputs, inputs % length, 1),
        np.maximum(inputs, np.roll(inputs, 1, 1)),
        (inputs[..., None] < inputs[:, None]).sum(1),
    )
    model = TokenModel(task, symbols, length, causal=False)
    return task.fit(model, Examples(task, 64, inputs, targets))


@family(0.05, measures.CLASSES, WIDTH | DROPOUT | SMOOTHING, batch=16, updates=400, siblings=True)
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
    return task.fit(model, Examples(task, min(400, len(rows) // 2), inputs, labels[rows]))


FAMILIES = [
    language_model,
    masked_language_model,
    recurrent_language_model,
    transduction,
    bag_of_words,
]
