"""Keeps the files that a trial's script writes, which the next trial would overwrite."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

FILES = "files"
"""Inside a trial's folder."""
_WRITTEN_LIST = ".written"
_MOST_ENTRIES, _MOST_FILES = 1000, 20_000
"""A folder with more entries is taken for data, and so is all that follows so many files."""
_NOT_RESULTS = {"__pycache__", "dabo-runs", "mlruns", "node_modules", "wandb"}
_MODELS = {".bin", ".ckpt", ".h5", ".joblib", ".json", ".keras", ".onnx", ".pkl", ".pt", ".pth"}
_MODELS |= {".npz", ".safetensors", ".txt", ".ubj"}


class TrialFiles:
    """Trials that run side by side each get a mirror of the script's folder, made of links.

    What a script may overwrite is copied there instead. What it wrote is copied back at its end.
    """

    def __init__(self, home: Path, trial: Path, *, side_by_side: bool) -> None:
        self._home, self._trial = home, trial
        self._list = trial.parent / _WRITTEN_LIST
        self.folder = trial / "workspace" if side_by_side else home
        """Where the script is to run."""
        (trial / FILES).mkdir(parents=True, exist_ok=True)
        if side_by_side:
            self._mirror()
        self._before = self._stamps()

    def end(self, *, keep: bool) -> None:
        """Call it once the script is gone. With `keep`, the trial's folder gets what it wrote."""
        written = [
            name for name, stamp in self._stamps().items() if self._before.get(name) != stamp
        ]
        for name in written if keep else []:
            _copy(self.folder / name, self._trial / FILES / name)
        if self.folder != self._home:
            with self._list.open("a") as known:
                known.writelines(f"{name}\n" for name in written)
            for name in written:
                _copy(self.folder / name, self._home / name)
            for folder, entries in self._walk(self.folder):  # a tracker's folder, or new data
                for own in (entry for entry in entries if entry.is_dir(follow_symlinks=False)):
                    shutil.copytree(
                        own, self._home / folder / own.name, dirs_exist_ok=True, ignore=_links
                    )
            shutil.rmtree(self.folder, ignore_errors=True)

    def _mirror(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        written = set(self._list.read_text().splitlines()) if self._list.exists() else set()
        for folder, entries in self._walk(self._home):
            (self.folder / folder).mkdir()
            for name in (folder / entry.name for entry in entries):
                if (self._home / name).is_file() and (
                    str(name) in written or name.suffix in _MODELS
                ):
                    _copy(self._home / name, self.folder / name)
                else:
                    (self.folder / name).symlink_to(self._home / name)

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for folder, entries in self._walk(self.folder):
            for entry in entries:
                with suppress(OSError):
                    if entry.is_file():
                        stamps[folder / entry.name] = entry.stat().st_mtime_ns, entry.stat().st_size
        return stamps

    def _walk(self, top: Path) -> Iterator[tuple[Path, list[os.DirEntry[str]]]]:
        """Each folder that may hold results, with those of its entries that are no such folder."""
        waiting, count = [(Path(), list(os.scandir(top)))], 0
        for folder, entries in waiting:
            leaves = []
            for entry in entries:
                inside = self._entries_of(entry) if count < _MOST_FILES else None
                count += len(inside or ())
                if inside is None:
                    leaves.append(entry)
                else:
                    waiting.append((folder / entry.name, inside))
            yield folder, [entry for entry in leaves if Path(entry.path) != self._trial.parent]

    def _entries_of(self, entry: os.DirEntry[str]) -> list[os.DirEntry[str]] | None:
        skipped = entry.name.startswith(".") or entry.name in _NOT_RESULTS
        if skipped or not entry.is_dir(follow_symlinks=False):
            return None
        with suppress(OSError), os.scandir(entry.path) as found:
            inside = [own for own, _ in zip(found, range(_MOST_ENTRIES + 1), strict=False)]
            is_other = any(own.name in ("pyvenv.cfg", "conda-meta", ".lock") for own in inside)
            return None if is_other or len(inside) > _MOST_ENTRIES else inside
        return None


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]


def _copy(source: Path, target: Path) -> None:
    """Whole or not at all, since another trial may be reading the target."""
    if not (target.exists() and source.samefile(target)):
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        shutil.copy2(source, partial)
        partial.replace(target)
