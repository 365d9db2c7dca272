"""The report: one HTML file that needs no network."""

import base64
import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from dabo._text import amount
from dabo.logs import Runs
from dabo.report import content, summary
from dabo.report.importance import FEWEST_TRIALS
from dabo.report.sources import Source, experiment_of, record_of
from dabo.report.space_advice import LEAST_EXPLAINED
from dabo.report.view import COLOURS

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("charts.js", "figures.js", "search.js", "front.js", "report.js")


def write_report(source: Source, path: str | os.PathLike[str]) -> dict[str, Any]:
    """Write the page to `path`, and return the run's summary figures."""
    record = record_of(source)
    entries = content.entries_of(record)
    importance, experiment = content.effects(record, entries), experiment_of(source)
    experiment = experiment or getattr(source, "experiment_path", None)
    named = source.source if isinstance(source, Runs) else source
    name = os.fspath(named) if isinstance(named, str | os.PathLike) else None
    logs = name if record.settings.logged else None
    figures = summary.figures_of(record, entries, importance, experiment, logs=logs)
    script = "\n".join(_asset(name) for name in _SCRIPTS)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"amount": amount, "duration": _duration, "figure": _figure}
    environment.filters |= {"json": _json}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    states = Counter(entry.state for entry in entries if not entry.trial.earlier)
    page = environment.from_string(_asset("report.html")).render(
        title=Path(name).resolve().name if name else "",
        summary=figures,
        said=summary.sentences(figures),
        of_space=summary.space_sentence(figures["space"]),
        repeat=record.settings.repeat,
        logged=record.settings.logged,
        step=record.step_name,
        progress=record.progress,
        entries=entries,
        states={state: states[state] for state in COLOURS if states[state]},
        undrawn=sum(figures["trials"].values()) - states.total(),
        importance=importance,
        least_explained=LEAST_EXPLAINED,
        fewest_trials=FEWEST_TRIALS,
        colours=COLOURS,
        data=content.chart_data(record, entries, importance, figures["front"]),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(page, encoding="utf-8", errors="replace")
    return figures


def _asset(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _figure(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} seconds"
