import numpy as np
import pytest

from dabo import DaboError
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
