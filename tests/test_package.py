import ast
import subprocess
import sys
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SIBLINGS = ("dabo.schedulers", "dabo.training", "dabo.benchmarks")


@pytest.fixture(scope="module")
def modules():
    """Each module's package and syntax nodes, by the name that it is installed under."""
    found = {}
    for folder in ("dabo", "schedulers", "training", "benchmarks"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            if path.resolve().is_relative_to(ROOT.resolve() / folder):  # not through a link
                parts = path.relative_to(ROOT).with_suffix("").parts
                parts = parts if folder == "dabo" else ("dabo", *parts)
                nodes = list(ast.walk(ast.parse(path.read_bytes())))
                found[".".join(parts).removesuffix(".__init__")] = (".".join(parts[:-1]), nodes)
    assert len(found) > 100
    return found


@pytest.fixture(scope="module")
def imports(modules):
    """The modules of ours that each one names, also in a function or under TYPE_CHECKING."""

    def named(package, nodes):
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                members = (f"{base}.{alias.name}" for alias in node.names)
                yield from (member if member in modules else base for member in members)

    return {
        name: {each for each in named(*module) if each.partition(".")[0] == "dabo"}
        for name, module in modules.items()
    }


def test_the_method_imports_none_of_its_siblings(imports):
    method = [name for name in imports if not name.startswith((*SIBLINGS, "dabo.cli"))]
    method.remove("dabo")
    assert len(method) > 20
    assert not [(name, to) for name in method for to in imports[name] if to.startswith(SIBLINGS)]


def test_imports_form_no_circle(imports):
    TopologicalSorter(imports).prepare()  # its CycleError names the modules


def test_imports_point_one_way_between_packages(imports):
    def package(name):
        """A folder or a file of `dabo`, and each adapter by itself."""
        return tuple(name.split(".")[1 : 3 if name.startswith("dabo.schedulers") else 2])

    needs = defaultdict(set)
    for name, used in imports.items():
        needs[package(name)] |= set(map(package, used)) - {package(name), ()}
    TopologicalSorter(needs).prepare()  # its CycleError names the packages


def test_the_engines_layers_import_only_those_before_them(imports):
    layers = [
        "_space",
        "_history",
        "_storage",
        "_models",
        "_posterior",
        "_acquisition",
        "_scheduling",
    ]
    for place, layer in enumerate(layers):
        above = tuple(f"dabo.{each}" for each in layers[place + 1 :])
        own = [name for name in imports if name.startswith(f"dabo.{layer}")]
        assert own and not [
            (name, to) for name in own for to in imports[name] if to.startswith(above)
        ]


def test_no_two_classes_share_a_name(modules):
    homes = defaultdict(list)
    for name, (_, nodes) in modules.items():
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)
    shared = [f"{name}: {', '.join(found)}" for name, found in homes.items() if len(found) > 1]
    assert not shared, "\n".join(shared)


def test_pyproject_lists_every_subpackage(modules):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert sorted(listed) == sorted({package for package, _ in modules.values()})


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import dabo, dabo.cli; dabo.cli.build_app()", {"torch", "ray", "pandas"}),
        ("import dabo.study, dabo.cli.train, dabo.training.pipeline.models", {"ray"}),
    ],
)
def test_heavy_libraries_load_only_where_needed(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "dabo" in loaded
    assert not absent & set(loaded)
