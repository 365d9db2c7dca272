"""Module paths that Tune's pickles name, and where each module is now."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

MOVED = {
    "dabo.space": "dabo._storage.migrations.pickled_space",
    "dabo.domains": "dabo._storage.migrations.pickled_space",
}
SIBLINGS = ("dabo.schedulers", "dabo.training", "dabo.benchmarks")
"""In a checkout these lie beside `dabo/`, which reaches them by symbolic links if Git made any."""


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name in SIBLINGS:
            init = Path(__file__).parents[1] / name.removeprefix("dabo.") / "__init__.py"
            return spec_from_file_location(name, init) if init.is_file() else None
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
