"""Ray Tune and RLlib: a folder for each trial, with `params.json` and a report a line."""

from contextlib import suppress
from pathlib import Path

from dabo.logs import names, sizes
from dabo.logs.cells import DIVERGED
from dabo.logs.files import config_in, json_lines, read_text, relative
from dabo.logs.log import Log, Records, Stated
from dabo.record import DamagedRecordError, read_record


def read_tune(folder: Path, results: list[Path], study: str | None) -> Log:
    experiments = {relative(file.parent.parent, folder): file.parent.parent for file in results}
    experiment = experiments[names.choose(study, list(experiments), folder, "study")]
    results = [file for file in results if file.parent.parent == experiment]
    sizes.check_files(experiment, results)
    notes: list[str] = []

    def trial(file: Path) -> tuple[str, Stated, Records]:
        failed = file.with_name("error.txt").exists()
        reports = json_lines(read_text(file), file, notes)
        stated = Stated(config_in(file.parent), "failed" if failed else None)
        return file.parent.resolve().name, stated, ((n, r | {"config": None}) for n, r in reports)

    log = Log.of(experiment, map(trial, results), notes=notes)
    log.frame = log.frame.drop(columns="config", errors="ignore")
    # Tune writes the text "null" for NumPy's NaN.
    for column in log.frame.columns[log.frame.eq("null").any()]:
        log.frame[column] = log.frame[column].astype(object).replace("null", DIVERGED)
    # RLlib reports NaN while no episode has ended.
    episodes = log.frame.filter(regex=r"episode_(reward|return|len)_")
    log.frame[episodes.columns] = episodes.mask(episodes == DIVERGED)
    with suppress(DamagedRecordError):
        _add_record(log, experiment)
    return log


def _add_record(log: Log, experiment: Path) -> None:
    """A run under DABO says what it optimised, for how long, and how each trial ended."""
    record = read_record(experiment)
    settings = record.settings
    step, max_t = settings.time_attr, settings.max_t
    log.stored = {"metric": settings.metric, "mode": settings.mode, "step": step}
    planned = {step: record.progress(max_t)} if max_t else {}
    for trial in record.trials:
        if trial.reports and not trial.earlier and (name := Path(trial.folder).name) in log.stated:
            status = names.status(trial.fate or "running")
            log.stated[name] = Stated(log.stated[name].config, status, planned)
