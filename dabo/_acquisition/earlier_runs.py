"""What the earlier runs say about this search's configurations."""

from copy import copy

import numpy as np
import torch
from numpy.typing import NDArray

from dabo._history.events import Config, Remembered
from dabo._history.grid import EARLIER_TIMES
from dabo._models.dapfn.hindsight import lessons_of
from dabo._models.dapfn.history import Memory
from dabo._models.dapfn.memory import Lessons, Surrogates
from dabo._models.dapfn.network import DAPFN
from dabo._models.inference import quiet_inference
from dabo._space.encoding import Encoder
from dabo._transfer.keys import matched_keys

Encoded = NDArray[np.float32]

_FAVOURITES = 4
"""So many untried configurations come from the runs together, and as many from single ones."""
_MOST_SCREENED = 400
_LEAST_MISSED = 1e-4
_MOST_MISPLACED = 0.25
"""Of the trials that the best finished one beat, a run may have put this share before it."""


class EarlierRuns:
    """As one encoder sees them."""

    @quiet_inference()
    def __init__(self, runs: list[Remembered], encoder: Encoder, network: DAPFN) -> None:
        self.runs, self._encoder = runs, encoder
        self._moved = np.array([run.moved for run in runs], bool)
        """The runs whose optimum may lie elsewhere. They do not say where to look."""
        self._configs = [_in_our_keys(run, encoder) for run in runs]
        each = [
            vars(_lessons(run, self._columns(configs), network)).values()
            for run, configs in zip(runs, self._configs, strict=True)
        ]
        self._surrogates = Surrogates(Lessons(*map(torch.cat, zip(*each, strict=True))))

    @property
    def _guides(self) -> NDArray[np.int64]:
        return np.flatnonzero(~self._moved)

    def judged(self, results: Encoded) -> "EarlierRuns":
        """By the best finished trial, and then those it beat. A run they refute counts as moved."""
        hints = self.memory(results).hints[0, ..., 0].numpy()
        judged = copy(self)
        judged._moved = self._moved | ((hints[:, 1:] < hints[:, :1]).mean(1) > _MOST_MISPLACED)
        return judged

    @quiet_inference()
    def memory(self, encoded: Encoded) -> Memory:
        memory = self._surrogates.memory(torch.from_numpy(encoded)[None])
        return memory.as_moved(torch.from_numpy(self._moved)[None])

    def hints(self, encoded: Encoded) -> NDArray[np.float32]:
        """[guides, rows]: where each of those runs puts each row by its end. Lower is better."""
        return self.memory(encoded).hints[0, ..., 0].numpy()[self._guides]

    def favourites(self, encoded: Encoded, rng: np.random.Generator) -> NDArray[np.int64]:
        """Rows that are worth a forecast. Whether to believe the runs is left to that."""
        screened = rng.permutation(len(encoded))[:_MOST_SCREENED]
        if not (len(screened) and len(self._guides)):
            return screened[:0]
        hints = self.hints(encoded[screened])
        single = hints[rng.permutation(len(hints))[:_FAVOURITES]].argmin(1)
        return screened[np.union1d(hints.mean(0).argsort()[:_FAVOURITES], single)]

    def neglect(self, untried: Encoded, tried: Encoded) -> NDArray[np.float64]:
        """[untried]: factors on the scores, so that the runs cannot rule out a category untested.

        Each is one over the chance that as many random trials would all have missed it.
        """
        columns = np.flatnonzero(self._encoder.one_hot)
        codes, known = untried[:, columns].astype(float), tried[:, columns]
        missing = (codes[:, None] != known).all(1) & (codes != 0)
        # A centred one-hot code is half the share of the categories that lack it.
        missed = np.where(missing, 2 * np.abs(codes), 1).min(1, initial=1) ** len(tried)
        return 1 / np.maximum(missed, _LEAST_MISSED)

    def winners(self, rng: np.random.Generator) -> list[Config]:
        """The best configuration of a few runs, as far as this search has its keys."""
        chosen = rng.permutation(self._guides)[:_FAVOURITES]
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


def _lessons(run: Remembered, encoded: Encoded, network: DAPFN) -> Lessons:
    curves = torch.tensor([own + [0.0] * (len(EARLIER_TIMES) - len(own)) for own in run.curves])
    lengths = torch.tensor([len(curve) for curve in run.curves])
    moved = torch.tensor([float(run.moved)])
    lessons = lessons_of(
        network, torch.from_numpy(encoded)[None], curves[None], lengths[None], moved
    )
    if not lessons.scores.isfinite().all():
        raise FloatingPointError("the network's output is not finite")
    return lessons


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
