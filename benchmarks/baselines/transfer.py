"""Syne Tune's transfer methods. Each chooses the rows to start, and Ray's ASHA stops them."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from syne_tune.optimizer.schedulers.transfer_learning import bounding_box, zero_shot
from syne_tune.optimizer.schedulers.transfer_learning.quantile_based.quantile_based_searcher import (  # noqa: E501
    QuantileBasedSurrogateSearcher,
)
from syne_tune.optimizer.schedulers.transfer_learning.transfer_learning_task_evaluation import (
    TransferLearningTaskEvaluations,
)

from dabo.benchmarks.baselines.dimensions import Box, Point
from dabo.benchmarks.baselines.ray_tune import RandomOrder, asha
from dabo.benchmarks.baselines.syne_tune import space_of
from dabo.benchmarks.data.table import Table
from dabo.logs import Runs

METHODS = ("zero-shot", "bounding box", "quantile")


def transfer(method: str, table: Table, earlier: Sequence[Runs], seed: int) -> RandomOrder:
    box, tuner = Box(table), asha(table, seed)
    known = {runs.source: _evaluations(runs, box) for runs in earlier}
    with redirect_stdout(io.StringIO()):
        suggest = _suggester(method, box, known, seed)

    def rows() -> Iterator[int]:
        while not box.exhausted:
            yield box.claim_nearest(suggest())

    tuner.waiting = rows()
    return tuner


def _evaluations(runs: Runs, box: Box) -> TransferLearningTaskEvaluations:
    """Each trial's best loss, as a rank: their regressions take no NaN, and no wild value."""
    sign = 1 if runs.mode == "min" else -1
    ranks = pd.Series([np.fmin.reduce(sign * run.values) for run in runs.runs]).rank(
        na_option="bottom"
    )
    points = [
        {k: d.admit(run.config.get(k)) for k, d in box.dimensions.items()} for run in runs.runs
    ]
    values = ranks.to_numpy().reshape(-1, 1, 1, 1) / len(ranks)
    return TransferLearningTaskEvaluations(space_of(box), pd.DataFrame(points), ["loss"], values)


def _suggester(method: str, box: Box, known: dict[str, Any], seed: int) -> Callable[[], Point]:
    space, points, rng = space_of(box), cycle(box.points), np.random.RandomState(seed)
    # Their candidates are the table's rows, which are all that can be run.
    on_rows = {"_sample_random_config": lambda *_: next(points)}
    if method == "quantile":
        searcher = type("OnRows", (QuantileBasedSurrogateSearcher,), on_rows)
        return searcher(space, known, random_seed=seed).suggest
    if method == "zero-shot":
        scheduler = type("OnRows", (zero_shot.ZeroShotTransfer,), on_rows)
        chooser = scheduler(space, "loss", known, use_surrogates=True, random_seed=seed)
        return lambda: chooser.get_config() or next(points)
    inside = bounding_box.BoundingBox(lambda box, *_: box, space, "loss", known).scheduler
    return lambda: {
        k: v.sample(random_state=rng) if hasattr(v, "sample") else v for k, v in inside.items()
    }
