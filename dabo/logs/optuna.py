"""An Optuna study in SQLite or a journal file, through Optuna's public API."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from dabo.errors import DaboError
from dabo.logs import cells, names
from dabo.logs.log import Log, Records, Stated


def read_optuna(path: Path, database: sqlite3.Connection | None, study: str | None) -> Log:
    try:
        with ExitStack() as cleanup:
            storage = _open(path, database, cleanup)
            name = names.choose(study, optuna.get_all_study_names(storage), path, "study")
            loaded = optuna.load_study(study_name=name, storage=storage)
            trials, direction = loaded.get_trials(deepcopy=False), loaded.directions[0]
            notes = loaded.user_attrs
    except DaboError:
        raise
    except Exception as error:  # Optuna passes on those of SQLAlchemy, Alembic and json.
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise DaboError(f"{path} cannot be read as an Optuna database: {cause}") from error
    if not any(trial.intermediate_values for trial in trials):
        raise DaboError(f"{path} has no curves: the objective must call trial.report(value, step)")
    stored = {"metric": "value", "mode": "max" if direction.name == "MAXIMIZE" else "min"}
    return Log.of(path, (_run(trial, notes) for trial in trials), place="step", stored=stored)


def _open(path: Path, database: sqlite3.Connection | None, cleanup: ExitStack) -> BaseStorage:
    if database is None:
        return JournalStorage(JournalFileBackend(str(path)))
    # Optuna may write to a database that it opens, and must upgrade an old one: it gets a copy.
    copy = Path(cleanup.enter_context(TemporaryDirectory()), "study.db")
    with closing(sqlite3.connect(copy)) as target:
        database.backup(target)
    url = f"sqlite:///{copy}"
    storage = RDBStorage(url, skip_compatibility_check=True, skip_table_creation=True)
    cleanup.callback(storage.engine.dispose)
    if storage.get_current_version() in storage.get_all_versions()[1:]:
        storage.upgrade()
    return storage


def _run(trial: optuna.trial.FrozenTrial, notes: dict) -> tuple[str, Stated, Records]:
    values = sorted(trial.intermediate_values.items())
    # Only a whole trial is timed, so its reports share that time evenly.
    seconds = trial.duration.total_seconds() / len(values) if trial.duration and values else None
    rows = ((s, {"step": s, "value": cells.logged(v), "seconds": seconds}) for s, v in values)
    # `DABOPruner` leaves its reasons on the study, and `DALCEPruner` on the trial.
    reason = notes.get(f"dabo_reason:{trial.number}") or trial.user_attrs.get("dabo_reason", "")
    reason = str(reason) if trial.state.name == "PRUNED" else ""
    stated = Stated(dict(sorted(trial.params.items())), names.status(trial.state.name), {}, reason)
    return f"trial {trial.number}", stated, rows
