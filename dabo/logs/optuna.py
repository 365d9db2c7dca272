"""An Optuna study in SQLite or a journal file, through Optuna's public API."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from dabo._space.space import Space
from dabo.errors import DaboError
from dabo.logs import cells, names
from dabo.logs.log import Log, Records, Stated
from dabo.logs.optuna_reading import Reading, evidence_of, reading_of
from dabo.logs.optuna_trials import REASON, constraints_of, modes_of, objective_name, reports_of
from dabo.logs.runs import Declared

REPORTED = "reported"
"""The column of what `trial.report` was given, as it was."""


def read_optuna(
    path: Path, database: sqlite3.Connection | None, metric: str | None, study: str | None
) -> Log:
    with _storage(path, database) as storage:
        name = names.choose(study, optuna.get_all_study_names(storage), path, "study")
        loaded = optuna.load_study(study_name=name, storage=storage)
        trials, reasons = loaded.get_trials(deepcopy=False), loaded.user_attrs
        objectives = dict(zip(_objective_names(loaded), modes_of(loaded), strict=True))
    ends = [max(reports) for reports in map(reports_of, trials) if reports]
    completed = any(trial.state == TrialState.COMPLETE for trial in trials)
    if not (ends or completed):
        raise DaboError(f"{path} has no trial that has returned a value or called trial.report")
    reading: Reading | None = Reading()  # several objectives are reported as they are returned
    if completed and len(objectives) == 1:
        reading = reading_of([pair for pair in map(evidence_of, trials) if pair])
    limits = dict.fromkeys(sorted({name for trial in trials for name in constraints_of(trial)}), 0)
    end, columns = max(ends, default=1), list(objectives)
    runs = (
        (f"trial {t.number}", _stated(t, reasons), _rows(t, reading, columns, limits, end))
        for t in trials
    )
    declared = Declared(
        declared_space(trials),
        objectives,
        tuple(f"{name} <= 0" for name in limits),
        "last" if completed else "best",
    )
    return Log.of(
        path,
        runs,
        place="step",
        stored={"metric": columns[0], "step": "step"},
        declared=declared,
        notes=_notes(reading) if ends and not metric else [],
    )


def journal_studies(path: Path) -> list[str]:
    with _storage(path, None) as storage:
        return optuna.get_all_study_names(storage)


def declared_space(trials: Sequence[FrozenTrial]) -> dict[str, Any]:
    """As `Space.to_json`. A range that differs between trials spans all that it has been."""
    widest: dict[str, Any] = {}
    for trial in reversed(trials):
        distributions: dict[str, Any] = trial.distributions
        for name, own in distributions.items():
            known = widest.setdefault(name, own)
            if known != own and hasattr(known, "low") and type(known) is type(own):
                wider = widest[name] = copy(known)
                wider.low, wider.high = min(known.low, own.low), max(known.high, own.high)
                wider.log = known.log and wider.low > 0
    return Space(dict(sorted(widest.items()))).to_json()


@contextmanager
def _storage(path: Path, database: sqlite3.Connection | None) -> Iterator[BaseStorage]:
    try:
        with ExitStack() as cleanup:
            yield _open(path, database, cleanup)
    except DaboError:
        raise
    except Exception as error:  # Optuna passes on those of SQLAlchemy, Alembic and json.
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise DaboError(f"{path} cannot be read as an Optuna database: {cause}") from error


def _open(path: Path, database: sqlite3.Connection | None, cleanup: ExitStack) -> BaseStorage:
    if database is None:
        return JournalStorage(JournalFileBackend(str(path)))
    # Optuna may write to a database that it opens, and must upgrade an old one: it gets a copy.
    duplicate = Path(cleanup.enter_context(TemporaryDirectory()), "study.db")
    with closing(sqlite3.connect(duplicate)) as target:
        database.backup(target)
    url = f"sqlite:///{duplicate}"
    storage = RDBStorage(url, skip_compatibility_check=True, skip_table_creation=True)
    cleanup.callback(storage.engine.dispose)
    if storage.get_current_version() in storage.get_all_versions()[1:]:
        storage.upgrade()
    return storage


def _objective_names(study: optuna.Study) -> list[str]:
    count, given = len(study.directions), study.metric_names or []
    if count > 1 and len(set(given) - {"step", REPORTED}) == count:
        return given
    return ["value", *map(objective_name, range(1, count))]


def _stated(trial: FrozenTrial, reasons: dict[str, Any]) -> Stated:
    # `DABOPruner` leaves its reasons on the study, and `DALCEPruner` on the trial.
    reason = reasons.get(f"{REASON}:{trial.number}") or trial.user_attrs.get(REASON, "")
    reason = str(reason) if trial.state == TrialState.PRUNED else ""
    return Stated(dict(sorted(trial.params.items())), names.status(trial.state.name), {}, reason)


def _rows(
    trial: FrozenTrial, reading: Reading | None, columns: list[str], limits: dict, end: int
) -> Records:
    """What it would have returned at each report, and at the last what it did return."""
    reports = reports_of(trial)
    firsts, results = [own[0] for own in reports.values()], {}
    if reading:
        read = zip(reports.items(), reading(firsts).tolist(), strict=True)
        results = {step: [value, *own[1:]] for (step, own), value in read}
    if trial.state == TrialState.COMPLETE:
        last = max(reports, default=end)
        has_diverged = last in results and not math.isfinite(results[last][0])
        results[last + has_diverged] = trial.values
    steps = sorted({*reports, *results})
    # Only a whole trial is timed, so its reports share that time evenly.
    seconds = trial.duration.total_seconds() / len(steps) if trial.duration and steps else None
    # To Optuna, a constraint that was never set is met.
    shared = {"seconds": seconds} | limits | constraints_of(trial)
    for step in steps:
        row = dict(zip(columns, results.get(step, ()), strict=False))
        row |= {REPORTED: reports[step][0]} if step in reports else {}
        yield step, shared | {"step": step} | {name: cells.logged(v) for name, v in row.items()}


def _notes(reading: Reading | None) -> list[str]:
    hint = f"--metric {REPORTED} reads the reports as they are."
    if reading is None:
        return [f"Only returned values count: no link from reports to those has shown. {hint}"]
    if reading == Reading():
        return []
    return [f"Each report is read as what its trial would have returned there. {hint}"]
