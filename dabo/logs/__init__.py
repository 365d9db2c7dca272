"""Users' own runs, from wherever they were logged, behind one type."""

from dabo.logs.runs import Run, Runs
from dabo.logs.sources import read_runs, studies_in

__all__ = ["Run", "Runs", "read_runs", "studies_in"]
