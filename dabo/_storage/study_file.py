"""A study as one versioned JSON file: its events and its space. It holds data only, never code."""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dabo._acquisition.assessment import Shortlist
from dabo._history.events import Event
from dabo._history.state import State
from dabo._scheduling.search import Search
from dabo._space import literals
from dabo._space.space import Space
from dabo._storage.atomic import replacing
from dabo.errors import DaboError
from dabo.policy import POLICIES, Policy

FORMAT = "dabo-study"
VERSION = 2


def write(path: Path, search: Search, model: object) -> None:
    names = [name for name, policy in POLICIES.items() if policy == search.policy]
    space = search.candidates.space
    content = {
        "events": search.state.events,
        "policy": names[0] if names else asdict(search.policy),
        "model": str(Path(model).resolve()) if isinstance(model, str | Path) else None,
        # Not needed to go on, but to go on exactly as a study that was never saved.
        "encoded": search.candidates.progress,
        "shortlist": vars(search.acquisition.shortlist),
    }
    data = {"format": FORMAT, "version": VERSION, "space": space and space.to_json()}
    with replacing(path) as partial:
        partial.write_text(json.dumps(data | {"study": literals.to_json(content)}), "utf-8")


def read(
    path: Path,
    spec: Mapping[str, Any] | None,
    candidates: Iterable[Mapping[str, Any]] | None,
    model: str | Path | None,
) -> tuple[Search, str | Path | None]:
    """The search, and the path of its weights. `spec` and `candidates` supply live objects."""
    given = None if spec is None else Space(spec)
    live = literals.objects_in(list(candidates or [])) | (given.objects() if given else {})
    with _reading(path, live) as (stored_space, content):
        space = stored_space and (given or Space.from_json(stored_space))
        policy, model = content["policy"], model or content["model"]
        policy = policy if isinstance(policy, str) else Policy(**policy)
        search = Search(State.from_events(content["events"]), space, policy, model)
        search.candidates.fit(*content["encoded"])
        search.acquisition.shortlist = Shortlist(**content["shortlist"])
        return search, model


def read_state(path: Path) -> State:
    """What happened, for which neither the space nor the weights are needed."""
    with _reading(path, {}) as (_, content):
        return State.from_events(content["events"])


@contextmanager
def _reading(path: Path, live: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise ValueError(f"its format is {data['format']!r}")
        if data["version"] > VERSION:
            raise DaboError(f"{path} has study format {data['version']}: upgrade dabo-tune")
        content = literals.from_json(data["study"], live)
        yield data["space"], _from_version_1(content) if data["version"] == 1 else content
    except DaboError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DaboError(f"{path} is damaged, or not a saved study ({error})") from error


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 holds each trial's totals. These events fold into the same."""
    decisions, trials, memory = content["decisions"], content["trials"], content["memory"]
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
    events += [{"event": "decision", "time": each["spent"], **each} for each in decisions]
    shortlist = Shortlist(memory["shortlist"], memory["proposals"], dict(memory["hopes"]))
    return content | {"events": events, "shortlist": vars(shortlist)}


def _trial_events(trial: dict[str, Any], decisions: list[dict[str, Any]]) -> Iterator[Event]:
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
        yield {"event": "job", "stop": last + 1, "keep_until": 0}
        yield {"event": "return", "failed": True}
    yield {"event": "job", "stop": trial["stop"], "keep_until": trial["keep_until"]}
    if trial["status"] in ("finished", "killed", "diverged"):
        end = {"time": decisions[-1]["spent"], "reason": decisions[-1]["reason"], "final": True}
        yield {"event": "end", "fate": trial["status"], **end}
