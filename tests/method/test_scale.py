import math

import pytest
import torch

from dabo._models.bins import Bins
from dabo._models.scale import LIMIT, Scale


def curves(*rows):
    return torch.tensor([rows], dtype=torch.float64)


def test_spread_is_the_gap_from_the_best_to_the_median_of_first_and_latest_values():
    scale = Scale.of(curves([9, 1, 2], [7, 6, 5], [8, 8, 8]))
    # First and latest values are 2, 5, 7, 8, 8, 9: the upper median is 8.
    assert (scale.best.item(), scale.spread.item()) == (1, 7)
    assert scale.squash(torch.tensor([4.5])).item() == pytest.approx(math.asinh(3.5 / 0.14))


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, -3e12), (1, 1e9)])
def test_unit_and_offset_do_not_matter(factor, offset):
    values = curves([9, 1, 2], [7, 6, 5], [8, 8, 8])
    moved = values * factor + offset
    assert torch.allclose(Scale.of(moved).squash(moved), Scale.of(values).squash(values), atol=1e-5)


def test_a_wild_run_does_not_flatten_the_others():
    values = curves([3, 1], [4, 2], [5, 3], [1e100, math.nan], [6, -math.inf])
    scale = Scale.of(values)
    assert (scale.best.item(), scale.spread.item()) == (1, 3)
    assert scale.squash(values)[0, 3:].flatten()[[0, 1, 3]].tolist() == pytest.approx([LIMIT] * 3)


@pytest.mark.parametrize(
    ("rows", "spread"),
    [([[2, 2], [2, 2], [2, 5]], 3), ([[8, 8]], 2), ([[0, 0]], 1), ([[math.nan, math.nan]], 1)],
)
def test_ties_still_give_a_positive_spread(rows, spread):
    assert Scale.of(curves(*rows)).spread.item() == spread


def test_restore_undoes_squash():
    values = curves([9, 1, 2], [7, 6, 5])
    scale = Scale.of(values)
    assert torch.allclose(scale.restore(scale.squash(values)), values)


def test_bins_split_at_zero_and_hold_outliers_at_their_ends():
    bins = Bins(4, 2.0)
    assert bins.index(torch.tensor([-9, -0.01, 0, 1.5, 9])).tolist() == [0, 1, 2, 3, 3]
    mass = bins.cdf(torch.tensor([0.1, 0.2, 0.3, 0.4]), torch.tensor(0.5))
    assert mass.item() == pytest.approx(0.1 + 0.2 + 0.15)
