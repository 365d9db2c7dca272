"""Users' text and numbers, made fit to print."""


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def amount(value: float) -> str:
    return f"{round(value, 3):,}".removesuffix(".0")
