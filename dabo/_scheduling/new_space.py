"""How a search goes on after its space has been changed."""

import numpy as np
from scipy.spatial.distance import cdist

from dabo._acquisition.candidates import Candidates
from dabo._history.events import Config
from dabo._history.state import State
from dabo._space.encoding import flatten

_PROBES, _DRAFTS = 3, 64


def left_behind(state: State, candidates: Candidates) -> list[int]:
    """The samples that have not started, and that the space no longer holds."""
    assert candidates.space
    new = set(np.flatnonzero(state.having("new")).tolist()) - {state.settings.baseline}
    outside = (i for i in sorted(new) if not candidates.space.holds(state.trials[i].sample))
    return [index for index in outside if not state.further[index]]


def first_in_space(state: State, candidates: Candidates) -> list[Config]:
    """What must be tried, as no forecast knows the new part: its grid cells, or else the best
    configuration with the new values that lie furthest from all that were tried."""
    space, rng = candidates.space, state.rng()
    assert space
    if cells := space.untried_cells([trial.sample for trial in state.trials], rng):
        return cells
    if not len(ranking := state.ranking):
        return []
    best = state.trials[state.winner.trial if state.winner else ranking[0]].sample
    kept = space.apart_from(best, state.settings.space_changes[-1])
    known = [flatten(trial.sample) for trial in state.trials]
    drafts = [space.perturb(kept, rng, 0) for _ in range(_DRAFTS)]
    drafts = [draft for draft in drafts if flatten(draft) not in known]
    tried, encoded = candidates.rows()[ranking], candidates.encode(drafts)
    chosen: list[Config] = []
    gaps = cdist(encoded, tried).min(1)
    while len(chosen) < _PROBES and gaps.any():
        chosen.append(drafts[row := gaps.argmax()])
        gaps = np.minimum(gaps, cdist(encoded, encoded[[row]])[:, 0])
    return chosen
