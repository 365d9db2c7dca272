"""Recorded runs as tables, from their publishers' formats and from ours."""
