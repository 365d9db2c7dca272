"""The command that goes on with a run, in the form that started it."""

import json
import math
import shlex
from contextlib import suppress
from pathlib import Path

from dabo._history.durations import duration_text
from dabo._history.timeline import timeline_of
from dabo.record import Record
from dabo.report.gain import has_work_left
from dabo.report.ranges import Choice, Domain, Interval
from dabo.report.snippets import as_code
from dabo.report.space_advice import SpaceAdvice

LAUNCH_FILE = "command.json"
"""In the folder of a sweep: its `budget`, with its `argv`, `arguments` and `cwd`, or its `call`."""


class Commands:
    """`location` is the experiment's folder or URI, or the path of logs, where it is known."""

    def __init__(self, record: Record, location: str | None) -> None:
        self._record, self._settings, self._location = record, record.settings, location
        self._launch = {}
        if location and record.settings.timed:
            with suppress(OSError, ValueError):
                self._launch = dict(json.loads(Path(location, LAUNCH_FILE).read_bytes()))
            if not self._launch and Path(location, "sweep.json").is_file():
                self._launch = {"argv": ["dabo", "run", "SWEEP.yaml", "--out", location]}

    @property
    def _is_study(self) -> bool:
        return not (self._settings.timed or self._settings.logged)

    @property
    def _is_optuna(self) -> bool:
        return self._settings.logged and bool(self._settings.space)

    def resume(self) -> str | None:
        """For a run that has not ended."""
        if self._launch:
            return self._sweep(None)
        if self._is_study:
            return "job = study.ask()"
        if self._settings.logged:
            return None
        return f"tune.Tuner.restore({self._folder}, trainable).fit()  # unless it is still running"

    def go_on(self, more: float) -> str | None:
        """With `more` budget, in `time_attr` units."""
        if self._is_optuna:
            return self._optimize(more)
        if self._is_study:
            return f"study.budget = {self._total(more)!r}" if has_work_left(self._record) else None
        if self._launch:
            cap = f"  # after raising run_cap, or count, to {2 * self._record.configurations}"
            return self._sweep(more) + cap * (self._settings.undrawn == 0)
        if self._can_restore and has_work_left(self._record):
            return f"dabo.set_budget({self._folder}, {self._total(more)!r})  # then restore the run"
        return f"{self._scheduler(more)}  # in a new run"

    def widen(self, advice: SpaceAdvice, more: float | None) -> str:
        """`more` is None where the budget stays as it is."""
        whole = more or self._record.spent * self._settings.unit
        if self._launch:
            edits = (f"{'.'.join(map(str, w.path))}: {_as_yaml(w.now)}" for w in advice.widenings)
            return f"{self._sweep(more)}  # after setting in the sweep {', '.join(edits)}"
        if self._is_optuna:
            edits = (_suggestion(each.path[-1], each.now) for each in advice.widenings)
            return f"{self._optimize(whole)}  # after changing the objective to {', '.join(edits)}"
        wider, space = as_code(advice.wider), as_code(advice.wide)
        if self._is_study and self._settings.space:
            budget = f"; study.budget = {self._total(more)!r}" if more else ""
            return f"study.set_space({wider}){budget}"
        if self._is_study:
            steps = timeline_of(self._record).length
            arguments = f"{space}, {self._settings.mode!r}, {steps}, {self._same(whole)}"
            return (
                f"study.save('earlier.json'); study = dabo.Study({arguments}, "
                "warm_start='earlier.json')"
            )
        if self._can_restore and self._settings.space and advice.is_plain:
            budget = f"; dabo.set_budget({self._folder}, {self._total(more)!r})" if more else ""
            return f"dabo.set_space({self._folder}, {wider}){budget}  # then restore the run"
        return f"space, scheduler = {space}, {self._scheduler(whole)}  # for a new run"

    @property
    def _can_restore(self) -> bool:
        return not (self._settings.logged or self._settings.deadline)  # which no restore extends

    @property
    def _folder(self) -> str:
        return repr(self._location) if self._location else "experiment"

    def _amount(self, progress: float) -> int | float | str:
        """A duration if the run's own budget is one."""
        record = self._record
        if self._settings.budget_seconds is None or not record.spent:
            return int(progress) if progress % 1 == 0 else float(f"{progress:.9g}")
        return duration_text(record.compute * progress / (record.spent * self._settings.unit))

    def _total(self, more: float) -> int | float | str:
        return self._amount(self._record.spent * self._settings.unit + more)

    def _same(self, budget: float) -> str:
        """Keyword arguments for a new search of the same kind."""
        settings, repeat = self._settings, self._settings.repeat
        declared = dict(settings.space["root"]["parts"]) if settings.space else {}
        if repeat and repeat[0] in declared:
            repeat = None  # its folds are a grid in the space
        arguments = {
            "budget": self._amount(budget),
            "constraints": list(settings.constraints),
            "repeat": repeat and {repeat[0]: list(repeat[1])},
            "objectives": {
                name: "min" if sign > 0 else "max" for name, sign in settings.objectives
            },
            "score": settings.score == "last" and "last",
        }
        return ", ".join(f"{name}={value!r}" for name, value in arguments.items() if value)

    def _scheduler(self, budget: float) -> str:
        unit = self._settings.time_attr
        clock = f", time_attr={unit!r}" * (unit not in ("training_iteration", "row"))
        return f"DABOScheduler({self._same(budget)}, warm_start={self._folder}{clock})"

    def _sweep(self, more: float | None) -> str:
        total = self._total(more) if more else self._launch.get("budget")
        if "argv" not in self._launch:
            budget = f", budget={total!r}" if total else ""
            return f"dabo.sweep(config, function, out={self._folder}{budget})"
        own, folder = self._launch.get("arguments"), self._launch.get("cwd")
        words = [*self._launch["argv"], *(["--budget", total] if total else [])]
        command = shlex.join(map(str, [*words, "--", *own] if own else words))
        is_elsewhere = folder and Path(folder) != Path.cwd()
        return f"cd {shlex.quote(str(folder))} && {command}" if is_elsewhere else command

    def _optimize(self, more: float) -> str:
        share = more / (self._record.spent * self._settings.unit or more)
        return f"study.optimize(objective, n_trials={math.ceil(share * len(self._record.trials))})"


def _as_yaml(domain: Domain) -> str:
    """A parameter of a W&B sweep. JSON's 1e-05 would be text to YAML 1.1."""

    def number(value: float) -> str:
        digits, _, power = repr(value).partition("e")
        return f"{digits}{'.0' * ('.' not in digits)}e{power}" if power else digits

    if isinstance(domain, Choice):
        return f"{{values: [{', '.join(map(number, domain.options))}]}}"
    assert isinstance(domain, Interval)
    kind = "log_uniform_values" if domain.log else "uniform"
    bounds = f"min: {number(domain.low)}, max: {number(domain.high)}"
    if kind == "uniform" and repr(domain.step) == "1":
        return f"{{distribution: int_uniform, {bounds}}}"
    if domain.step:
        return f"{{distribution: q_{kind}, {bounds}, q: {number(domain.step)}}}"
    return f"{{distribution: {kind}, {bounds}}}"


def _suggestion(name: str, domain: Domain) -> str:
    if isinstance(domain, Choice):  # Optuna refuses other choices under a name that it knows
        return f"trial.suggest_categorical({f'{name}_wider'!r}, {domain.options!r})"
    assert isinstance(domain, Interval)
    kind = "int" if domain.step and isinstance(domain.step, int) else "float"
    step = f", step={domain.step}" * (repr(domain.step) not in ("0", "1"))
    options = ", log=True" if domain.log else step
    return f"trial.suggest_{kind}({name!r}, {domain.low}, {domain.high}{options})"
