"""The page in a real browser."""

import ast
import json

import numpy as np
import pytest

from dabo.logs import Run, Runs

pytestmark = pytest.mark.slow


def coloured_pixels(page, canvas):
    return page.locator(canvas).evaluate(
        """canvas => {
            const pen = canvas.getContext("2d");
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            return data.filter((red, i) => i % 4 == 0 && Math.abs(red - data[i + 2]) > 80).length;
        }"""
    )


def test_the_page_draws_and_keeps_users_text_as_text(small_run, markup, show):
    page = show(small_run(metric=markup))
    for chart in (
        *["compared-curves", "parallel", "curves", "workers", "difficulty", "checks"],
        "best-by-time",
    ):
        assert coloured_pixels(page, f"#{chart}") > 0
    assert page.inner_text("#detail-name") == "winner"
    page.locator("#trials label").nth(1).click()
    assert page.inner_text("#detail-name") == markup
    assert page.inner_text("#detail-story").startswith("Killed at step 3: it has only a 0.4%")
    assert markup in page.inner_text("#detail-config")
    assert page.locator("img").count() == 0
    x, y = page.evaluate("[charts.curves.x(1.5), charts.curves.y(0.7)]")
    page.click("#curves", position={"x": x, "y": y})
    assert page.inner_text("#detail-name") == "winner"


@pytest.mark.parametrize("length", [1, 5, 7])
def test_the_page_opens_when_the_run_has_barely_begun(small_run, show, length):
    page = show(small_run(complete=False)[:length])
    page.check("#zoom")
    assert "still going" in page.inner_text("header")


def test_two_thousand_trials_can_be_searched(large_run, show, tmp_path):
    page = show(large_run)
    assert (tmp_path / "page.html").stat().st_size < 6e6
    assert page.inner_text("#importance tbody th") == "key0"
    page.check("#bands")
    page.fill("#search", "trial_1999")
    assert page.inner_text("#shown") == "1 of 2000"
    page.locator("#trials label:not([hidden])").click()
    assert page.inner_text("#detail-name") == "trial_1999"


@pytest.fixture
def many(small_run):
    """Forty more trials, with long names, and more decisions than the details have room for."""
    events, rng = (
        small_run(metric="validation/a_long_name_for_the_metric", max_t=30),
        np.random.default_rng(0),
    )
    odds = {"horizon": 30, "threshold": -3.0, "chance": 0.1, "forecast": [0.5, 1, 2]}
    for index in range(4, 44):
        config = {f"optimiser/a_long_name_{key}": rng.random() for key in range(6)}
        events.trial(
            index, f"train_a_model_with_a_long_name_{index:05}", config | {"lr": index / 10}
        )
        events.stint(index, 0, 0, [index / 10 + 1 / step for step in range(1, 31)])
        for step in range(1, 30):
            events.decide(index, step, "continue", step, "it scores highest", stop=step + 1, **odds)
    return events


def test_the_first_screen_holds_the_four_questions(show, many):
    page = show(many)
    page.set_viewport_size({"width": 1280, "height": 720})
    tops = page.locator("h2").evaluate_all("all => all.map(h => h.getBoundingClientRect().bottom)")
    assert max(tops[:4]) < 620
    asked = ["What do I ship?", "What next?", "Was my space right?", "How do the best differ?"]
    assert page.locator("h2").all_inner_texts()[:4] == asked


def test_the_configuration_is_copied_whole(show, small_run, markup):
    events = small_run()
    config = events[1]["config"] = {"lr": 0.1 + 0.2, "net": {"bias": True, markup: None}}
    page = show(events)
    for label, parse in {"Copy JSON": json.loads, "Copy Python": ast.literal_eval}.items():
        page.get_by_text(label).press("Enter")
        assert parse(page.evaluate("navigator.clipboard.readText()")) == config


def test_the_keyboard_reaches_everything_and_gets_out(show, many):
    page, stops = show(many), []
    while len(stops) < 40 and stops[-1:] != ["decision"]:
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.name || document.activeElement.id"))
        if stops[-1] == "trial":
            for _ in range(12):
                page.keyboard.press("ArrowDown")
        if stops[-1] == "compare":
            page.keyboard.press("Space")
    assert stops[-5:] == ["search", "state", "trial", "compare", "decision"]
    name = page.inner_text("#detail-name")
    assert page.locator("#compared thead th").all_inner_texts()[4] == name
    step = page.evaluate("view.decision.step")
    page.keyboard.press("ArrowUp")
    assert page.evaluate("view.decision.step") == step - 1
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement === document.body")


def test_search_back_and_scrolling_when_moving_between_trials(show, many):
    page = show(many)
    rows = page.locator("#trials label:not([hidden])")
    page.fill("#search", "LONG_name lr > 1 lr<=1.3")
    assert page.inner_text("#shown") == "3 of 44"
    assert page.inner_text("#detail-name").endswith("00011")
    page.locator("#detail").evaluate("detail => detail.scrollTop = 300")
    rows.nth(1).scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    rows.nth(1).click()
    assert page.inner_text("#detail-name").endswith("00012")
    assert page.evaluate("[byId('detail').scrollTop, scrollY]") == [0, top]

    page.evaluate("select(trials.at(-1))")  # as from a chart, while the search hides it
    assert (page.inner_text("#shown"), page.inner_text("#detail-name")) == ("44 of 44", "unlucky")
    row, frame = rows.last.bounding_box(), page.locator("#trials").bounding_box()
    assert frame["y"] <= row["y"] < frame["y"] + frame["height"]
    for move in (page.go_back, page.reload):
        move()
        assert page.inner_text("#detail-name").endswith("00012")
        assert page.input_value("#search") == "LONG_name lr > 1 lr<=1.3"
        assert page.inner_text("#shown") == "3 of 44"


def test_a_decisions_threshold_is_on_the_axis(show, many):
    page = show(many)
    page.locator("#trials label").nth(1).click()
    for zoom in (False, True):
        page.set_checked("#zoom", zoom)
        assert 24 < page.evaluate("charts.curves.y(-3)") < 380 - 38


@pytest.mark.parametrize(("width", "scheme"), [(375, "light"), (1280, "dark")])
def test_nothing_is_cut_off_and_axe_finds_no_fault(show, many, width, scheme):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright")
    page = show(many)
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for box in page.locator("#chosen input").all()[3:6]:
        box.check()
    assert page.locator("#compared thead th").count() == 1 + 5
    page.locator("#trials label").nth(1).click()
    overflowing = """all => all
        .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1
            || each.getBoundingClientRect().right > innerWidth)
        .map(each => each.outerHTML.slice(0, 80))"""
    assert page.locator("body, body :not(input)").evaluate_all(overflowing) == []
    found = axe.Axe().run(page)
    assert found.violations_count == 0, found.generate_report()


def test_logs_have_a_page_without_decisions(show):
    steps = np.arange(1.0, 4)
    runs = [Run(f"実験 {i}", {"act": f"f{i}"}, steps, i + 1 / steps) for i in range(3)]
    page = show(Runs("log.csv", "loss", "min", "epoch", runs, ["Two rows were left out."]))
    assert "Two rows were left out." in page.inner_text("header")
    assert page.locator("#workers, #forecasts, #detail-decisions:visible").count() == 0
    assert page.locator("#compared tbody tr").last.inner_text().split() == ["act", "f0", "f1", "f2"]
    assert coloured_pixels(page, "#parallel") > 0


def test_constraints_show_beside_the_trials(limited_study, show):
    page = show(limited_study(25))
    assert "better by 0.25" in page.inner_text("#baseline")
    assert page.locator("#compared tr", has_text="ms").inner_text().split() == [
        *("ms", "20", "10", "30")
    ]
    page.fill("#search", "infeasible")
    assert page.inner_text("#shown") == "2 of 4"
    assert "trial 0, with ms 10" in show(limited_study(5)).inner_text("#nearest")
