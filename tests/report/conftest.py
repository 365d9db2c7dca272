import json
import math
import shutil

import numpy as np
import pytest

from dabo import Study
from dabo._storage.event_json import from_dict
from dabo.record import Record
from dabo.report import write_report

MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}} $\\bad{$"


class Events(list):
    """Writes a record as the scheduler does."""

    def add(self, event, time, **fields):
        self.append({"event": event, "time": 1000 + time, **fields})

    def trial(self, index, name, config):
        names = {"id": str(index), "name": name, "folder": f"folder_{index}"}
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


def _small_run(**settings):
    """Two workers. Trial 0 is paused and wins, 1 is killed, 2 diverges and 3 never starts."""
    events = Events()
    usual = {"metric": "loss", "mode": "min", "time_attr": "training_iteration", "max_t": 4}
    events.add("settings", 0, **usual | {"samples": 4, "complete": True} | settings)
    for index, name in enumerate(["winner", MARKUP, "wild", "unlucky"]):
        events.trial(index, name, {"lr": index / 10, MARKUP: MARKUP})
    odds = {"horizon": 4, "threshold": 0.5, "task_difficulty": 3, "config_difficulty": 4}
    events.stint(0, 0, 0, [0.9, 0.5])
    reason = "another comes first; it has a 60% chance to beat 0.5 by step 4"
    events.decide(0, 2, "pause", 2, reason, chance=0.6, forecast=[0.1, 0.3, 0.45], **odds)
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


@pytest.fixture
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


@pytest.fixture
def small_run():
    return _small_run


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def limited_study():
    """Four whole trials, each better and slower than the last. The first is the baseline."""

    def study_of(limit):
        constraint = limit if isinstance(limit, str) else f"ms <= {limit}"
        pool = [{"x": x} for x in range(4)]
        study = Study(
            candidates=pool, max_t=2, budget=8, baseline=pool[0], constraints=[constraint]
        )
        for x in range(4):
            for step in (1, 2):
                study.tell(x, step, 2 / step - x / 4, charge=True, metrics={"ms": 10 + 10 * x})
        return study

    return study_of


def folded(stored):
    return Record.from_events(map(from_dict, stored))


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
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, faults, path = context.new_page(), [], tmp_path / "page.html"
    page.on(
        "request",
        lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url),
    )
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda fault: faults.append(str(fault)))

    def show(source):
        write_report(folded(source) if isinstance(source, list) else source, path)
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert faults == []
