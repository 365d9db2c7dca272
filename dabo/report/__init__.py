"""Explains a run: what to ship, whether to go on, and the reason for every decision.

Each function takes a `Study`, a `Record`, an experiment's folder or URI, a saved study's file, or
logs: their path, or what `dabo.logs.read_runs` returns.
"""

from dabo.report.figure import plot
from dabo.report.gain import GainForecast, forecast_gain
from dabo.report.page import write_report
from dabo.report.table import decision_table

__all__ = ["GainForecast", "decision_table", "forecast_gain", "plot", "write_report"]
