"""Explains a run: as one HTML page, as a table of decisions, and as a plot for a notebook.

Each takes a `Study`, a `Record`, an experiment's folder or URI, or the file of a saved study.
"""

from dabo.report.figure import plot
from dabo.report.page import write_report
from dabo.report.table import decision_table

__all__ = ["decision_table", "plot", "write_report"]
