"""The searcher that asks the scheduler to propose configurations from the whole space."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ray.tune.search import Searcher

from dabo._space.space import Space
from dabo.errors import DaboError


class DABOSearcher(Searcher):
    """Its presence tells the scheduler to propose. It has no model of its own: asked by Tune, as
    it is for the first trial, it samples at random."""

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.space: Space | None = None
        self._rng = np.random.default_rng(seed)

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        self.space = Space(config)
        return True

    def suggest(self, trial_id: str) -> dict[str, Any]:
        if self.space is None:
            raise DaboError("scheduler.searcher() needs a space: pass config= or param_space=")
        return self.space.sample(self._rng)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """The scheduler has told the study already."""

    def save(self, checkpoint_path: str) -> None:
        if self.space is not None:
            Path(checkpoint_path).write_text(json.dumps(self.space.to_json()))

    def restore(self, checkpoint_path: str) -> None:
        self.space = Space.from_json(json.loads(Path(checkpoint_path).read_text()))
