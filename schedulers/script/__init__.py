"""Tuning a script that knows nothing of Ray, for `dabo run`."""
