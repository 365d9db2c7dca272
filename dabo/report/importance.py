"""Which hyperparameters told the good trials from the bad."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dabo._space.encoding import Encoder, Leaf, flatten

FEWEST_TRIALS = 10
_FOLDS = 3
_PERMUTED_ROWS = 300


@dataclass(frozen=True)
class Effect:
    key: str
    share: float
    among_best: str
    """The values that the best tenth of the trials had."""


@dataclass(frozen=True)
class Importance:
    effects: list[Effect]
    explained: float
    """The share of the ranks' variance that is predicted for trials held out of the fit."""


def importance(configs: Sequence[Mapping[str, Any]], losses: Sequence[float]) -> Importance | None:
    """Fits a forest to the trials' ranks, and measures its error with each key shuffled."""
    encoder = Encoder(configs)
    if len(configs) < FEWEST_TRIALS or not encoder.keys or len(set(losses)) < 2:
        return None
    from scipy.stats import rankdata
    from sklearn.ensemble import ExtraTreesRegressor

    inputs, ranks = encoder.encode(configs), rankdata(losses) / len(losses)
    rng, keys = np.random.default_rng(0), np.array(encoder.keys)
    folds = rng.permutation(len(ranks)) % _FOLDS
    harm, error = dict.fromkeys(encoder.keys, 0.0), 0.0
    for held in (folds == fold for fold in range(_FOLDS)):
        forest = ExtraTreesRegressor(40, min_samples_leaf=2, max_features=0.6, random_state=0)
        forest.fit(inputs[~held], ranks[~held])
        error += np.square(forest.predict(inputs[held]) - ranks[held]).sum()
        rows = rng.choice(np.flatnonzero(held), _PERMUTED_ROWS)
        donors = rng.integers(len(ranks), size=_PERMUTED_ROWS)
        usual = np.square(forest.predict(inputs[rows]) - ranks[rows]).mean()
        for key in harm:
            shuffled = np.where(keys == key, inputs[donors], inputs[rows])
            harm[key] += np.square(forest.predict(shuffled) - ranks[rows]).mean() - usual

    total = sum(max(value, 0) for value in harm.values()) or 1.0
    best = [flatten(configs[i]) for i in np.argsort(ranks)[: best_tenth(len(ranks))]]
    effects = [
        Effect(key, float(max(harm[key], 0) / total), _summary([row.get(key) for row in best]))
        for key in sorted(harm, key=harm.__getitem__, reverse=True)
    ]
    return Importance(effects, float(max(0, 1 - error / len(ranks) / ranks.var())))


def best_tenth(trials: int) -> int:
    return max(4, trials // 10)


def _summary(values: list[Leaf | None]) -> str:
    numbers = [value for value in values if isinstance(value, int | float)]
    others = Counter(str(value) for value in values if not isinstance(value, int | float))
    parts = [f"{label} ({count} of {len(values)})" for label, count in others.most_common(3)]
    if numbers:
        low, high = min(numbers), max(numbers)
        parts.insert(0, f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}")
    return ", ".join(parts)
