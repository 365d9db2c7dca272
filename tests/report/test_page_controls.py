"""The page's search, copy buttons and front, in a real browser."""

import re

import numpy as np
import pytest
from ray import tune

from dabo import Study
from dabo._history import events

pytestmark = pytest.mark.slow


@pytest.fixture
def traded():
    """Twelve trials. Wider is more accurate and slower; the last four are cut short."""
    pool = [{"net": {"width": w, "layers": n}} for w in (16, 161, 32, 64) for n in (1, 2, 3)]
    limits = {"constraints": ["latency_ms <= 300"], "objectives": {"latency_ms": "min"}}
    study = Study(None, "max", 2, candidates=pool, baseline=pool[0], **limits)
    for trial, config in enumerate(pool):
        width, layers = config["net"].values()
        for step in (1, 2) if trial < 8 else (1,):
            others = {"latency_ms": width * layers, "params": 2 * width * layers**2}
            study.tell(trial, step, step * (1 - 1 / width), charge=True, metrics=others)
        study.kill(trial)
    return study


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("latency_ms>300", [4, 5]),
        ("value < 1", [8, 9, 10, 11]),
        ("trial 1", [1]),
        ("width=16", [0, 1, 2]),
        ("layers = 3 width != 16", [5, 8, 11]),
        ("feasible width=161", [3]),
        ("infeasible", [4, 5]),
        ("killed", [8, 9, 10, 11]),
        ("baseline", [0]),
    ],
)
def test_the_search_finds_the_right_set(show, traded, query, found):
    page = show(traded)
    page.fill("#search", query)
    assert sorted(page.evaluate("view.shown.map((trial) => trial.index)")) == found


def test_an_unknown_key_is_named_and_the_infeasible_are_counted_and_marked(show, traded):
    page = show(traded)
    page.fill("#search", "depth>1")
    assert page.inner_text("#shown").startswith("No key is called depth")
    page.fill("#search", "")
    page.select_option("#state", "infeasible")
    assert page.inner_text("#shown") == "2 of 12" and "2 of them infeasible" in page.inner_text(
        "header"
    )
    page.check("#compare")
    page.get_by_label("trial 0 (baseline)").check()
    assert {"(infeasible)", "(baseline)"} <= set(page.inner_text("#compared thead").split())


def test_a_point_of_the_front_is_chosen_by_key_or_by_click(show, traded):
    page = show(traded)
    assert page.locator("#front-points label").count() == len(traded.front) == 3
    page.locator("#front-points input").first.focus()
    page.keyboard.press("ArrowDown")
    assert '"width": 32' in page.inner_text("#front-config").replace("'", '"')
    x, y = page.evaluate("[charts.front.x(16), charts.front.y(2 - 2 / 16)]")
    page.click("#front-chart", position={"x": x, "y": y})
    assert "16," in page.inner_text("#front-config")
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe().run(page)
    assert axe.violations_count == 0, axe.generate_report()


def test_copying_says_how_it_went_and_arrow_keys_leave_one_entry_of_history(show, traded):
    page = show(traded)
    page.get_by_text("Copy JSON").click()
    page.get_by_text("Copied.").wait_for()
    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject() }")
    page.get_by_text("Copy Python").click()
    page.get_by_text("Could not copy").wait_for()
    before = page.evaluate("history.length")
    page.locator("#trials input").first.focus()
    for _ in range(5):
        page.keyboard.press("ArrowDown")
    assert page.evaluate("history.length") == before + 1


def test_a_long_configuration_shows_whole_on_its_declared_scales(show):
    space = {f"key{n}": tune.loguniform(1e-9, 3e-9) for n in range(20)}
    study = Study(space, max_t=1, budget=4, seed=0)
    while job := study.ask():
        study.tell(job.trial, 1, job.config["key0"])
    page = show(study)
    hidden = "all => all.map((each) => each.scrollHeight - each.clientHeight)"
    assert max(page.locator("#python, .whole").evaluate_all(hidden)) <= 1
    lines = """all => all.map((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    assert set(page.locator("#compared td").evaluate_all(lines)) == {1}
    assert page.evaluate("data.axes[0]") == {"key": "key0", "log": True, "range": [1e-9, 3e-9]}


def test_a_failed_trial_is_counted_and_found(show, small_run):
    log = small_run()
    log.end(3, 8, "failed", "it raised an error")
    page = show(log)
    page.fill("#search", "failed")
    assert page.inner_text("#detail-story").startswith("Failed before its first report")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("width=16, layers>1", [1, 2]),
        ("width=16,layers>1", [1, 2]),
        ("width=16,32 layers=1", [0, 6]),
        ("width != 16, 161, 32", [9, 10, 11]),
        ("value<0,98", [8]),
        ("params>1,000", [4, 5, 11]),
        ("killed, finished, layers=3", [2, 5, 8, 11]),
        ("trials 3, 10", [3, 10]),
    ],
)
def test_commas_and_other_metrics_can_be_searched(show, traded, query, found):
    page = show(traded)
    page.fill("#search", query)
    assert sorted(page.evaluate("view.shown.map((trial) => trial.index)")) == found


def test_the_placeholder_finds_something_and_an_empty_search_says_why(show, traded):
    page = show(traded)
    page.fill("#search", page.get_attribute("#search", "placeholder").rpartition(" or ")[2])
    assert 0 < page.evaluate("view.shown.length") < 12
    page.fill("#search", "killed, width=17")
    assert page.inner_text("#shown") == "0 of 12: none matches width=17"


def test_the_header_counts_what_the_filter_finds(show, small_run):
    page = show(small_run(samples=25))
    page.select_option("#state", "never started")
    assert page.inner_text("#shown") == "1 of 4"
    assert " 1 never started 21 more samples were not drawn" in " ".join(
        page.inner_text("header").split()
    )


def test_a_refused_clipboard_leaves_a_selection_that_shows(show):
    space = {f"key{n}": tune.uniform(0, 1) for n in range(12)}
    study = Study(space, max_t=1, budget=6, seed=0)
    while job := study.ask():
        study.tell(job.trial, 1, job.config["key0"])
    page = show(study)
    assert not page.is_visible("#next-space")
    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject() }")
    page.get_by_text("Copy space").click()
    page.get_by_text("It is selected").wait_for()
    assert page.is_visible("#next-space")
    assert page.evaluate("getSelection().toString()") == page.text_content("#next-space")


def test_a_point_of_a_long_front_outlasts_a_reload_and_has_no_path_to_copy(show):
    study = Study(candidates=[{"x": x} for x in range(30)], max_t=1, objectives={"ms": "min"})
    for x in range(30):
        study.tell(x, 1, 1 + x, metrics={"ms": 40 - x})
    page = show(study)
    x, y = page.evaluate("[charts.front.x(15), charts.front.y(26)]")
    page.click("#front-chart", position={"x": x, "y": y})
    for _ in range(2):
        assert "25" in page.inner_text("#front-config")
        row = page.locator("#front-points .selected").bounding_box()
        frame = page.locator("#front-points").bounding_box()
        assert frame["y"] <= row["y"] <= frame["y"] + frame["height"] - row["height"] + 1
        assert not page.get_by_text("Copy its path").is_visible()
        page.reload()


def test_with_repeats_configurations_are_ranked(show):
    results = {"steady": [0.5, 0.5, 0.53], "lucky": [0.1, 0.7, 0.76], "poor": [0.9]}
    study = Study(candidates=[], max_t=1, repeat={"fold": [0, 1, 2]})
    state = study.record
    for name, values in results.items():
        first = len(state.trials)
        for fold, value in enumerate(values):
            index = len(state.trials)
            state.apply(events.Added(index, {"model": name}, name=f"{name}{fold}"))
            config = {"model": name, "fold": fold}
            state.apply(events.Repeated(index, config, first=first, place=fold))
            study.tell(index, 1, value, charge=True)
    page = show(study)
    rows = [row.split() for row in page.locator("#repeats tbody tr").all_inner_texts()]
    assert rows[0][1:] == ["0.51", "the", "winner", "0:", "0.5", "1:", "0.5", "2:", "0.53"]
    assert rows[1][1:3] == ["0.52", "0.01"] and "not all run" in " ".join(rows[2])
    assert "behind by 0.01 " in page.inner_text("#runner-up")
    assert "better on 1 of 3 values of fold. That is too close" in page.inner_text("#runner-up")
    means = page.locator("#trials b").all_inner_texts()
    assert means == ["mean 0.51"] * 3 + ["mean 0.52"] * 3
    assert page.locator("#compared tbody tr").first.inner_text().split()[2:4] == ["0.51", "0.52"]
    assert page.evaluate("gains.at(-1)[2]") == 0.51
    page.locator("#repeats button").nth(1).click()
    assert page.inner_text("#detail-name").startswith("lucky")
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe().run(page)
    assert axe.violations_count == 0, axe.generate_report()


def test_a_lower_point_that_does_not_count_is_explained(show):
    study, rng = Study(candidates=[{"x": 0}], max_t=20), np.random.default_rng(0)
    for step in range(1, 21):
        study.tell(0, step, 0.1 if step == 10 else 0.5 + rng.normal(0, 0.01))
    page = show(study)
    for part in ("#ship", "#detail-story"):
        said = "Its lowest value, 0.1 at step 10, does not count: it is put down to luck."
        assert said in page.inner_text(part)


def test_a_chance_has_its_cap_and_a_cost_its_steps(show, scripted):
    knows = scripted(lambda config, share: 1 + config["x"] / 20 - share / 2)
    pool = [{"x": x} for x in np.linspace(0, 1, 40).tolist()]
    study = Study(candidates=pool, max_t=12, seed=0, objectives={"ms": "min"}, model=knows)
    while job := study.ask():
        for step in range(job.start + 1, job.stop + 1):
            x = job.config["x"]
            study.tell(job.trial, step, 1 + x / 20 - step / 24, metrics={"ms": 20 - 10 * x})
    stories = show(study).locator("#trials span").all_inner_texts()
    chances = [story for story in stories if "chance to beat" in story]
    assert chances and all(re.search(r"beat \S+ (with ms up to|at any ms)", s) for s in chances)
    costly = [story for story in stories if "cost too much" in story]
    assert costly and all(re.search(r"too much, about [\d,.]+ steps", s) for s in costly)
