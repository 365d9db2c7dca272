"""Gradient-boosted trees, one more tree a step."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier

from dabo.training.collect.data import draw_classification
from dabo.training.collect.workload import Config, log_uniform


class Boosting:
    modes = MappingProxyType({"val_loss": "min"})

    def __init__(self, rng: np.random.Generator) -> None:
        self.data = draw_classification(rng)
        self.name = f"boosting_{self.data.name}_{rng.integers(16**4):04x}"

    def sample(self, rng: np.random.Generator) -> Config:
        return {
            "learning_rate": log_uniform(rng, 0.005, 1.0),
            "max_depth": int(rng.integers(1, 8)),
            "min_samples_leaf": round(log_uniform(rng, 1, 60)),
            "subsample": round(rng.uniform(0.2, 1.0), 2),
            "max_features": log_uniform(rng, 0.04, 0.4),
        }

    def train(self, config: Config, seed: int) -> Iterator[dict[str, float]]:
        data = self.data
        model = GradientBoostingClassifier(**config, warm_start=True, random_state=seed)
        model.n_estimators = 0
        signs = 2 * (data.valid_labels % 2) - 1  # odd against even classes
        while True:
            model.n_estimators += 1
            model.fit(data.train_inputs, data.train_labels % 2)
            margins = signs * model.decision_function(data.valid_inputs)
            yield {"val_loss": float(np.logaddexp(0, -margins).mean())}
