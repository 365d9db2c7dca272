"""Gradient-boosted trees, one more tree a step."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier

from dabo.training.collect.data import draw_classification
from dabo.training.collect.space import Config, logarithmic, uniform


class Boosting:
    modes = MappingProxyType({"val_loss": "min"})

    def __init__(self, rng: np.random.Generator) -> None:
        self.data = draw_classification(rng)
        self.name = f"boosting_{self.data.name}"
        self.space = {
            "learning_rate": logarithmic(0.005, 1.0),
            "max_depth": uniform(1, 7),
            "min_samples_leaf": logarithmic(1, 60),
            "subsample": uniform(0.2, 1.0),
            "max_features": logarithmic(0.04, 0.4),
        }

    def train(self, config: Config, seed: int) -> Iterator[list[float]]:
        data = self.data
        model = GradientBoostingClassifier(**config, warm_start=True, random_state=seed)
        model.n_estimators = 0
        signs = 2 * (data.valid_labels % 2) - 1  # odd against even classes
        while True:
            model.n_estimators += 1
            model.fit(data.train_inputs, data.train_labels % 2)
            margins = signs * model.decision_function(data.valid_inputs)
            yield [np.logaddexp(0, -margins).mean()]
