"""Runs tuning methods on tables, on a simulated clock."""
