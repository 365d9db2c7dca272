import pickle
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

from dabo import DaboError
from dabo._acquisition.cost import expected_steps, looks_ahead
from dabo._acquisition.rule import Choices, acquire
from dabo.policy import POLICIES, Policy, policy_named

DEFAULT = POLICIES["default"]


@dataclass
class Decaying:
    """A row passes a margin with a chance of `heights * exp(-margin / reaches)`. No look helps."""

    heights: np.ndarray
    reaches: np.ndarray
    task_difficulty: np.ndarray

    @property
    def config_difficulty(self):
        return np.ones_like(self.heights)

    def chances(self, targets, margins):
        return self.heights[..., None] * np.exp(-margins[..., None, :] / self.reaches[..., None])

    def resolved(self, targets):
        return np.zeros_like(targets)


def acquired(heights, reaches, policy=DEFAULT, left=np.inf, difficulty=5.5, **choices):
    heights, reaches = np.array(heights, float), np.array(reaches, float)
    batch, ones = np.ones(heights.shape[:-1]), np.ones_like(heights)
    usual = {"done": 0 * ones, "stops": ones / 10, "ends": ones, "open": ones > 0}
    choices = Choices(left=left * batch, **usual | {k: np.array(v) for k, v in choices.items()})
    outlook = Decaying(heights, reaches, difficulty * batch)
    return acquire(policy, outlook, choices, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("left", "ends_only", "effort"), [(100, False, 8), (3, False, 3), (100, True, 3), (2, True, 2)]
)
def test_the_threshold_is_the_furthest_that_the_effort_and_the_budget_afford(
    left, ends_only, effort
):
    margin = acquired([1], [1], left=left, ends_only=ends_only).margin
    assert np.log(effort) / 1.31 < margin <= np.log(effort)  # margins lie a factor of 1.3 apart


def test_it_is_never_nearer_than_the_least_gain_nor_set_by_a_trial_that_has_ended():
    assert acquired([0.01, 1], [1, 1], open=[True, False]).margin == DEFAULT.least_gain


def test_a_sure_small_gain_waits_for_a_possible_large_one_until_the_budget_runs_out():
    assert acquired([1, 0.6], [0.01, 1]).scores().argmax() == 1
    assert acquired([1, 0.6], [0.01, 1], left=1).scores().argmax() == 0


@pytest.mark.parametrize(("takes_off", "horizon"), [(0.2, 0.517), (0.9, 1)])
def test_a_hard_configuration_gets_a_short_horizon_unless_it_takes_off_later(takes_off, horizon):
    class Hard(Decaying):
        config_difficulty = np.array([8.0])

        def chances(self, targets, margins):
            return super().chances(targets, margins) * (targets >= takes_off)[:, None]

    one = np.ones(1)
    choices = Choices(0 * one, one / 10, one, one > 0, np.array(np.inf))
    found = acquire(DEFAULT, Hard(one, one, np.array(5.5)), choices, np.random.default_rng(0))
    assert found.horizons == pytest.approx([horizon])


def test_a_near_miss_counts():
    assert acquired([0.5, 1], [1, 0.3], replace(DEFAULT, band=0), left=3).scores().argmax() == 0
    assert acquired([0.5, 1], [1, 0.3], left=3).scores().argmax() == 1


def test_the_chance_counts_for_each_step_and_second_and_by_the_prior():
    assert acquired([0.5, 0.3], [1, 1]).scores().argmax() == 0
    for change in (
        {"done": [0, 0.5], "stops": [0.1, 0.6]},
        {"prices": [2, 1]},
        {"weights": [1, 2]},
    ):
        assert acquired([0.5, 0.3], [1, 1], **change).scores().argmax() == 1
    assert acquired([0.5, 0.3], [1, 1]).scores(np.array([1, 0])).argmax() == 1


@pytest.mark.parametrize("policy", ["default", "paper"])
def test_a_batch_of_searches_gets_what_each_would_alone(policy):
    heights, reaches = np.random.default_rng(0).random((2, 5, 7))
    difficulties, policy = np.linspace(1, 8, 5), POLICIES[policy]
    together = acquired(heights, reaches, policy, difficulty=difficulties).scores()
    for one, scores in enumerate(together):
        alone = acquired(heights[one], reaches[one], policy, difficulty=difficulties[one])
        assert alone.scores() == pytest.approx(scores)


def test_the_paper_policy_has_the_published_constants_and_ignores_cost():
    paper, rng = POLICIES["paper"], np.random.default_rng(0)
    assert paper.horizons(np.array([1.0, 8.0]), rng) == pytest.approx([0.969, 0.779], abs=1e-3)
    assert acquired([1], [1], paper, difficulty=4).margin == pytest.approx(0.01)
    assert acquired([1], [1], paper, difficulty=8).margin == pytest.approx(0.001)
    assert acquired([0.5, 0.3], [1, 1], paper, prices=[9, 1]).scores().argmax() == 0


def test_mfpi_random_draws_uniformly_whatever_the_difficulty():
    policy, rng = POLICIES["mfpi-random"], np.random.default_rng(0)
    horizons = policy.horizons(np.tile([1.0, 8.0], (2000, 1)), rng)
    assert (horizons[:, 0] == horizons[:, 1]).all()
    assert np.quantile(horizons, [0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.03)
    exponents = np.log10(policy.margins(np.full(2000, 8.0), rng)[:, 1])
    assert np.quantile(exponents, [0, 0.5, 1]) == pytest.approx([-4, -2.5, -1], abs=0.1)


def test_difficulty_shortens_the_horizon_and_widens_the_threshold():
    easy, hard = DEFAULT.horizons(np.array([1.0, 8.0]), np.random.default_rng(0))
    assert hard < 0.6 * easy
    assert acquired([1], [1], difficulty=8).margin > 1.5 * acquired([1], [1], difficulty=1).margin


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_is_a_few_numbers_that_survive_a_pickle(name):
    policy = replace(POLICIES[name], growth=0.1)
    assert len(fields(policy)) <= 20
    assert pickle.loads(pickle.dumps(policy)) == policy
    assert Policy() == DEFAULT


def test_an_unknown_policy_lists_the_known():
    with pytest.raises(DaboError, match="'default', 'paper', 'mfpi-random'"):
        policy_named("greedy")


def test_a_trial_costs_one_job_if_a_look_tells_all_and_its_length_if_nothing():
    looks = looks_ahead(np.array([1.0]), np.array([16.0]))
    assert looks.tolist() == [pytest.approx([1, 2, 4, 8, 16])]

    def cost(*resolved):
        return expected_steps(np.array([[0.1]]), looks, np.array([resolved])).item()

    assert cost(1, 1, 1, 1, 1) == pytest.approx(1 + 0.1 * 15)
    assert cost(0, 0, 0, 0, 0) == pytest.approx(16)
    assert cost(0, 0, 1, 0, 0) == pytest.approx(4 + 0.1 * 12)  # a flat start
