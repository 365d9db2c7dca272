"""XGBoost for hundreds of rounds: a small rate loses early and wins late."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import datasets

from dabo.training.collect.family import TrainRuns, WorkloadFamily
from dabo.training.collect.space import Config, logarithmic, uniform

EXAMPLES = 1200


def _examples(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    seed = int(rng.integers(2**31))
    if kind == "cancer":
        return datasets.load_breast_cancer(return_X_y=True)
    if kind == "digits":
        inputs, digits = datasets.load_digits(return_X_y=True)
        return inputs, digits % 2
    if kind == "spheres":
        inputs, labels = datasets.make_hastie_10_2(EXAMPLES, random_state=seed)
        return inputs, labels > 0
    if kind == "friedman":
        inputs, values = datasets.make_friedman1(EXAMPLES, noise=1.5, random_state=seed)
        return inputs, values > np.median(values)
    return datasets.make_classification(
        EXAMPLES,
        n_features=14,
        n_informative=int(rng.integers(5, 11)),
        n_clusters_per_class=int(rng.integers(2, 5)),
        flip_y=rng.uniform(0, 0.15),
        random_state=seed,
    )


def _make_task(kind: str, rng: np.random.Generator) -> TrainRuns:
    import xgboost

    inputs, labels = _examples(kind, rng)
    valid, rest = np.split(rng.permutation(len(labels))[:EXAMPLES], [min(400, len(labels) // 3)])
    training = xgboost.DMatrix(inputs[rest], labels[rest], nthread=1)
    validation = xgboost.DMatrix(inputs[valid], labels[valid], nthread=1)
    rounds = int(rng.choice([200, 300]))
    fixed = {"objective": "binary:logistic", "max_bin": 32, "nthread": 1}

    def train(configs: Sequence[Config]) -> Iterator[np.ndarray]:
        (config,) = configs
        settings = config | fixed | {"seed": int(rng.integers(2**31))}
        booster = xgboost.Booster(settings, [training, validation])
        for number in range(rounds):
            booster.update(training, number)
            yield np.array([float(booster.eval(validation).rpartition(":")[2])])

    return train


FAMILY = WorkloadFamily(
    name="boosting",
    metric="val_loss",
    mode="min",
    space={
        "learning_rate": logarithmic(5e-3, 1.0),
        "max_depth": uniform(1, 7),
        "min_child_weight": logarithmic(0.1, 20.0),
        "subsample": uniform(0.3, 1.0),
        "colsample_bytree": uniform(0.3, 1.0),
        "reg_lambda": logarithmic(0.01, 30.0),
    },
    make_task=_make_task,
    kinds=("cancer", "digits", *("clusters", "friedman", "spheres") * 2, "clusters", "clusters"),
    cohort=1,
    needs="xgboost",
)
