"""A sweep file: Weights & Biases' format, with DABO's settings under `dabo`."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dabo._history.repeats import has_key
from dabo._history.settings import checked_repeat, own_length
from dabo._space.baseline import checked_baseline, completed
from dabo._space.domains import MOST_GRID_CELLS, is_number
from dabo._space.space import Space
from dabo.errors import DaboError, whole_number
from dabo.schedulers.script import sweep_yaml
from dabo.schedulers.script.command import Command
from dabo.schedulers.script.parameters import SweepSpace
from dabo.schedulers.tune.settings import require_positive

_KEYS = ("program", "command", "metric", "parameters", "run_cap", "dabo")
_FOR_WANDB = {"project": "WANDB_PROJECT", "entity": "WANDB_ENTITY"}
_GOALS = {"minimize": "min", "maximize": "max"}
_FOR_SCHEDULER = (
    *("max_t", "budget", "time_attr", "grace_period", "baseline", "constraints"),
    *("thoroughness", "log_scale", "bounds", "warm_start", "seed"),
    *("score", "repeat", "objectives", "trial_timeout_s", "max_failures"),
)
_SETTINGS = (*_FOR_SCHEDULER, "resources", "resumable")
_MAY_CHANGE = ("budget", "trial_timeout_s", "max_failures")
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


@dataclass(frozen=True)
class Sweep:
    command: Command
    space: SweepSpace
    samples: int
    """Tune's `num_samples`."""
    arguments: dict[str, Any]
    """Those of `DABOScheduler`."""
    resources: dict[str, float]
    """Of one trial, by Ray's names. Empty if none are asked for."""
    resumable: bool
    notes: list[str]
    identity: dict[str, Any]
    """What a resume compares with the run's."""
    source: str
    """A digest of the program."""
    variables: dict[str, str]
    """For its environment."""
    attachments: dict[str, bytes] = field(default_factory=dict)
    """Files that lie in the experiment's folder while it runs."""


def read_sweep(path: Path) -> Sweep:
    try:
        data = sweep_yaml.load(path.read_bytes())
        return parse_sweep(data, path.parent)
    except OSError as error:
        raise DaboError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DaboError(f"{path}{line}: this is not valid YAML ({error.problem})") from None
    except yaml.YAMLError:
        raise DaboError(f"{path} is not text in UTF-8") from None
    except DaboError as error:
        raise DaboError(f"{path}: {error}") from None


def parse_sweep(data: Any, folder: Path, given: Command | None = None) -> Sweep:
    """A command that is `given` takes the place of the sweep's own."""
    if not isinstance(data, dict):
        raise DaboError("a sweep file must have the keys program, metric and parameters")
    try:
        json.dumps(data)
    except (TypeError, ValueError):
        raise DaboError("it may hold only text, numbers, lists and mappings") from None
    metric, mode = _objective(data.get("metric"))
    settings = _settings(data.get("dabo"))
    command = given or Command.parse(data.get("command"), data.get("program"), folder)
    command.variables()
    space, samples = search_of(data)
    _check_against(Space(space.config), settings)
    used = (*_KEYS, "method") if data.get("method") == "grid" else _KEYS
    grace, notes = _grace_period(data.get("early_terminate"), settings), []
    honoured = (*_KEYS, *_FOR_WANDB, "method", *["early_terminate"] * bool(grace))
    ignored = [str(key) for key in data if key not in honoured]
    ignored += [f"metric.{key}" for key in data["metric"] if key not in ("name", "goal", "target")]
    ignored += space.ignored
    if ignored:
        notes.append(f"ignoring {', '.join(ignored)}")
    if data.get("method") == "random":
        notes.append("the search is not random: DABO proposes the configurations, as for `bayes`")
    if grace:
        notes.append(
            f"no trial is stopped before step {grace['grace_period']:g}, the first bracket"
        )
    identity = {key: data[key] for key in used if key in data and key != "dabo"}
    identity |= {f"dabo.{key}": value for key, value in settings.items() if key not in _MAY_CHANGE}
    identity |= {"command": given.words[2:]} if given else {}
    program = command.program()
    return Sweep(
        command,
        space,
        samples,
        {"metric": metric, "mode": mode, "goal": data["metric"].get("target")}
        | {k: settings[k] for k in _FOR_SCHEDULER if k in settings}
        | grace,
        _resources(settings.get("resources", {})),
        settings.get("resumable", False),
        notes + space.notes,
        identity | {"metric": [metric, mode], "script": str(program or command.folder)},
        hashlib.sha256(program.read_bytes()).hexdigest() if program else "",
        {name: str(data[key]) for key, name in _FOR_WANDB.items() if data.get(key)},
    )


def _grace_period(hyperband: Any, settings: dict[str, Any]) -> dict[str, float]:
    """The first bracket of `early_terminate`, which counts reports, as the scheduler's argument."""
    counts_reports = settings.get("time_attr", "training_iteration") == "training_iteration"
    if hyperband is None or "grace_period" in settings or not counts_reports:
        return {}
    spec = {"eta": 3, "s": 1} | (hyperband if isinstance(hyperband, dict) else {})
    given = {key: spec[key] for key in ("min_iter", "max_iter", "eta", "s") if key in spec}
    if len(given) == 2 or not all(is_number(n) and n > 0 for n in given.values()):
        raise DaboError(
            "early_terminate needs positive numbers for min_iter, or for max_iter and s, as in "
            "`early_terminate: {type: hyperband, min_iter: 3}`"
        )
    first = given.get("min_iter")
    if first is None:
        first = given["max_iter"]
        for _ in range(min(int(given["s"]), 64)):
            first = first / given["eta"] if first >= given["eta"] else first
    max_t = settings.get("max_t", math.inf)
    longest = max_t if is_number(max_t) and max_t > 0 else math.inf
    return {"grace_period": min(max(1, int(first)), longest)}


def _objective(metric: Any) -> tuple[str, str]:
    if (
        not isinstance(metric, dict)
        or not isinstance(metric.get("name"), str)
        or not metric["name"]
    ):
        raise DaboError("metric must say what to optimise: `metric: {name: loss, goal: minimize}`")
    goal = metric.get("goal", "minimize")
    if str(goal).lower() not in _GOALS:
        raise DaboError(f"metric.goal must be minimize or maximize, not {goal!r}")
    return metric["name"], _GOALS[goal.lower()]


def _settings(settings: Any) -> dict[str, Any]:
    if not isinstance(settings, dict | None):
        raise DaboError("dabo must be a mapping, as in `dabo: {max_t: 30}`")
    settings = {key: value for key, value in (settings or {}).items() if value is not None}
    for key in settings:
        if key not in _SETTINGS:
            raise DaboError(f"dabo.{key} is no setting: there are {', '.join(_SETTINGS)}")
    for key in {"resumable", "log_scale"} & settings.keys():
        settings[key] = _SWITCHES.get(str(settings[key]).lower(), settings[key])
    if not isinstance(settings.get("resumable", False), bool):
        raise DaboError(f"dabo.resumable must be true or false, not {settings['resumable']!r}")
    if "seed" in settings:
        settings["seed"] = whole_number("dabo.seed", settings["seed"], 0)
    return settings


def _check_against(space: Space, settings: dict[str, Any]) -> None:
    """What the scheduler would refuse only once Ray is up."""
    baseline = checked_baseline(settings.get("baseline")) or {}
    sample = completed(baseline, space.around(baseline, np.random.default_rng(0)))
    if (repeat := checked_repeat(settings.get("repeat"))) and has_key(sample, repeat[0]):
        raise DaboError(
            f"dabo.repeat gives each trial its {repeat[0]!r}: take it out of parameters"
        )
    if isinstance(max_t := settings.get("max_t"), str) and not max_t.isdigit():
        require_positive(f"{max_t}, which is max_t,", own_length(max_t, sample) or 0)


def search_of(data: dict[str, Any]) -> tuple[SweepSpace, int]:
    """The space, and Tune's `num_samples`."""
    method, cap = data.get("method"), data.get("run_cap")
    if method not in (None, "grid", "random", "bayes"):
        raise DaboError(f"method must be grid, random or bayes, not {method!r}")
    cap = None if cap is None else whole_number("run_cap", cap)
    if method == "grid":
        size = SweepSpace(data.get("parameters"), grid=True, counting=True).cells
        if cap is None or size <= cap:
            if size > MOST_GRID_CELLS:
                raise DaboError(
                    f"the grid has {size:,} cells, over the limit of {MOST_GRID_CELLS:,}: "
                    "set run_cap, or use `method: bayes`"
                )
            return SweepSpace(data["parameters"], grid=True), 1
    space = SweepSpace(data.get("parameters"), grid=False)
    if method == "grid":
        space.notes.append(f"run_cap allows {cap} of the grid's {size:,} cells: DABO chooses which")
    size = Space(space.config).size or 0
    if cap is None:
        return space, 1 if size == 1 else -1
    return space, min(cap, size or cap)


def _resources(resources: Any) -> dict[str, float]:
    if not isinstance(resources, dict) or not all(
        is_number(amount) and amount >= 0 for amount in resources.values()
    ):
        raise DaboError("dabo.resources must give amounts, as in `resources: {cpu: 4, gpu: 1}`")
    names = {"cpu": "CPU", "cpus": "CPU", "gpu": "GPU", "gpus": "GPU"}
    bundle = {names.get(str(name).lower(), str(name)): size for name, size in resources.items()}
    if any(amount > 1 and amount % 1 for amount in bundle.values()):
        raise DaboError("in dabo.resources, an amount above 1 must be a whole number")
    bundle = {name: amount for name, amount in ({"CPU": 1} | bundle).items() if amount}
    if not bundle:
        raise DaboError("dabo.resources must ask for some of a CPU or of something else")
    return bundle if resources else {}
