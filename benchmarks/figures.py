"""Tables of measured figures, written as aligned Markdown and as JSON."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dabo._text import printable
from dabo.benchmarks.replay.scores import Estimate

VERSION = 1
Figures = dict[str, list[dict[str, Any]]]
"""Tables by name. A table is a list of rows, and a row maps column titles to cells."""


def _cell(value: Any) -> str:
    if isinstance(value, Estimate):
        error = "" if math.isnan(value.error) else f" ± {value.error:.3f}"
        return f"{value.mean:.3f}{error}"
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3}f}"
    if isinstance(value, int):
        return f"{value:,}"
    return re.sub(r"([\\|<\[`*])", r"\\\1", printable(str(value)))


def to_markdown(rows: list[dict[str, Any]]) -> str:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    lines = [[_cell(title) for title in titles]]
    lines += [[_cell(row.get(title)) for title in titles] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _plain(value: Any) -> Any:
    """Plain JSON data: an estimate becomes an object, and an undefined figure null."""
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def figures_json(figures: Figures, notes: Sequence[str] = ()) -> str:
    return json.dumps({"version": VERSION, **_plain(figures), "notes": list(notes)}, indent=2)


def figures_text(figures: Figures) -> str:
    return "\n".join(f"## {title}\n\n{to_markdown(rows)}\n" for title, rows in figures.items())


def refresh_page(page: Path, figures: Figures) -> None:
    """Rewrite the table under each `<!-- table: NAME -->` line of a Markdown page."""

    def fresh(match: re.Match[str]) -> str:
        rows = figures.get(match["name"])
        return f"{match['mark']}\n{to_markdown(rows)}\n" if rows else match[0]

    marked_table = r"(?P<mark><!-- table: (?P<name>[\w-]+) -->)\n(?:\|.*\n)*"
    page.write_text(re.sub(marked_table, fresh, page.read_text("utf-8")), "utf-8")
