import math

import pytest
from gymnasium.utils.env_checker import check_env

from dabo.benchmarks.environment import ReplayEnv


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checker(make_table):
    check_env(ReplayEnv(make_table(), budget=20), skip_render_check=True)


def test_rewards_are_the_fall_in_regret(table_of):
    env = ReplayEnv(table_of([6, 8, 7], [4, math.nan], [1], mode="max"), budget=6)
    steps = [env.step(row) for row in (1, 1, 1, 0, 0, 0)]
    assert [reward for _, reward, *_ in steps] == [0, 0, 0, 0.5, 0.5, 0]
    assert [terminated for _, _, terminated, *_ in steps] == [False] * 5 + [True]
    seen = {name: array.tolist() for name, array in steps[-1][0].items()}
    assert seen == {
        "config": [[0], [0.5], [1]],
        "steps": [3, 2, 0],
        "last": [-7, -4, 0],
        "best": [-8, -4, 0],
        "diverged": [0, 1, 0],
        "available": [0, 0, 1],
    }
    assert not env.reset()[0]["steps"].any()


def test_a_row_outside_the_table_is_refused(table_of):
    with pytest.raises(ValueError, match="from 0 to 1"):
        ReplayEnv(table_of([1], [2])).step(-1)
