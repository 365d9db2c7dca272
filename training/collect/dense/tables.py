"""Tabular data, of drawn size and noise."""

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

from dabo.training.collect.dense.knobs import pick

HELD_OUT = 400


def _signal(inputs: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
    """A random function of some columns, with smooth parts, thresholds and interactions."""
    used = inputs[:, : rng.integers(3, inputs.shape[1] + 1)]
    weights = rng.normal(size=(used.shape[1], 12)) * (rng.random((used.shape[1], 12)) < 0.4)
    hidden = used @ weights / np.sqrt(np.square(weights).sum(0) + 1e-3) + rng.normal(0, 0.5, 12)
    shapes = [np.tanh(2 * hidden), np.abs(hidden), hidden > 0, hidden * np.roll(hidden, 1, 1) / 2]
    parts = [pick(shapes, rng), pick(shapes, rng), hidden * rng.uniform(0, 0.7)]
    return scale(np.concatenate(parts, 1) @ rng.normal(size=(36, outputs)))


def _inputs(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    columns = int(rng.integers(6, most + 1))
    mixing = np.eye(columns) + rng.normal(0, rng.uniform(0, 0.3), (columns, columns))
    inputs = rng.normal(size=(count, columns)) @ mixing
    return scale(np.where(rng.random(columns) < 0.2, np.exp(inputs / 2), inputs))


def draw_classes(
    rng: np.random.Generator,
    classes: int,
    most: int = 24,
    sizes: tuple[int, ...] = (300, 1000, 6000),
) -> tuple[np.ndarray, np.ndarray]:
    """With at `most` so many columns."""
    count, kind = HELD_OUT + pick(sizes, rng), rng.random()
    if kind < 0.2:
        inputs, labels = datasets.load_digits(return_X_y=True)
        rows = rng.permutation(len(labels))[:count]
        columns = rng.permutation(np.flatnonzero(inputs.std(0) > 3))[:most]
        return scale(inputs[rows][:, columns]), rng.permutation(10)[labels[rows]] % classes
    if kind < 0.5:
        informative = int(rng.integers(6, most - 1))
        inputs, labels = datasets.make_classification(
            count,
            int(rng.integers(informative + 2, most + 1)),
            n_informative=informative,
            n_classes=classes,
            n_clusters_per_class=int(rng.integers(2, 5)),
            flip_y=pick((0.0, 0.02, 0.15), rng),
            class_sep=rng.uniform(0.8, 1.8),
            random_state=int(rng.integers(2**31)),
        )
        return scale(inputs), labels
    inputs = _inputs(count, most, rng)
    logits = _signal(inputs, classes, rng) * pick((2, 5, 30), rng)
    return inputs, (logits + rng.gumbel(size=logits.shape)).argmax(1)


def draw_numbers(
    rng: np.random.Generator, most: int = 24, sizes: tuple[int, ...] = (300, 1000, 6000)
) -> tuple[np.ndarray, np.ndarray]:
    inputs = _inputs(HELD_OUT + pick(sizes, rng), most, rng)
    noise = rng.standard_t(pick((3, 30), rng), (len(inputs), 1)) * pick((0.01, 0.1, 0.3, 0.6), rng)
    return inputs, _signal(inputs, 1, rng) + noise
