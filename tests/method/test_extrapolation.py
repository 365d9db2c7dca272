import math

import numpy as np
import pandas as pd
import pytest
import torch

from dabo._dalce.forecasts import CurveForecaster
from dabo._models.cdpfn.prefix import Prefix
from dabo._models.cdpfn.proxy import dynamics, raw_dynamics
from dabo.errors import DaboError
from dabo.extrapolation import extrapolate

ACCURACY = [0.61, 0.72, 0.77, 0.79, 0.80]


def spread(forecast):
    return [forecast.quantile(q) for q in (0.05, 0.5, 0.95)]


def test_the_proxy_follows_equations_1_to_3():
    # The line runs 0.2, 0.4, 0.6, 0.8; the differences are 0.4, -0.1, 0.3.
    scores = torch.tensor([[0.2, 0.6, 0.5, 0.8, 99.0], [0.7, 5, 5, 5, 5]])
    found = raw_dynamics(scores, torch.tensor([4, 1]))
    assert found[0].tolist() == pytest.approx([0.6 / 4, 0.05 / 4, math.sqrt(0.14 / 3)])
    assert found[1].tolist() == [0, 0, 0]


def test_the_proxy_ignores_the_unit():
    losses = torch.tensor([[2.0, 1.1, 1.3, 0.7]])
    torch.testing.assert_close(dynamics(losses * 1e6), dynamics(losses))


@pytest.mark.parametrize("length", [1, 5, 12, 13, 40])
def test_a_prefix_shows_nothing_of_the_future(length):
    steps = torch.arange(1.0, 51).double().expand(2, -1)
    values = 1 / steps
    values[1, length:] = -1e9
    prefix = Prefix.observe(steps, values, torch.tensor([length, length]))
    assert prefix.present[0].sum() == min(length, 12)
    for part in (prefix.tokens, prefix.dynamics, prefix.unit):
        torch.testing.assert_close(part[0], part[1])


def test_a_rising_accuracy_is_forecast_to_rise_a_little_more():
    low, median, high = spread(extrapolate(ACCURACY, to_step=50, mode="max"))
    assert 0.7 < low < median < high < 1.2 and 0.8 < median < 0.9


def test_power_laws_are_forecast_far_better_than_by_their_last_value():
    steps = np.arange(1, 51)
    curves = np.array([floor + steps**-rate for floor in (0.1, 0.5, 1) for rate in (0.3, 0.5, 0.8)])
    medians = [forecast.median for forecast in extrapolate(curves[:, :10], 50, "min")]
    assert np.abs(medians - curves[:, -1]).mean() < 0.5 * (curves[:, 9] - curves[:, -1]).mean()


@pytest.mark.parametrize("factor", [100, 1e-12, 1e30, -1])
def test_unit_and_direction_change_nothing(factor):
    scaled = extrapolate(np.multiply(ACCURACY, factor), 50, "max" if factor > 0 else "min")
    expected = spread(extrapolate(ACCURACY, 50, "max"))
    assert sorted(np.divide(spread(scaled), factor)) == pytest.approx(expected, rel=1e-4)


def test_steps_may_have_any_unit_start_at_zero_or_have_gaps():
    plain = extrapolate(ACCURACY, 50, "max").median
    for steps, end in (([500, 1000, 1500, 2000, 2500], 25_000), (range(5), 49)):
        assert extrapolate(ACCURACY, end, "max", steps=steps).median == pytest.approx(plain)
    gapped = extrapolate([0.61, None, 0.77, math.nan, 0.8], 50, "max").median
    assert gapped == extrapolate([0.61, 0.77, 0.8], 50, "max", steps=[1, 3, 5]).median


def test_a_batch_agrees_with_its_curves_one_by_one():
    curves, ends = [ACCURACY, [0.4], np.linspace(0, 0.9, 70), [0.2, math.nan]], [50, 9, 100, 9]
    for curve, end, found in zip(curves, ends, extrapolate(curves, ends, "max"), strict=True):
        assert spread(found) == pytest.approx(spread(extrapolate(curve, end, "max")), rel=1e-3)


@pytest.mark.parametrize(
    "curve",
    [
        [0.5],
        [0, 0, 0],
        [-3, 2, 9],
        [1e300, 2, 1],
        pd.Series(ACCURACY, index=range(5, 10)),
        torch.tensor(ACCURACY),
        1 / np.arange(1, 100_001),
    ],
)
def test_odd_curves_get_a_finite_interval(curve):
    low, median, high = spread(extrapolate(curve, 200_000, "min"))
    assert -math.inf < low < median < high < math.inf


def test_what_is_settled_is_certain():
    assert spread(extrapolate(ACCURACY, 3, "max")) == [0.77] * 3
    assert extrapolate([1.0, math.inf], 9, "min").median == math.inf
    assert extrapolate([1.0, math.nan], 9, "max").median == -math.inf


@pytest.mark.parametrize("best", [False, True])
def test_a_bound_leaves_an_interval_and_holds_no_mass(best):
    f1 = np.array([0.21, 0.44, 0.62, 0.78, 0.88])
    forecast = extrapolate(f1, 50, "max", bounds=(0, 1), best=best)
    low, median, high = spread(forecast)
    assert low + 0.03 < high < 1 and 0.88 < median < high
    assert (forecast.cdf(0), forecast.cdf(1 - 1e-9)) == pytest.approx((0, 1), abs=1e-6)
    errors = extrapolate(100 * (1 - f1), 50, "min", bounds=(0, 100), best=best)
    assert spread(errors) == pytest.approx([100 * (1 - q) for q in (high, median, low)], rel=1e-4)


def test_a_curve_that_sits_on_a_bound_may_stay_there():
    assert extrapolate([0.0] * 30, 31, "max", bounds=(0, 1)).median == 0


def test_only_the_side_of_the_gains_is_widened():
    curve = [2.3, 1.4, 1.1]
    [raw] = CurveForecaster(1, gain_tail=1).forecasts([(np.arange(1.0, 4), np.array(curve), 50)])
    low, *rest = spread(extrapolate(curve, 50, "min"))
    assert raw.cdf(low) == pytest.approx(0.5 * 0.1 ** (1 / 0.65), abs=0.003)
    assert rest == pytest.approx(spread(raw)[1:])


def test_a_bound_may_be_open_on_one_side():
    assert spread(extrapolate([9, 4, 2, 1.2], 50, "min", bounds=(1, None)))[0] > 1
    assert spread(extrapolate([0.5, 0.1, 0.01], 50, "max", bounds=(0, None)))[0] > 0


def test_the_best_to_come_is_better_than_the_last_value_of_a_noisy_curve():
    noisy = 1 + 0.1 * np.random.default_rng(0).normal(size=20)
    at_end, best = (extrapolate(noisy, 60, "min", best=best).median for best in (False, True))
    assert best < at_end - 0.1


def test_a_hard_difficulty_widens_the_interval():
    easy, hard = (spread(extrapolate(ACCURACY, 50, "max", difficulty=d)) for d in ("easy", "hard"))
    assert hard[2] - hard[0] > easy[2] - easy[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"mode": "up"}, "'min' or 'max'"),
        ({"curve": []}, "at least one number"),
        ({"curve": ["low"]}, "must hold numbers"),
        ({"curve": pd.DataFrame({"loss": ACCURACY})}, "one column"),
        ({"curve": np.ones(1_000_001)}, "thin it"),
        ({"steps": [1, 2]}, "5 values, but 2 steps"),
        ({"steps": [1, 2, 2, 3, 4]}, "rise"),
        ({"to_step": 2.5}, "before the last step"),
        ({"to_step": math.inf}, "finite"),
        ({"to_step": [10, 20]}, "once for each"),
        ({"difficulty": "medium"}, "three numbers"),
        ({"bounds": (1, 0)}, "lowest, highest"),
        ({"bounds": (0, 0.7)}, "outside"),
        ({"model": "nowhere.safetensors"}, "no weights file"),
    ],
)
def test_bad_input_names_its_fault(arguments, cause):
    with pytest.raises(DaboError, match=cause):
        extrapolate(**{"curve": ACCURACY, "to_step": 50, "mode": "max"} | arguments)
