"""Benchmarks of the Tune scheduler itself: `python -m dabo.benchmarks.live --help`."""
