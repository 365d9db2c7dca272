"""What the scheduler prints when a run ends."""

import shlex
from collections import Counter
from dataclasses import dataclass

from dabo.record import Record

_LONGEST_CONFIG = 400


@dataclass(frozen=True)
class Tally:
    fates: Counter[str]
    spent: int
    full_cost: int
    """Steps that training every sample to its end would take."""

    @classmethod
    def of(cls, record: Record) -> "Tally":
        trials = [trial for trial in record.trials if not trial.earlier]
        fates: Counter[str] = Counter(
            trial.fate or ("unfinished" if trial.reports else "never started") for trial in trials
        )
        # With endless samples, those that were drawn but never started saved nothing.
        samples = record.settings.get("samples") or len(trials) - fates["never started"]
        fates["never started"] += max(0, samples - len(trials))
        length = record.settings.get("max_t") or max((trial.step for trial in trials), default=0)
        return cls(fates, record.spent, samples * length)

    @property
    def saved(self) -> float:
        return max(0.0, 1 - self.spent / self.full_cost) if self.full_cost else 0.0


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
