"""What a script printed, read as `dabo run` reads it."""

import re
from pathlib import Path

from dabo.errors import DaboError
from dabo.logs import cells, names
from dabo.logs.log import Log, Stated
from dabo.logs.metrics import is_metric
from dabo.logs.printed import OutputReader

_ASSIGNMENT = re.compile(rb"""[A-Za-z]["']?\s*[:=]\s*["']?-?\.?\d""")
_PLANNED = re.compile(r"\bepoch\W{1,3}\d+ ?/ ?(\d+)", re.IGNORECASE)
_SAMPLE_BYTES = 2**16


def is_console(path: Path) -> bool:
    """Whether it names its numbers as it goes, where a table has a header."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    lines = sum(bool(_ASSIGNMENT.search(line)) for line in sample.splitlines())
    is_text = path.suffix.lower() in ("", ".log", ".out", ".txt")
    return is_text and lines > 1 and not sample.lstrip().startswith(b'{"')


def read_console(path: Path, text: str, metric: str | None) -> Log:
    def read(name: str) -> tuple[OutputReader, list[dict[str, float]]]:
        reader = OutputReader(name, ["epoch", "step"])
        return reader, reader.feed(0, text.encode()) + reader.close()

    reader, reports = read(metric or "loss")
    if not (metric and reports):
        seen = list(reader.names_seen)
        metric = names.choose(metric, list(filter(is_metric, seen)) or seen, path, "metric")
        reader, reports = read(metric)
    if reader.fault:
        raise DaboError(f"{path} {reader.fault}")
    config = {"epochs": int(found[1])} if (found := _PLANNED.search(text)) else {}
    rows = [report | {metric: cells.logged(report[metric])} for report in reports]
    runs = [(path.stem, Stated(config), enumerate(rows, 1))]
    return Log.of(path, runs, place="report", stored={"metric": metric})
