import math

import pytest

from dabo import DaboError, Forecast


@pytest.mark.parametrize("flipped", [False, True])
def test_quantiles_and_cdf_follow_the_histogram(flipped):
    order = slice(None, None, -1 if flipped else 1)
    forecast = Forecast([0, 1, 3][order], [0.25, 0.75][order])
    assert forecast.median == pytest.approx(1 + 2 / 3)
    assert forecast.quantile(0.1) == pytest.approx(0.4)
    assert [forecast.cdf(x) for x in (-1, 2, 4)] == pytest.approx([0, 0.625, 1])
    assert forecast.log_density(2) == pytest.approx(math.log(0.375))
    assert forecast.log_density(5) == -math.inf


def test_a_known_value_has_no_spread():
    forecast = Forecast.certain(2.0)
    assert (forecast.quantile(0.01), forecast.cdf(1.9), forecast.cdf(2.0)) == (2, 0, 1)


def test_a_percentage_is_not_a_quantile():
    with pytest.raises(DaboError, match="between 0 and 1"):
        Forecast.certain(2.0).quantile(95)
