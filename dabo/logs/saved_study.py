"""A file from `Study.save`."""

from pathlib import Path

from dabo.logs import cells, names
from dabo.logs.log import Log, Records, Stated
from dabo.record import TrialRecord


def read_study(path: Path) -> Log:
    from dabo._storage.study_file import read_state  # it brings torch

    state = read_state(path)

    def run(trial: TrialRecord) -> tuple[str, Stated, Records]:
        planned = trial.length or state.settings.max_t
        status = names.status(trial.fate or "running")
        stated = Stated(trial.config, status, {"step": planned} if planned else {}, trial.reason)
        rows = (
            (step, others | {"step": step, "value": cells.logged(value), "seconds": seconds})
            for (step, value, _, seconds), others in zip(trial.reports, trial.results, strict=True)
        )
        return trial.name, stated, rows

    stored = {"metric": "value", "mode": state.settings.mode, "step": "step"}
    runs = (run(trial) for trial in state.trials if trial.reports)
    return Log.of(path, runs, place="step", stored=stored)
