"""A run's answers: as figures for JSON, and as the lines that the terminal and the page share."""

import os
import re
from collections import Counter
from dataclasses import asdict
from typing import Any

from pyarrow import fs

from dabo._posterior.forecaster import Forecaster
from dabo._storage.run_record import locate
from dabo._text import amount, printable
from dabo.record import Record
from dabo.report import analysis, content, standing
from dabo.report.gain import forecast_gain, has_work_left
from dabo.report.importance import FEWEST_TRIALS, Importance
from dabo.report.snippets import as_json, as_python
from dabo.report.space_advice import advise
from dabo.report.standing import Figures
from dabo.report.totals import Totals
from dabo.report.view import COLOURS

_LONGEST_LINE = 400
_LEAST_TO_SIZE = 0.05
"""Below this chance, the size of a gain is only the forecast's far tail."""


def figures_of(
    record: Record,
    entries: list[content.Entry],
    importance: Importance | None,
    experiment: str | None,
    filesystem: fs.FileSystem | None = None,
    model: str | os.PathLike[str] | Forecaster | None = None,
) -> Figures:
    """What `dabo report --json` prints. `experiment` is the folder of a run under Tune."""
    settings, totals, checks = record.settings, Totals.of(record), analysis.checks(record)
    unit, budget, complete = settings.unit, settings.budget, settings.complete
    own = [entry for entry in entries if not entry.trial.earlier]
    states = Counter(entry.state for entry in own)
    states["never started" if complete else "waiting"] += sum(totals.fates.values()) - len(own)
    gain, earlier = forecast_gain(record, model=model), record.best(earlier=True)
    # A budget, or endless samples, would have ended ASHA's run too.
    asha, samples = None, settings.samples
    if complete and samples and totals.spent and not budget and not record.settings.logged:
        first_rung = settings.grace_period or record.stride
        asha = analysis.asha_steps(samples, totals.full_cost // samples, first_rung) * unit
    return {
        **{key: getattr(settings, key) for key in ("metric", "mode", "time_attr")},
        "complete": bool(complete),
        "winner": _winner(record, own, experiment, filesystem),
        "baseline": standing.baseline_figures(record),
        "constraints": standing.constraint_figures(record),
        "earlier_best": earlier and earlier[1].value,
        "more_budget": gain
        and asdict(gain) | {"command": _command(record, gain.budget, experiment)},
        "space": asdict(advise([entry.trial for entry in own], importance, settings.space)),
        "trials": {state: states[state] for state in COLOURS if states[state]},
        "spent": totals.spent * unit,
        "budget": budget and budget * unit,
        "full_cost": totals.full_cost * unit,
        "saved": totals.saved,
        "asha_estimate": asha,
        "seconds": max(record.updated - record.started, 0) if record.settings.timed else None,
        "decisions": len(record.decisions),
        "forecasts_checked": len(checks),
        "forecasts_held": sum(check.held for check in checks),
        "notes": list(settings.notes),
    }


def _winner(
    record: Record, own: list[content.Entry], experiment: str | None, filesystem: Any
) -> Figures | None:
    own = [entry for entry in own if not entry.infeasible]
    if not own or (best := own[0].best) is None:
        return None
    trial, runner_up = own[0].trial, own[1].best if len(own) > 1 else None
    noise, checkpoint = analysis.noise(record, trial, best), None
    if experiment:
        within = experiment.rpartition("://")[2] if filesystem else experiment
        filesystem, path = locate(within, filesystem)
        root = experiment.rstrip("/") if "://" in experiment else path
        # Where the best step has no checkpoint, or no longer, the next best that has one serves.
        feasible = (report for report in trial.reports if report.step not in trial.excesses)
        for report in sorted(feasible, key=lambda each: analysis.loss(record, each.value)):
            folder = f"{trial.folder}/{trial.checkpoints.get(report.step)}"
            if report.step in trial.checkpoints and _exists(filesystem, f"{path}/{folder}"):
                checkpoint = {"path": f"{root}/{folder}", "step": record.progress(report.step)}
                break
    return {
        "trial": trial.name,
        "value": best.value,
        "step": record.progress(best.step),
        "config": content.settings_of(trial),
        "exact_config": as_json(trial.config),
        "python": as_python(trial.config, ""),
        "checkpoint": checkpoint,
        "lead": runner_up and abs(runner_up.value - best.value),
        "noise": noise and noise._asdict(),
    }


def _exists(filesystem: fs.FileSystem, path: str) -> bool:
    return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)


def _command(record: Record, more: float, experiment: str | None) -> str | None:
    """The Python that adds the budget. There is none for logs, or for a run that is going on."""
    settings = record.settings
    total = amount(record.spent * settings.unit + more).replace(",", "")
    if record.settings.logged or not settings.complete:
        return None
    if not record.settings.timed:
        return f"study.budget = {total}" if has_work_left(record) else None
    if experiment is None:
        return None
    # A restore cannot extend a time budget. Version 1 noted neither that nor `proposes`, and there
    # endless samples imply one.
    implied = settings.proposes is None and not (settings.samples or settings.budget)
    if has_work_left(record) and not (settings.deadline or implied):
        return f"dabo.set_budget({experiment!r}, {total})  # then restore the run"
    again = f"budget={amount(more).replace(',', '')}, warm_start={experiment!r}"
    again += f", constraints={list(settings.constraints)!r}" * bool(record.constraints)
    return f"DABOScheduler({again})  # in a new run"


def sentences(figures: Figures) -> dict[str, str]:
    """By label, in order. What does not apply is left out."""
    metric, time_attr, winner = figures["metric"], figures["time_attr"], figures["winner"]
    units = "steps" if time_attr in ("step", "training_iteration") else f"{time_attr} units"
    counts = dict.fromkeys(("finished", "killed", "never started"), 0) | figures["trials"]
    said = {"Winner": f"none: no trial reported a finite {metric!r}"}
    if unmet := (constraints := figures["constraints"]) and constraints["nearest"]:
        said["Winner"] = "none: no trial met the constraints"
    if winner:
        said["Winner"] = (
            f"{winner['trial']}: best {metric} {winner['value']:.6g} "
            f"at {time_attr} {amount(winner['step'])}"
        )
        said["Config"] = _one_line(winner["python"])
        if saved := winner["checkpoint"]:
            other = f" (from {time_attr} {amount(saved['step'])})"
            said["Saved in"] = saved["path"] + other * (saved["step"] != winner["step"])
        said["Noise"] = _noise(winner)
    best = "winner" if figures["complete"] else "leader"
    said |= standing.sentences(figures["baseline"], constraints, metric, time_attr, best)
    if figures["earlier_best"] is not None:
        said["Earlier"] = f"the warm start's best {metric} was {figures['earlier_best']:.6g}"
    said["Trials"] = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    said["Compute"] = _compute(figures, units)
    if more := figures["more_budget"]:
        aim = "a feasible trial" if unmet else f"a better {metric}"
        if not unmet and more["chance"] >= _LEAST_TO_SIZE:
            aim += f", by about {more['gain']:.2g}"
        said["Done?"] = (
            f"Another {amount(more['budget'])} {units} have a chance of {percent(more['chance'])} "
            f"to find {aim}."
        )
        said["To go on"] = more["command"]
    said["Space"] = _space(space := figures["space"])
    if space["edges"] or space["no_difference"]:
        said["Try next"] = _one_line(space["next_space"])
    return {label: text for label, text in said.items() if text}


def terminal_lines(figures: Figures, last: dict[str, str]) -> list[str]:
    best = "Winner" if figures["complete"] else "Leader"
    rows = (sentences(figures) | last).items()
    return [printable(f"{best if name == 'Winner' else name:<8} {text}") for name, text in rows]


def percent(chance: float) -> str:
    """The forecast is too rough to call anything certain."""
    return "under 1%" if chance < 0.01 else "over 95%" if chance > 0.95 else f"{chance:.0%}"


def _one_line(source: str) -> str:
    line = re.sub(r",\n *(?=})|(?<={)\n *", "", source)
    line = re.sub(r"\n *", " ", line)
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}... (see the report)"


def _noise(winner: Figures) -> str:
    if not (noise := winner["noise"]):
        return ""
    text = (
        f"Its reports scatter by {noise['deviation']:.2g}, "
        f"and those around its best suggest {noise['level']:.4g}."
    )
    if not (lead := winner["lead"]):
        return text
    luck = 2 * noise["deviation"] / lead
    share = "All" if luck >= 1 else f"Up to {max(luck, 0.01):.0%}"
    return f"{text} {share} of its lead of {lead:.2g} over the runner-up may be luck."


def _compute(figures: Figures, units: str) -> str:
    spent = f"{amount(figures['spent'])} {units}"
    if figures["budget"]:
        return f"{spent}, of a budget of {amount(figures['budget'])}."
    if figures["asha_estimate"] is None:
        return f"{spent}."
    return (
        f"{spent}. On as many samples, ASHA would take about {amount(figures['asha_estimate'])} "
        f"(an estimate), and training each to its end {amount(figures['full_cost'])}."
    )


def _space(space: Figures) -> str:
    if space["evidence"] == "identical curves":
        return "All curves are the same. Check that the script uses its configuration."
    if space["evidence"] == "too little":
        return (
            f"Too little evidence: this needs {FEWEST_TRIALS} or more started trials "
            "whose configurations explain their results."
        )
    found = [f"The best {key} is at the {side} edge." for key, side in space["edges"].items()]
    if space["no_difference"]:
        found.append(f"No difference showed for {', '.join(space['no_difference'])}.")
    return " ".join(found) or "No hyperparameter's best values lie at an edge of its range."
