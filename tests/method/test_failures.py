"""A trial that fails by itself teaches the search to avoid its region."""

import numpy as np
import pytest

from dabo._acquisition.failures import beyond_limit
from dabo._history.state import State
from dabo._scheduling.search import Search

TRIED, UNTRIED = np.random.default_rng(0).random((2, 30, 5))


@pytest.mark.parametrize(
    "excess", [lambda x: x[:, 1] - 0.7, lambda x: 0.3 - x[:, 4], lambda x: x[:, 0] + x[:, 2] - 1.2]
)
def test_a_limit_on_one_key_or_two_is_found(excess):
    risk = beyond_limit(TRIED, excess(TRIED) > 0, UNTRIED)
    assert risk[excess(UNTRIED) > 0.1].min() > 0.5 > risk[excess(UNTRIED) < -0.1].max()


def test_failures_by_chance_rule_out_next_to_nothing():
    failures = np.random.default_rng(1).random((50, len(TRIED))) < 0.2
    assert np.mean([beyond_limit(TRIED, failed, UNTRIED) > 0.5 for failed in failures]) < 0.02


@pytest.mark.parametrize("from_outside", [False, True])
def test_only_a_failure_of_its_own_rules_out_a_trials_region(knows, from_outside):
    search = Search(State(), model=knows, seed=0, max_t=20, budget=400)
    for x in np.linspace(0, 1, 24).tolist():
        search.add({"x": x, "rate": 0.5})
    for trial in range(0, 24, 2):
        if trial > 12:
            search.end(trial, "failed", "it crashed", from_outside=from_outside)
        else:
            search.tell(trial, 1, 1.0, None)
    state = State.from_events(search.state.events)
    untried = Search(state, model=knows).candidates.untried(state.rng())
    assert set(untried) >= set(range(1, 12, 2))
    assert (17 in untried) == from_outside
