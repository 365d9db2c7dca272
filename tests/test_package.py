import ast
import subprocess
import sys
from pathlib import Path

import pytest

METHOD = Path(__file__).parents[1] / "dabo"
SIBLINGS = ("dabo.schedulers", "dabo.training", "dabo.benchmarks")


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_method_imports_none_of_its_siblings():
    doors = (METHOD / "__init__.py", METHOD / "cli")
    files = [
        path
        for path in METHOD.rglob("*.py")
        if path.resolve().is_relative_to(METHOD) and not any(map(path.is_relative_to, doors))
    ]
    assert len(files) > 20
    assert not [
        (p.name, name) for p in files for name in imported_by(p) if name.startswith(SIBLINGS)
    ]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import dabo, dabo.cli; dabo.cli.build_app()", {"torch", "ray", "pandas"}),
        ("import dabo.study, dabo.training.pfn, dabo.training.loop", {"ray"}),
    ],
)
def test_heavy_libraries_load_only_where_needed(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "dabo" in loaded
    assert not absent & set(loaded)
