"""The one error type for input that the user can correct."""


class DaboError(ValueError):
    """Bad input. The message names the cause and what to change."""
