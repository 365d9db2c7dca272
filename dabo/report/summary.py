"""A run's answers: as figures for JSON, and as the lines that the terminal and the page share."""

import math
import re
from collections import Counter
from dataclasses import asdict

from pyarrow import fs

from dabo._history.durations import duration_text
from dabo._scheduling.allowance import asha_steps
from dabo._text import amount, compute_time, printable
from dabo.record import Record
from dabo.report import analysis, content, memory, standing, winner
from dabo.report.gain import Model, gain_of, has_work_left, standings_of
from dabo.report.importance import FEWEST_TRIALS, Importance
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
    model: Model = None,
) -> Figures:
    """What `dabo report --json` prints. `experiment` is the folder of a run under Tune."""
    settings, totals, checks = record.settings, Totals.of(record), analysis.checks(record)
    unit, budget, complete = settings.unit, settings.budget, settings.complete
    own = [entry for entry in entries if not entry.trial.earlier]
    states = Counter(entry.state for entry in own)
    states["never started" if complete else "waiting"] += sum(totals.fates.values()) - len(own)
    standings, shelf = standings_of(record, model), winner.Shelf(record, experiment, filesystem)
    gain = gain_of(record, standings, None)
    # A budget, or endless samples, would have ended ASHA's run too.
    asha, samples = None, settings.samples
    if complete and samples and totals.spent and not (settings.has_budget or settings.logged):
        first_rung = settings.grace_period or record.stride
        steps = asha_steps(samples, totals.full_cost / samples, first_rung)
        asha = round(float(f"{steps:.2g}")) * unit
    return {
        **{key: getattr(settings, key) for key in ("metric", "mode", "time_attr")},
        "complete": bool(complete),
        "winner": winner.winner_figures(record, own, shelf),
        "front": winner.front_figures(record, shelf),
        "no_winner": None if record.winner else _why_no_winner(record),
        "baseline": standing.baseline_figures(record),
        "constraints": standing.constraint_figures(record),
        "earlier_best": memory.earlier_best(record),
        "earlier_runs": memory.earlier_figures(record, standings),
        "passed_over": settings.passed_over,
        "warm_start": memory.suggestion(record, experiment),
        "more_budget": gain
        and asdict(gain) | {"command": _command(record, gain.budget, experiment)},
        "space": asdict(advise([entry.trial for entry in own], importance, settings.space)),
        "trials": {state: states[state] for state in COLOURS if states[state]},
        "infeasible": sum(entry.infeasible for entry in own),
        "spent": totals.spent * unit,
        "budget": budget and budget * unit,
        "compute_seconds": record.compute or None,
        "budget_seconds": settings.budget_seconds,
        "gpus": totals.gpus,
        "full_cost": totals.full_cost * unit,
        "saved": totals.saved,
        "asha_estimate": asha,
        "seconds": max(record.updated - record.started, 0) if record.settings.timed else None,
        "decisions": len(record.decisions),
        "forecasts_checked": len(checks),
        "forecasts_held": sum(check.held for check in checks),
        "notes": list(settings.notes),
    }


def _why_no_winner(record: Record) -> str:
    if not record.has_value:
        return f"no trial reported a finite {record.settings.metric!r}"
    if math.isinf(record.feasible_losses.min()):
        return "no trial met the constraints"
    if record.settings.repeat:
        return "no configuration has all of its repeats"
    return "no trial has a result that counts: none has finished, or has every objective"


def _command(record: Record, more: float, experiment: str | None) -> str | None:
    """The Python that adds the budget. There is none for logs, or for a run that is going on."""
    settings = record.settings
    total = _as_budget(record, record.spent * settings.unit + more)
    if record.settings.logged or not settings.complete:
        return None
    if not record.settings.timed:
        return f"study.budget = {total}" if has_work_left(record) else None
    if experiment is None:
        return None
    if has_work_left(record) and not settings.deadline:  # a restore cannot extend a time budget
        return f"dabo.set_budget({experiment!r}, {total})  # then restore the run"
    again = f"budget={_as_budget(record, more)}, warm_start={experiment!r}"
    again += f", constraints={list(settings.constraints)!r}" * bool(record.constraints)
    return f"DABOScheduler({again})  # in a new run"


def _as_budget(record: Record, progress: float) -> str:
    """As Python, and as a duration if the run's own budget is one."""
    if record.settings.budget_seconds is None or not record.spent:
        return amount(progress).replace(",", "")
    return repr(duration_text(record.compute * progress / (record.spent * record.settings.unit)))


def sentences(figures: Figures) -> dict[str, str]:
    """By label, in order. What does not apply is left out."""
    metric, time_attr, won = figures["metric"], figures["time_attr"], figures["winner"]
    units = "steps" if time_attr in ("step", "training_iteration") else f"{time_attr} units"
    counts = dict.fromkeys(("finished", "killed", "never started"), 0) | figures["trials"]
    unmet = (constraints := figures["constraints"]) and constraints["nearest"]
    said = {"Winner": f"none: {figures['no_winner']}"}
    if won:
        said = winner.sentences(won, metric, time_attr) | {"Config": _one_line(won["python"])}
        said |= winner.checkpoint_sentences(won, time_attr)
        said["Noise"] = winner.noise_sentence(won)
    said["Front"] = "\n".join(winner.front_lines(figures["front"] or [], metric))
    best = "winner" if figures["complete"] else "leader"
    said |= standing.sentences(figures["baseline"], constraints, metric, time_attr, best)
    said["Earlier"] = figures["warm_start"] or memory.sentence(
        figures["earlier_runs"], figures["passed_over"], figures["earlier_best"], metric
    )
    said["Trials"] = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    said["Trials"] += f"; {figures['infeasible']:,} of them infeasible" * bool(
        figures["infeasible"]
    )
    said["Compute"] = _compute(figures, units)
    if more := figures["more_budget"]:
        aim = "a feasible trial" if unmet else f"a better {metric}"
        if more["gain"] and more["chance"] >= _LEAST_TO_SIZE:
            aim += f", by about {more['gain']:.2g}"
        verdict = "No: more should pay."
        if more["done"]:
            verdict = "Yes: a further gain would cost too much."
        said["Done?"] = (
            f"{verdict} Another {amount(more['budget'])} {units} have a chance of "
            f"{percent(more['chance'])} to find {aim}."
        )
        if not more["done"] or more["chance"] >= _LEAST_TO_SIZE:
            said["To go on"] = more["command"]
    said["Space"] = _space(space := figures["space"])
    if space["edges"] or space["no_difference"]:
        said["Try next"] = _one_line(space["next_space"])
    return {label: text for label, text in said.items() if text}


def terminal_lines(figures: Figures, last: dict[str, str]) -> list[str]:
    best = "Winner" if figures["complete"] else "Leader"
    rows = (sentences(figures) | last).items()
    return [
        printable(f"{'' if place else best if name == 'Winner' else name:<8} {line}")
        for name, text in rows
        for place, line in enumerate(text.split("\n") if name == "Front" else [text])
    ]


def percent(chance: float) -> str:
    """The forecast is too rough to call anything certain."""
    return "under 1%" if chance < 0.01 else "over 95%" if chance > 0.95 else f"{chance:.0%}"


def _one_line(source: str) -> str:
    line = re.sub(r",\n *(?=})|(?<={)\n *", "", source)
    line = re.sub(r"\n *", " ", line)
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}... (see the report)"


def _compute(figures: Figures, units: str) -> str:
    spent = f"{amount(figures['spent'])} {units}"
    if seconds := figures["compute_seconds"]:
        spent += f" in {compute_time(seconds, figures['gpus'])}"
    if seconds := figures["budget_seconds"]:
        return f"{spent}, of a budget of {compute_time(seconds, figures['gpus'])}."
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
        return f"Too little evidence: this needs {FEWEST_TRIALS} or more started trials."
    found = [
        f"The best {key} is at the {side} edge of {space['changes'][key]['was']}."
        for key, side in space["edges"].items()
    ]
    if space["no_difference"]:
        found.append(f"No difference showed for {', '.join(space['no_difference'])}.")
    return " ".join(found) or "No hyperparameter's best values lie at an edge of its range."
