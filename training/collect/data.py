"""scikit-learn's bundled and generated data sets, split for training and validation."""

from dataclasses import dataclass

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

LOADERS = {"digits": datasets.load_digits, "cancer": datasets.load_breast_cancer}


@dataclass(frozen=True)
class Split:
    name: str
    train_inputs: np.ndarray
    train_labels: np.ndarray
    valid_inputs: np.ndarray
    valid_labels: np.ndarray

    @property
    def classes(self) -> int:
        return int(max(self.train_labels.max(), self.valid_labels.max())) + 1


def draw_classification(rng: np.random.Generator) -> Split:
    """A classification problem of random size and label noise, so that some of them overfit."""
    name = str(rng.choice(["digits", "cancer", "clusters"], p=[0.3, 0.15, 0.55]))
    if name in LOADERS:
        inputs, labels = LOADERS[name](return_X_y=True)
    else:
        informative = int(rng.integers(6, 16))
        inputs, labels = datasets.make_classification(
            n_samples=2000,
            n_features=informative + int(rng.integers(2, 30)),
            n_informative=informative,
            n_classes=int(rng.choice([2, 2, 3, 7])),
            n_clusters_per_class=int(rng.integers(1, 4)),
            class_sep=rng.uniform(0.7, 2.0),
            random_state=int(rng.integers(2**31)),
        )
    mislabelled = rng.random(len(labels)) < rng.choice([0.0, 0.0, 0.05, 0.2])
    labels = np.where(mislabelled, rng.permutation(labels), labels)
    order = rng.permutation(len(labels))
    valid, train = np.split(order, [min(500, len(order) // 3)])
    train = train[: int(rng.choice([300, 800, 1500]))]
    inputs = scale(inputs).astype(np.float32)
    return Split(name, inputs[train], labels[train], inputs[valid], labels[valid])
