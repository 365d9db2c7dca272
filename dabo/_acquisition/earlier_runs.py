"""What the earlier runs say about this search's configurations."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from dabo._history.events import Config, Remembered
from dabo._models.dapfn.history import History, Memory
from dabo._models.dapfn.memory import ABSENT, POINTS, TIMES, Lessons, Surrogates
from dabo._models.inference import quiet_inference
from dabo._space.encoding import Encoder
from dabo._transfer.keys import matched_keys

Encoded = NDArray[np.float32]

_FAVOURITES = 4
"""So many untried configurations come from the runs together, and as many from single ones."""
_MOST_SCREENED = 400


class EarlierRuns:
    """As one encoder sees them. It keeps nothing of the search itself."""

    @quiet_inference()
    def __init__(self, runs: list[Remembered], encoder: Encoder) -> None:
        self.runs, self._encoder = runs, encoder
        self._configs = [_in_our_keys(run, encoder) for run in runs]
        encoded = [torch.from_numpy(self._columns(configs)) for configs in self._configs]
        each = [_lessons(run) for run in runs]
        lessons = Lessons(
            pad_sequence([one.scores[0] for one in each], True),
            pad_sequence([one.noise[0] for one in each], True, ABSENT),
            torch.cat([one.precedents for one in each]),
        )
        self._surrogates = Surrogates(pad_sequence(encoded, True), lessons)

    @quiet_inference()
    def memory(self, encoded: Encoded) -> Memory:
        return self._surrogates.memory(torch.from_numpy(encoded)[None])

    def hints(self, encoded: Encoded) -> NDArray[np.float32]:
        """[runs, rows]: where each run puts each row by its end. Lower is better."""
        return self.memory(encoded).hints[0, ..., 0].numpy()

    def favourites(self, encoded: Encoded, rng: np.random.Generator) -> NDArray[np.int64]:
        """Rows that are worth a forecast. Whether to believe the runs is left to that."""
        screened = rng.permutation(len(encoded))[:_MOST_SCREENED]
        if not len(screened):
            return screened
        hints = self.hints(encoded[screened])
        single = hints[rng.permutation(len(hints))[:_FAVOURITES]].argmin(1)
        return screened[np.union1d(hints.mean(0).argsort()[:_FAVOURITES], single)]

    def winners(self, rng: np.random.Generator) -> list[Config]:
        """The best configuration of a few runs, as far as this search has its keys."""
        chosen = rng.permutation(len(self.runs))[:_FAVOURITES]
        return [_nested(self._configs[run][0]) for run in chosen]

    def _columns(self, configs: list[Config]) -> Encoded:
        encoded = self._encoder.encode(configs)
        lacking = [not any(key in config for config in configs) for key in self._encoder.keys]
        encoded[:, lacking] = 0
        return encoded if encoded.shape[1] else np.zeros((len(configs), 1), np.float32)


def _in_our_keys(run: Remembered, encoder: Encoder) -> list[Config]:
    keys = matched_keys(encoder.keys, run.configs)
    rows = (
        {ours: run.configs[theirs][i] for theirs, ours in keys.items()}
        for i in range(len(run.curves))
    )
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def _lessons(run: Remembered) -> Lessons:
    curves = torch.tensor([curve + [0.0] * (POINTS - len(curve)) for curve in run.curves])
    lengths = torch.tensor([len(curve) for curve in run.curves])
    configs = torch.zeros(1, len(curves), 1)
    return Lessons.of(History.observe(configs, curves[None], lengths[None], TIMES))


def _nested(flat: Config) -> Config:
    config: Config = {}
    for key, value in flat.items():
        *groups, name = key.split("/")
        branch = config
        for group in groups:
            if not isinstance(branch.get(group), dict):  # another branch of a choice has a value
                branch[group] = {}
            branch = branch[group]
        branch.setdefault(name, {"True": True, "False": False}.get(value, value))
    return config
