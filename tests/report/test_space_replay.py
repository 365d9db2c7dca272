"""The advice on the space, after whole searches with default arguments."""

import pandas as pd
import pytest

from dabo.benchmarks.sections.ranges import edges_of_bowl

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("far", [True, False])
def test_an_edge_is_named_only_where_the_optimum_lies_beyond_it(far):
    found = pd.DataFrame([row for seed in range(10) for row in edges_of_bowl(seed, far, {})])
    assert set(found.Trials) == {"under 10", "10 or more"}
    assert found.false.mean() <= 0.1 and (not far or found.named.mean() >= 0.9)
