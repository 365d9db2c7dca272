"""Which earlier runs helped, as figures and as sentences."""

from pathlib import Path

from dabo._scheduling.standings import Standings
from dabo._space.encoding import Encoder
from dabo._transfer.sources import related_beside
from dabo.record import Record
from dabo.report.standing import Figures

_HELPFUL = 0.2
"""The likeness from which a run counts as having helped."""
_NAMED = 4


def earlier_figures(record: Record, standings: Standings | None) -> list[Figures]:
    """The most alike first. `likeness` is None where there is no forecast."""
    likeness = standings.assessment.improvement.posterior.likeness if standings else None
    names = [run.name for run in record.earlier_runs]
    if likeness is None:
        return [{"name": name, "likeness": None, "helped": False} for name in names]
    rated = sorted(zip(likeness.tolist(), names, strict=True), reverse=True)
    return [{"name": name, "likeness": own, "helped": own >= _HELPFUL} for own, name in rated]


def earlier_best(record: Record) -> float | None:
    """Of the earlier runs on this metric."""
    own = record.settings.metric, record.settings.mode
    bests = [run.best for run in record.earlier_runs if (run.metric or "value", run.mode) == own]
    return min(bests, key=lambda value: record.sign * value, default=None)


def suggestion(record: Record, experiment: str | None) -> str | None:
    """For a cold run with related ones beside it, the argument that would use them."""
    if record.earlier_runs or not experiment or not Path(experiment).is_dir():
        return None
    keys = set(Encoder([trial.sample for trial in record.trials[:100]]).keys)
    if not keys or not (count := related_beside(Path(experiment), keys)):
        return None
    runs = "A related run lies" if count == 1 else f"{count:,} related runs lie"
    folder = str(Path(experiment).parent)
    return f"{runs} beside this one. To learn from that folder, pass warm_start={folder!r}"


def sentence(runs: list[Figures], passed_over: int, best: float | None, metric: str) -> str:
    def named(title: str, own: list[Figures]) -> str:
        names = ", ".join(Path(run["name"]).name for run in own[:_NAMED])
        return f"{title}: {names}{f' and {len(own) - _NAMED} more' * (len(own) > _NAMED)}." * bool(
            own
        )

    rated = [run for run in runs if run["likeness"] is not None]
    parts = [
        named("Helped", [run for run in rated if run["helped"]]),
        named("Dropped as unlike this task", [run for run in rated if not run["helped"]]),
        named("Not rated", [run for run in runs if run not in rated]),
        f"Passed over: {passed_over:,}." * bool(passed_over),
        "" if best is None else f"The warm start's best {metric} was {best:.6g}.",
    ]
    return " ".join(filter(None, parts))
