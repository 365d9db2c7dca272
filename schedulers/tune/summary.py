"""What the scheduler prints when a run ends."""

import shlex

from dabo.record import Record
from dabo.tally import Tally

_LONGEST_CONFIG = 400


def summarise(record: Record, experiment: str) -> str:
    tally, unit = Tally.of(record), record.settings.get("unit", 1)
    state = "finished" if record.settings["complete"] else "interrupted, and can be restored"
    always = ("finished", "killed", "never started")
    others = [fate for fate in ("diverged", "failed", "unfinished") if tally.fates[fate]]
    rows = [
        *_winner(record),
        ("Trials", ", ".join(f"{tally.fates[fate]} {fate}" for fate in (*always, *others))),
        (
            "Compute",
            f"{_amount(tally.spent * unit)} of {_amount(tally.full_cost * unit)} "
            f"{record.settings['time_attr']} units: {tally.saved:.0%} saved",
        ),
        ("Reasons", f"dabo report {shlex.quote(experiment)}"),
    ]
    return "\n".join([f"DABO {state}", *(f"  {name:<8} {text}" for name, text in rows)])


def _winner(record: Record) -> list[tuple[str, str]]:
    metric, time_attr = record.settings["metric"], record.settings["time_attr"]
    if (best := record.best()) is None:
        return [("Winner", f"none: no trial reported a finite {metric!r}")]
    trial, report = best
    config = repr(trial.config)
    where = f"{time_attr} {_amount(record.progress(report.step))}"
    rows = [
        ("Winner", f"{trial.name}: best {metric} {report.value:.6g} at {where}"),
        ("Config", config if len(config) <= _LONGEST_CONFIG else f"{config[:_LONGEST_CONFIG]}..."),
    ]
    if earlier := record.best(earlier=True):
        rows.append(("Earlier", f"the warm start's best {metric} was {earlier[1].value:.6g}"))
    return rows


def _amount(value: float) -> str:
    return f"{round(value, 3):,}"
