"""A warm start's runs in an Optuna study, whose parameters are known only as trials show them."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from optuna.study import Study
from optuna.trial import FrozenTrial

from dabo._history.events import Remembered
from dabo._history.settings import SearchSettings
from dabo._storage import event_json
from dabo._transfer.reading import EarlierRun
from dabo._transfer.scope import Scope
from dabo._transfer.sources import Source, earlier_runs
from dabo.errors import DaboError, warn
from dabo.logs.optuna import declared_space
from dabo.logs.optuna_trials import modes_of

EARLIER_RUNS = "dabo_earlier_runs"
"""The study's user attribute that names the parts of what is stored. At first it held the text."""
_PART = 30_000
"""Characters. JSON may double them, and MySQL gives an attribute 65,535 bytes."""


class WarmStart:
    """One process's own. The study gets only what concerns the parameters that it has shown."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._runs: list[EarlierRun] | None = None

    def update(self, study: Study) -> None:
        """Store the runs once there is a parameter, and again whenever there is a new one."""
        stored, trials = _attributes(study).get(EARLIER_RUNS), Study.get_trials(study, False)
        count = len({name for trial in trials for name in trial.distributions})
        if isinstance(stored, str) or (stored and stored["parameters"] >= count):
            return
        settings = SearchSettings(mode=modes_of(study)[0])
        if self._runs is None:
            with suppress(*[DaboError] * bool(stored)):  # a reopened study needs no sources
                found, _ = earlier_runs(self._sources, settings, None)
                self._runs = [run for run in found if not _is_among(run.digest, trials)]
            self._runs = self._runs or []
        if not (count and self._runs):
            return
        scope = Scope([], replace(settings, space=declared_space(trials)))
        kept = [run for run in map(scope.kept, self._runs) if run.configs]
        if not (kept or stored):
            warn(f"no earlier run in warm_start varies any of {', '.join(scope.keys)}")
        if not stored or len(kept) >= stored["runs"]:
            _store(study, kept, count)


def _is_among(run: Remembered, trials: Sequence[FrozenTrial]) -> bool:
    """Whether its winner is one of these trials, as when a study's own database is a source."""
    numbers = {key: own[0] for key, own in run.configs.items() if isinstance(own[0], int | float)}
    return any(
        trial.values and trial.values[0] == run.best and numbers.items() <= trial.params.items()
        for trial in trials
    )


def _store(study: Study, runs: list[Remembered], parameters: int) -> None:
    """The parts are named by their content and come first, so no other process reads a mixture."""
    text = json.dumps(list(map(event_json.to_dict, runs)), separators=(",", ":"))
    starts, checksum = range(0, len(text), _PART), zlib.crc32(text.encode())
    parts = {f"{EARLIER_RUNS}:{checksum:08x}:{at // _PART}": text[at : at + _PART] for at in starts}
    for name in parts.keys() - _attributes(study).keys():
        Study.set_user_attr(study, name, parts[name])
    index = {"parts": list(parts), "runs": len(runs), "parameters": parameters}
    Study.set_user_attr(study, EARLIER_RUNS, index)


def stored_runs(study: Study) -> list[Any]:
    attributes = _attributes(study)
    stored = attributes.get(EARLIER_RUNS, "[]")
    text = stored if isinstance(stored, str) else "".join(attributes[n] for n in stored["parts"])
    return _parsed(text)


@lru_cache(maxsize=1)
def _parsed(text: str) -> list[Any]:
    return list(map(event_json.from_dict, json.loads(text)))


def _attributes(study: Study) -> dict[str, Any]:
    return vars(Study)["user_attrs"].fget(study)  # Hyperband's view of a study hides them
