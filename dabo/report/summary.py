"""A run's answers: as figures for JSON, and as the lines that the terminal and the page share."""

import math
import re
from collections import Counter
from dataclasses import asdict

from pyarrow import fs

from dabo._scheduling.allowance import asha_steps
from dabo._text import amount, compute_time, printable, units
from dabo.record import Record
from dabo.report import analysis, content, memory, repeats, standing, winner
from dabo.report.commands import Commands
from dabo.report.gain import Model, gain_of, standings_of
from dabo.report.importance import Importance
from dabo.report.next_step import Adviser
from dabo.report.space_advice import FEWEST_TRIALS, advise
from dabo.report.standing import Figures
from dabo.report.totals import Totals
from dabo.report.view import COLOURS

_LONGEST_LINE = 400


def figures_of(
    record: Record,
    entries: list[content.Entry],
    importance: Importance | None,
    experiment: str | None,
    filesystem: fs.FileSystem | None = None,
    model: Model = None,
    logs: str | None = None,
) -> Figures:
    """What `dabo report --json` prints. `experiment` is a Tune run's folder, or `logs` a path."""
    settings, totals, checks = record.settings, Totals.of(record), analysis.checks(record)
    unit, budget, complete = settings.unit, settings.budget, settings.complete
    own = [entry for entry in entries if not entry.trial.earlier]
    states = Counter(entry.state for entry in own)
    states["never started" if complete else "waiting"] += sum(totals.fates.values()) - len(own)
    standings, shelf = standings_of(record, model), winner.Shelf(record, experiment, filesystem)
    gain, location = gain_of(record, standings, None), experiment or logs
    space = advise(record, content.configurations(record, own), importance)
    step = Adviser(record, standings, space, location, model).next_step()
    command = gain and complete and Commands(record, location).go_on(gain.budget)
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
        "ranking": repeats.ranking_figures(record),
        "no_winner": None if record.winner else _why_no_winner(record),
        "baseline": standing.baseline_figures(record),
        "constraints": standing.constraint_figures(record),
        "earlier_runs": memory.earlier_figures(record, standings),
        "passed_over": settings.passed_over,
        "warm_start": memory.suggestion(record, experiment),
        "next": asdict(step),
        "more_budget": gain
        and asdict(gain) | {"done": step.action == "stop", "command": command or None},
        "space": space.figures(),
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


def next_of(record: Record, experiment: str | None) -> Figures:
    """The `next` of `figures_of` alone."""
    own = [entry for entry in content.entries_of(record) if not entry.trial.earlier]
    space = advise(record, content.configurations(record, own), None)
    return asdict(Adviser(record, standings_of(record), space, experiment).next_step())


def _why_no_winner(record: Record) -> str:
    if not record.has_value:
        return f"no trial reported a finite {record.settings.metric!r}"
    if math.isinf(record.feasible_losses.min()):
        return "no trial met the constraints"
    if record.settings.repeat:
        return "no configuration has all of its repeats"
    return "no trial has a result that counts: none has finished, or has every objective"


def sentences(figures: Figures) -> dict[str, str]:
    """By label, in order. What does not apply is left out."""
    metric, time_attr, won = figures["metric"], figures["time_attr"], figures["winner"]
    counts = dict.fromkeys(("finished", "killed", "never started"), 0) | figures["trials"]
    said = {"Winner": f"none: {figures['no_winner']}"}
    if won:
        said = winner.sentences(won, metric, figures["mode"], time_attr)
        said["Config"] = _one_line(won["python"])
        said |= winner.checkpoint_sentences(won, time_attr)
        for key in won["repeats"] or {}:
            said["Second"] = repeats.runner_up_sentence(figures["ranking"], key, figures["mode"])
        said["Noise"] = winner.noise_sentence(won)
    said["Front"] = "\n".join(winner.front_lines(figures["front"] or [], metric))
    best = "winner" if figures["complete"] else "leader"
    said |= standing.sentences(figures["baseline"], figures["constraints"], metric, time_attr, best)
    said["Earlier"] = figures["warm_start"] or memory.sentence(
        figures["earlier_runs"], figures["passed_over"], metric, figures["mode"]
    )
    said["Trials"] = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    said["Trials"] += f"; {figures['infeasible']:,} of them infeasible" * bool(
        figures["infeasible"]
    )
    said["Compute"] = _compute(figures, units(time_attr))
    step = figures["next"]
    said["Next"] = f"{step['action'].capitalize()}. {step['reason']}"
    said["Run"] = step["command"]
    return {label: text for label, text in said.items() if text}


def terminal_lines(figures: Figures, last: dict[str, str]) -> list[str]:
    best = "Winner" if figures["complete"] else "Leader"
    rows = (sentences(figures) | last).items()
    return [
        printable(f"{'' if place else best if name == 'Winner' else name:<8} {line}")
        for name, text in rows
        for place, line in enumerate(text.split("\n") if name == "Front" else [text])
    ]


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


def space_sentence(space: Figures) -> str:
    if space["evidence"] == "identical curves":
        return "All curves are the same, so they say nothing of it."
    if space["evidence"] == "too little":
        return f"It cannot tell: this needs {FEWEST_TRIALS} started trials that differ."
    found = [
        f"The best {key} seems to lie beyond the {side} edge of {space['changes'][key]['was']}."
        for key, side in space["edges"].items()
    ] + [
        f"It cannot tell whether the best {key} lies beyond its {side} edge."
        for key, side in space["possible_edges"].items()
    ]
    if space["no_difference"]:
        found.append(f"No difference showed for {', '.join(space['no_difference'])}.")
    return " ".join(found) or "Nothing points beyond the edge of a range."
