"""How a saved study is told from other files, with none of the engine imported."""

from pathlib import Path

FORMAT = "dabo-study"


def is_saved_study(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(256)
