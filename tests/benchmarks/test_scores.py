import json
import math

import numpy as np
import pytest

from dabo.benchmarks.figures import figures_json, refresh_page, to_markdown
from dabo.benchmarks.replay.scores import Estimate, estimate, first_at, ranks


def test_the_standard_error_holds_the_tasks_fixed():
    # Each task's mean has variance 2 / 2, and the mean of two tasks half of that.
    assert estimate(np.array([[0.0, 2], [100, 102]])) == pytest.approx((51, math.sqrt(0.5)))
    assert estimate(np.array([[0.0], [2]])) == pytest.approx((1, 1))
    assert math.isnan(estimate(np.array([[3.0]])).error)


def test_ranks_share_ties_and_use_the_seeds_that_all_have():
    ranked = ranks({"a": np.array([[[1, 0.5], [0, 0]]]), "b": np.array([[[1, 0.2]]])})
    assert {name: r.tolist() for name, r in ranked.items()} == {
        "a": [[[1.5, 2]]],
        "b": [[[1.5, 1]]],
    }


def test_a_level_that_is_never_reached_has_no_step():
    assert first_at(0.5, np.array([1, 0.5, 0.1])) == 2
    assert math.isnan(first_at(0.05, np.array([1, 0.5, 0.1])))


def test_names_stay_text_in_a_table():
    table = to_markdown([{"Name": "<b>|\x1b", "Regret": Estimate(0.5, 0.01), "Steps": math.nan}])
    assert table.splitlines()[2] == r"| \<b>\|  | 0.500 ± 0.010 | -     |"


def test_undefined_figures_are_null_in_json():
    loaded = json.loads(figures_json({"t": [{"x": Estimate(1.0, math.nan)}]}))
    assert loaded == {"version": 1, "t": [{"x": {"mean": 1, "error": None}}], "notes": []}


def test_a_page_keeps_its_prose_and_other_tables(tmp_path):
    page = tmp_path / "page.md"
    other = "\nText.\n<!-- table: b -->\n| kept |\n"
    page.write_text(f"# T\n<!-- table: a -->\n| old |\n| --- |\n{other}")
    refresh_page(page, {"a": [{"n": 1}]})
    assert page.read_text() == f"# T\n<!-- table: a -->\n| n |\n| - |\n| 1 |\n{other}"
