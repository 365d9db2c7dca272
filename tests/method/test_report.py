import json
import math
import shutil

import numpy as np
import pytest
from ray import tune

from dabo import Study
from dabo.cli import main
from dabo.errors import DaboError
from dabo.record import Record
from dabo.report import analysis, content, decision_table, plot, write_report
from dabo.report.importance import importance

MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}} $\\bad{$"


class Events(list):
    """Writes a record as the scheduler does."""

    def add(self, event, time, **fields):
        self.append({"event": event, "time": 1000 + time, **fields})

    def trial(self, index, name, config):
        names = {"id": str(index), "name": name, "folder": name}
        self.add("trial", 0, trial=index, config=config, required=False, earlier=False, **names)

    def stint(self, index, time, step, values):
        self.add("start", time, trial=index)
        for i, value in enumerate(values, start=1):
            self.add("report", time + i, trial=index, step=step + i, value=value, seconds=1)

    def decide(self, index, time, action, step, reason, **figures):
        fields = {"action": action, "reason": reason, "step": step, "spent": time}
        self.add("decision", time, trial=index, **fields, **figures)

    def end(self, index, time, fate, reason):
        self.add("end", time, trial=index, fate=fate, reason=reason, final=True)

    def save(self, folder):
        (folder / "dabo").mkdir(parents=True)
        (folder / "dabo/001-000000.jsonl").write_text("".join(json.dumps(e) + "\n" for e in self))
        return folder


def small_run(**settings):
    """Two workers. Trial 0 is paused and wins, 1 is killed, 2 diverges and 3 never starts."""
    events = Events()
    usual = {"metric": "loss", "mode": "min", "time_attr": "training_iteration", "max_t": 4}
    events.add("settings", 0, **usual | {"samples": 4, "complete": True} | settings)
    for index, name in enumerate(["winner", MARKUP, "wild", "unlucky"]):
        events.trial(index, name, {"lr": index / 10, MARKUP: MARKUP})
    odds = {"horizon": 4, "threshold": 0.5, "task_difficulty": 3, "config_difficulty": 4}
    events.stint(0, 0, 0, [0.9, 0.5])
    events.decide(
        0, 2, "pause", 2, "another comes first", chance=0.6, forecast=[0.1, 0.3, 0.45], **odds
    )
    events.stint(1, 0, 0, [2.0, 1.9, 1.8])
    reason = "it has only a 0.4% chance to beat 0.5 by step 4"
    events.decide(1, 3, "kill", 3, reason, chance=0.004, forecast=[1.5, 1.7, 1.9], **odds)
    events.end(1, 3, "killed", reason)
    events.decide(2, 2, "start", 0, "best", stop=2, chance=0.2, forecast=[0.3, 1, 2], **odds)
    events.stint(2, 2, 0, [3.0, math.nan])
    events.end(2, 4, "diverged", "it diverged")
    events.stint(0, 5, 2, [0.25, 0.4])
    events.end(0, 7, "finished", "it reached max_t")
    return events


def large_run(trials=2000, steps=50):
    rng, events = np.random.default_rng(0), Events()
    settings = {"metric": "accuracy", "mode": "max", "time_attr": "training_iteration"}
    events.add("settings", 0, max_t=steps, complete=False, **settings)
    for index in range(trials):
        config = {f"key{i}": value for i, value in enumerate(rng.random(8).tolist())}
        values = config["key0"] * (1 - np.exp(-np.arange(1, steps + 1) * config["key1"] / 2))
        time, end = index // 64 * steps, float(values[-1])
        events.trial(index, f"trial_{index}", config)
        events.stint(index, time, 0, values.tolist())
        for step in (1, 2, 4, 8, 16, 32):
            odds = {"horizon": steps, "threshold": 0.99, "forecast": [end - 0.1, end, end + 0.1]}
            events.decide(index, time + step, "continue", step, "best", stop=2 * step, **odds)
        events.end(index, time + steps, "finished", "it reached max_t")
    return events


def stories(events):
    return [entry.story for entry in content.entries_of(Record.from_events(events))]


def test_each_trial_has_a_sentence_with_its_figures():
    assert stories(small_run()) == [
        "Finished at step 4, after one pause: it reached max_t.",
        "Stopped at step 3, with a 0.4% chance to beat 0.5 by step 4. "
        "Its forecast for step 4 was 1.7 (90% between 1.5 and 1.9).",
        "Diverged at step 2, where it reported nan.",
        "Never started: others had better prospects for as long as the run lasted.",
    ]


def test_sentences_and_the_table_use_the_runs_own_units():
    events = small_run(time_attr="tokens", unit=500, offset=1)
    assert "at tokens 1,000, with a 0.4% chance to beat 0.5 by tokens 1,500." in stories(events)[1]
    kill = decision_table(Record.from_events(events)).iloc[1]
    assert (kill.action, kill.step, kill.horizon, kill.forecast_median) == ("kill", 1000, 1500, 1.7)


def test_progress_workers_and_checks():
    record = Record.from_events(small_run())
    assert analysis.gains(record) == [(1, 1, 0.9), (3, 2, 0.5), (8, 6, 0.25), (9, 7, 0.25)]
    assert analysis.stints(record) == [(0, 0, 0, 2), (1, 1, 0, 3), (2, 0, 2, 4), (0, 0, 5, 7)]
    assert [(check.trial, check.held) for check in analysis.checks(record)] == [
        (0, True),
        (2, False),
    ]


def test_the_hyperparameter_that_matters_comes_first():
    draws = np.random.default_rng(0).random((90, 3))
    configs = [{"noise": a, "lr": b, "act": "relu" if c > 0.5 else "tanh"} for a, b, c in draws]
    found = importance(configs, np.abs(draws[:, 1] - 0.3) + 0.15 * (draws[:, 2] < 0.5))
    assert [effect.key for effect in found.effects] == ["lr", "act", "noise"]
    assert found.effects[1].among_best == "relu (9 of 9)"
    assert found.explained > 0.5
    assert importance(configs, np.random.default_rng(1).random(90)).explained < 0.1


def test_the_command_prints_the_figures(tmp_path, capsys):
    small_run().save(tmp_path / "results/experiment")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["report", str(tmp_path / "results"), "--out", str(tmp_path / "out"), "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["winner"]["value"], figures["winner"]["step"]) == (0.25, 3)
    assert (figures["spent"], figures["full_cost"], figures["saved"]) == (9, 16, 7 / 16)
    assert figures["trials"] == {"finished": 1, "killed": 1, "diverged": 1, "never started": 1}
    assert "<img" not in (tmp_path / "out/dabo-report.html").read_text(encoding="utf-8")


def test_a_run_can_be_reported_at_any_moment(tmp_path):
    events = small_run(complete=False, metric=MARKUP)
    for length in range(1, len(events) + 1):
        record = Record.from_events(events[:length])
        assert write_report(record, tmp_path / "page.html")["spent"] == record.spent
        assert len(decision_table(record)) == len(record.decisions)
    plot(record).savefig(tmp_path / "plot.png")
    assert len(plot(Record.from_events(events[:1])).axes) == 2


def test_a_saved_study_is_reported_without_its_space(tmp_path, toy):
    space = {"x": tune.uniform(0, 1), "rate": tune.sample_from(lambda config: config["x"])}
    study = Study(space, mode="min", max_t=8, budget=30, seed=0)
    toy.run(study)
    study.save(tmp_path / "study.json")
    figures = write_report(tmp_path / "study.json", tmp_path / "page.html")
    assert (figures["winner"]["value"], figures["spent"]) == (study.best.value, 30)
    assert decision_table(study).reason.tolist() == [past.reason for past in study.decisions]
    assert plot(study).axes[1].lines[0].get_xydata()[-1].tolist() == [30, study.best.value]


def test_what_is_not_a_run_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("step,loss\n")
    for name, message in {"no": "no file", "log.csv": "not a saved study", "": "no DABO"}.items():
        with pytest.raises(DaboError, match=message):
            write_report(tmp_path / name, tmp_path / "page.html")
    small_run().save(tmp_path / "a")
    small_run().save(tmp_path / "b")
    with pytest.raises(DaboError, match=r"several experiments.*'a', 'b'"):
        decision_table(tmp_path)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    flags = "gpu quic background-networking component-update sync"
    arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in flags.split())]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=arguments)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page, and fails if it asks for anything else, raises or opens a dialog."""
    page, faults, path = browser.new_page(offline=True), [], tmp_path / "page.html"
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda fault: faults.append(str(fault)))

    def show(events):
        write_report(Record.from_events(events), path)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert faults == []


def coloured_pixels(page, canvas):
    return page.locator(canvas).evaluate(
        """canvas => {
            const pen = canvas.getContext("2d");
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            return data.filter((red, i) => i % 4 == 0 && Math.abs(red - data[i + 2]) > 80).length;
        }"""
    )


@pytest.mark.slow
def test_the_page_draws_and_keeps_users_text_as_text(show):
    page = show(small_run(metric=MARKUP))
    for chart in ("best-by-steps", "best-by-time", "curves", "workers", "difficulty", "checks"):
        assert coloured_pixels(page, f"#{chart}") > 0
    assert page.inner_text("#detail-name") == "winner"
    page.locator("#trials tbody tr").nth(1).click()
    assert page.inner_text("#detail-name") == MARKUP
    assert page.inner_text("#detail-story").startswith("Stopped at step 3, with a 0.4% chance")
    assert MARKUP in page.inner_text("#detail-config")
    assert page.locator("img").count() == 0
    x, y = page.evaluate("[charts.curves.x(1.5), charts.curves.y(0.7)]")
    page.click("#curves", position={"x": x, "y": y})
    assert page.inner_text("#detail-name") == "winner"


@pytest.mark.slow
@pytest.mark.parametrize("length", [1, 5, 7])
def test_the_page_opens_when_the_run_has_barely_begun(show, length):
    page = show(small_run(complete=False)[:length])
    page.check("#zoom")
    assert "still going" in page.inner_text("header")


@pytest.mark.slow
def test_two_thousand_trials_can_be_searched(show, tmp_path):
    page = show(large_run())
    assert (tmp_path / "page.html").stat().st_size < 6e6
    assert page.inner_text("#importance tbody td") == "key0"
    page.check("#bands")
    page.fill("#search", "trial_1999")
    assert page.inner_text("#shown") == "1 of 2000"
    page.locator("#trials tbody tr:not([hidden])").click()
    assert page.inner_text("#detail-name") == "trial_1999"
