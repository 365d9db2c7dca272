"""Adapters that drive a `Study` from a tuner."""
