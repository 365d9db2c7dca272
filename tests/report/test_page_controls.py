"""The page's search, copy buttons and front, in a real browser."""

import pytest
from ray import tune

from dabo import Study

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
            others = {"latency_ms": width * layers}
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
    events = small_run()
    events.end(3, 8, "failed", "it raised an error")
    page = show(events)
    page.fill("#search", "failed")
    assert page.inner_text("#detail-story").startswith("Failed before its first report")
