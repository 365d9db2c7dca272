from types import SimpleNamespace

import pytest

from dabo.schedulers.tune._run import stopwatch


def test_steps_reports_switches_queues_and_pauses_are_told_apart(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(stopwatch, "time", clock)
    watch = stopwatch.Stopwatch()
    for _ in range(2):
        clock.now += 1000  # paused
        watch.start(0, typical=True)
        clock.now += 300  # waiting for a node
        watch.queueing(0)
        for wait in (5.0, 0.1, 0.3):
            clock.now += wait + 2
            assert watch.lap(0, 2.0) == 2
    assert watch.report_seconds == pytest.approx(0.2)
    assert watch.switch_seconds == pytest.approx(5)
