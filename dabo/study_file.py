"""A study as one versioned JSON file. It holds data only, never code."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dabo import literals
from dabo.decisions import Decision
from dabo.errors import DaboError
from dabo.policy import POLICIES, Policy
from dabo.space import Space
from dabo.trials import Best, Ledger, Trial

if TYPE_CHECKING:
    from dabo.assessor import Memory
    from dabo.pool import Pool
    from dabo.study import Study

FORMAT = "dabo-study"
VERSION = 1
_ARGUMENTS = ("mode", "max_t", "budget", "seed", "grace_period", "start_all")
_ATTRIBUTES = ("proposing", "switch_seconds", "seconds_left", "spend_seconds")
_OPTIONAL = ("log_scale", "report_seconds")
"""Attributes that keep their defaults where a file lacks them."""


def write(path: Path, study: "Study", ledger: Ledger, pool: "Pool", memory: "Memory") -> None:
    names = [name for name, policy in POLICIES.items() if policy == study.policy]
    content = {
        "settings": {name: getattr(study, name) for name in _ARGUMENTS + _ATTRIBUTES + _OPTIONAL},
        "policy": names[0] if names else asdict(study.policy),
        "model": None if study.model is None else str(Path(study.model).resolve()),
        "trials": [vars(trial) for trial in ledger.trials],
        "best": ledger.best and [ledger.best.trial, ledger.best.step, ledger.best.value],
        "decisions": [vars(decision) for decision in study.decisions],
        "encoded": pool.progress,
        "memory": vars(memory) | {"hopes": list(map(list, memory.hopes.items()))},
    }
    data = {
        "format": FORMAT,
        "version": VERSION,
        "space": pool.space and pool.space.to_json(),
        "study": literals.to_json(content),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    # A crash while writing must leave the previous file whole.
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(data), encoding="utf-8")
    partial.replace(path)


class SavedStudy:
    def __init__(
        self,
        path: Path,
        space: Mapping[str, Any] | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        self._path = path
        self._space = None if space is None else Space(space)
        live = literals.objects_in(list(candidates or []))
        with self.reading():
            data = json.loads(path.read_bytes())
            if data["format"] != FORMAT:
                raise ValueError(f"its format is {data['format']!r}")
            if data["version"] > VERSION:
                raise DaboError(f"{path} has study format {data['version']}: upgrade dabo-tune")
            self._saved_space = data["space"]
            live |= self._space.objects() if self._space else {}
            self._content = literals.from_json(data["study"], live)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except DaboError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DaboError(f"{self._path} is damaged, or not a saved study ({error})") from error

    def arguments(self, model: str | Path | None) -> dict[str, Any]:
        """What `Study` was constructed with, less the trials."""
        content, policy = self._content, self._content["policy"]
        arguments = {name: content["settings"][name] for name in _ARGUMENTS}
        arguments["policy"] = policy if isinstance(policy, str) else Policy(**policy)
        arguments["model"] = model or content["model"]
        if self._saved_space is None:
            return arguments | {"candidates": []}
        return arguments | {"space": self._space or Space.from_json(self._saved_space)}

    def restore(self, study: "Study", ledger: Ledger, pool: "Pool", memory: "Memory") -> None:
        content = self._content
        for name in (*_ATTRIBUTES, *(content["settings"].keys() & _OPTIONAL)):
            setattr(study, name, content["settings"][name])
        ledger.restore([Trial(**fields) for fields in content["trials"]])
        if content["best"]:
            trial, step, value = content["best"]
            ledger.best = Best(trial, ledger.trials[trial].config, step, value)
        study.decisions = [Decision(**fields) for fields in content["decisions"]]
        pool.fit(*content["encoded"])
        memory.shortlist = content["memory"]["shortlist"]
        memory.proposals = content["memory"]["proposals"]
        memory.hopes = dict(content["memory"]["hopes"])
