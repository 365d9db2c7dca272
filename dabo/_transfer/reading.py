"""Reads one earlier run, by this search's metric or else by its own."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from dabo._history.digest import EarlierTrial, digest_of, digest_of_record
from dabo._history.events import Config, Remembered
from dabo._history.settings import SearchSettings
from dabo._space.encoding import Leaf, flatten
from dabo._text import plain
from dabo._transfer.locations import without_credentials
from dabo.errors import DaboError
from dabo.logs import Runs, read_runs
from dabo.logs.metrics import is_metric, mode_of
from dabo.logs.names import AmbiguityError
from dabo.record import DamagedRecordError, read_record

_LEAST_AGREEMENT = 0.7
"""The rank correlation from which two metrics rank trials alike."""
_MOST_METRICS = 8
_HELD_OUT = {"val", "valid", "validation", "eval", "dev"}


class EarlierRun(NamedTuple):
    """With all of its keys, which may hold other people's secrets: never store it."""

    digest: Remembered
    constants: dict[str, Leaf]


def read_earlier(source: str | Runs, study: str | None, settings: SearchSettings) -> EarlierRun:
    if isinstance(source, str):
        if not source.startswith("sqlite:"):
            with suppress(DamagedRecordError, NotADirectoryError):
                record = read_record(source)
                own = [trial for trial in record.trials if trial.reports and not trial.earlier]
                digest = digest_of_record(without_credentials(source), record, own)
                return EarlierRun(digest, _constants([trial.sample for trial in own]))
        source = _runs(partial(read_runs, source, study=study), settings)
    trials = [
        EarlierTrial(run.config, run.steps, run.values, run.status == "finished")
        for run in source.runs
    ]
    name = source.source + (f" ({study})" if study else "")
    digest = digest_of(name, source.metric, source.mode, trials, source.declared.score)
    return EarlierRun(digest, _constants([trial.config for trial in trials]))


def _constants(configs: Sequence[Config]) -> dict[str, Leaf]:
    first, *others = map(flatten, configs)
    return {key: value for key, value in first.items() if all(c.get(key) == value for c in others)}


def _runs(read: Callable[..., Runs], settings: SearchSettings) -> Runs:
    ours = [partial(read, metric=settings.metric, mode=settings.mode)]
    if not mode_of(settings.metric):  # a `value` or a `score` may have run the other way
        ours.insert(0, partial(read, metric=settings.metric))
    own = [partial(_by_own_metric, read), partial(read, mode=settings.mode)]
    for attempt in ours * bool(settings.metric) + own:
        try:
            return attempt()
        except DaboError as error:
            refusal = error
    raise DaboError(
        f"{refusal}. To choose, pass dabo.logs.read_runs(path, metric=..., step=...) in its place"
    )


def _by_own_metric(read: Callable[..., Runs]) -> Runs:
    """Its only one. Of several that all rank the trials alike, the first that is held out."""
    try:
        return read()
    except AmbiguityError as error:
        if error.option != "metric":
            raise
        names = [name for name in error.choices if is_metric(name) and mode_of(name)]
        names.sort(key=lambda name: _HELD_OUT.isdisjoint(plain(name).split("_")))
        each = [read(metric=name) for name in names[:_MOST_METRICS]]
        ranking = [(runs, own) for runs in each if (own := _best_losses(runs)).nunique() > 1]
        pairs = combinations([own for _, own in ranking], 2)
        if not ranking or not all(a.corr(b, "spearman") >= _LEAST_AGREEMENT for a, b in pairs):
            raise
        return ranking[0][0]


def _best_losses(runs: Runs) -> pd.Series:
    sign = 1 if runs.mode == "min" else -1
    return pd.Series({r.name: np.fmin.reduce(sign * r.values, initial=np.inf) for r in runs.runs})
