"""The saved study of version 1, which had no log of events."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any


def events_of_version_1(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Version 1 holds each trial's totals. These events fold into the same."""
    decisions, trials = content["decisions"], content["trials"]
    own = defaultdict(list)
    for decision in decisions:
        own[decision["trial"]].append(decision)
    events = [{"event": "settings", "time": 0, **content["settings"]}]
    for index, trial in enumerate(trials):
        added = {"config": trial["config"], "required": trial["required"]}
        events.append({"event": "trial", "time": 0, "trial": index, **added})
    # Of equal values the first one told is the best, so its trial goes first.
    for index in sorted(range(len(trials)), key=lambda i: i != (content["best"] or [0])[0]):
        told = _trial_events(trials[index], own[index])
        events += [{"time": 0, "trial": index, **event} for event in told]
    return events + [{"event": "decision", "time": each["spent"], **each} for each in decisions]


def _trial_events(
    trial: dict[str, Any], decisions: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    jobs = [decision for decision in decisions if decision["stop"]]
    begins, previous = [job["step"] for job in jobs], 0
    last = trial["steps"][-1] if trial["steps"] else 0
    for step, value in zip(trial["steps"], trial["values"], strict=True):
        job = bisect_left(begins, step) - 1
        # Which steps were charged and timed is not stored, only how many: the latest are taken.
        charged, timed = (
            max(0, step - max(previous, last - trial[total]))
            for total in ("charged", "timed_steps")
        )
        yield {
            "event": "report",
            "time": jobs[job]["spent"] + step - begins[job] if job >= 0 else 0,
            "step": step,
            "value": value,
            "seconds": trial["seconds"] * timed / trial["timed_steps"] if timed else None,
            "charged": charged,
        }
        previous = step
    for _ in range(trial["failures"]):
        yield {"event": "job", "stop": last + 1}
        yield {"event": "return", "failed": True}
    yield {"event": "job", "stop": trial["stop"]}
    if trial["status"] in ("finished", "killed", "diverged"):
        end = {"time": decisions[-1]["spent"], "reason": decisions[-1]["reason"], "final": True}
        yield {"event": "end", "fate": trial["status"], **end}
