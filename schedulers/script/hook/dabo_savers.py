"""The libraries that write files in native code, where `open` does not see them."""

import os

from dabo_patching import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from dabo_writes import Writes

_SAVERS = {
    "catboost.core": [("CatBoost.save_model", 1, "fname")],
    "cv2": [("imwrite", 0, "filename")],
    "faiss": [("write_index", 1, "fname")],
    "lightgbm.basic": [("Booster.save_model", 1, "filename")],
    "pandas.core.frame": [("DataFrame.to_parquet", 1, "path")],
    "pyarrow.parquet": [("write_table", 1, "where")],
    "safetensors": [("serialize_file", 1, "filename")],
    "torch": [("save", 1, "f"), ("jit.ScriptModule.save", 1, "f")],
    "xgboost.core": [("Booster.save_model", 1, "fname")],
}
"""Each one's name, and its path's position and keyword."""


def patches(writes: "Writes") -> "dict[str, Callable[[Any], None]]":
    """What to do to each library once it is imported."""
    return {
        **dict.fromkeys(_SAVERS, lambda module: _savers(writes, module)),
        "h5py": lambda module: _h5py(writes, module),
        "shutil": writes.patch_shutil,
        "sqlite3": lambda module: _sqlite(writes, module),
    }


def _savers(writes: "Writes", module: "Any") -> None:
    def saver(position: int, keyword: str) -> "Any":
        def save(original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
            given = args[position] if position < len(args) else kwargs.get(keyword)
            return writes.save(given, lambda: original(*args, **kwargs))

        return save

    for name, position, keyword in _SAVERS[module.__name__]:
        around(module, name, saver(position, keyword))


def _h5py(writes: "Writes", h5py: "Any") -> None:
    def begin(
        original: "Any", file: "Any", name: "Any", mode: str = "r", *args: "Any", **kwargs: "Any"
    ) -> None:
        def act() -> None:
            original(file, name, mode, *args, **kwargs)

        def then(descriptor: int) -> None:
            file._dabo_descriptor = descriptor

        act() if mode == "r" else writes.open_natively(name, mode == "w", act, then)

    def end(original: "Any", file: "Any") -> None:
        original(file)
        if "_dabo_descriptor" in vars(file):
            os.close(vars(file).pop("_dabo_descriptor"))

    around(h5py, "File.__init__", begin)
    around(h5py, "File.close", end)


def _sqlite(writes: "Writes", sqlite3: "Any") -> None:
    def connect(original: "Any", database: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        def act() -> "Any":
            return original(database, *args, **kwargs)

        is_path = database not in ("", ":memory:") and not kwargs.get("uri")
        return writes.open_natively(database, False, act) if is_path else act()

    around(sqlite3, "connect", connect)
    sqlite3.dbapi2.connect = sqlite3.connect
