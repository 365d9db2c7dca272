from dataclasses import replace

import numpy as np
import pytest

from dabo import DaboError
from dabo._acquisition.cost import expected_steps, looks_ahead
from dabo.policy import POLICIES, policy_named


def test_the_paper_policy_has_the_published_constants_and_no_randomness():
    paper = POLICIES["paper"]
    for seed in range(3):
        rng = np.random.default_rng(seed)
        # 100 e^(-1/32) = 96.9 and 100 e^(-8/32) = 77.9
        assert paper.horizons(100, np.array([1.0, 8.0]), rng).tolist() == [96, 77]
        assert paper.horizons(1, np.array([8.0]), rng).tolist() == [1]
        assert paper.margin(4, 0.5, rng) == pytest.approx(0.01)
        assert paper.margin(8, 0.5, rng) == pytest.approx(0.001)


def test_mfpi_random_draws_uniformly_whatever_the_difficulty():
    policy, rng = POLICIES["mfpi-random"], np.random.default_rng(0)
    horizons = np.array([policy.horizons(100, np.array([1.0, 8.0]), rng) for _ in range(2000)])
    assert (horizons[:, 0] == horizons[:, 1]).all()
    assert np.quantile(horizons, [0, 0.5, 1]) == pytest.approx([1, 50, 100], abs=3)
    exponents = np.log10([policy.margin(8, 0.5, rng) for _ in range(2000)])
    assert np.quantile(exponents, [0, 0.5, 1]) == pytest.approx([-4, -2.5, -1], abs=0.1)


def test_the_default_policy_really_adapts():
    policy = POLICIES["default"]
    easy, hard = policy.horizons(100, np.array([1.0, 8.0]), np.random.default_rng(0))
    assert hard < 0.6 * easy
    assert policy.margin(8, 0.5, np.random.default_rng(0)) > 2 * policy.margin(
        1, 0.5, np.random.default_rng(0)
    )


def test_an_unknown_policy_lists_the_known():
    with pytest.raises(DaboError, match="'default', 'paper', 'mfpi-random'"):
        policy_named("greedy")


@pytest.mark.parametrize(
    ("best_chances", "rung"),
    [([0.02, 0.1, 0.3], 0), ([0.001, 0.02, 0.3], 1), ([0, 0.001, 0.002], 2)],
)
def test_only_the_default_narrows_a_margin_that_is_out_of_reach(best_chances, rung):
    chances = np.array([[0, 0, 0], best_chances])
    assert POLICIES["default"].widest_in_reach(chances) == rung
    assert POLICIES["paper"].widest_in_reach(chances) == 0


def test_a_trial_costs_one_job_if_a_look_tells_all_and_its_length_if_nothing():
    looks = looks_ahead(np.array([1.0]), np.array([16.0]))
    assert looks.tolist() == [pytest.approx([1, 2, 4, 8, 16])]

    def cost(*resolved):
        return expected_steps(np.array([[0.1]]), looks, np.array([resolved])).item()

    assert cost(1, 1, 1, 1, 1) == pytest.approx(1 + 0.1 * 15)
    assert cost(0, 0, 0, 0, 0) == pytest.approx(16)
    assert cost(0, 0, 1, 0, 0) == pytest.approx(4 + 0.1 * 12)  # a flat start


@pytest.mark.parametrize(("left", "margin"), [(100, 2), (3, 1), (0, 0.1)])
def test_the_margin_widens_as_far_as_the_effort_and_the_budget_afford(left, margin):
    margins = np.array([0.1, 0.03, 0.005, 1, 2, 4])
    chances = np.array([[0.9, 1, 1, 0.7, 0.4, 0.01]])
    policy = replace(POLICIES["default"], effort=3, effort_share=0.5)
    assert margins[policy.choose_margin(margins, chances, np.ones((1, 6)), left)] == margin
    assert POLICIES["paper"].choose_margin(margins, chances, np.ones((1, 6)), left) == 0
