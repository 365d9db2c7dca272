import ast
import re
from pathlib import Path

import pytest

from dabo import DaboError
from dabo._ray import names, startup
from dabo.local_ray import loopback

PACKAGE = Path(names.__file__).parent
OWN_OR_PYTHONS = {"_replace", "_asdict"}


def private_names(path):
    """Those that a file reads from objects or imports from Ray, and does not define itself."""
    source = path.read_text()
    used = set(re.findall(r'(?:getattr\(\w+, |\.get\()"(_\w+)"', source))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            used.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("ray"):
            used |= {*node.module.split("."), *(alias.name for alias in node.names)}
    own = set(re.findall(r"(?:self\.|def )(_\w+)\b(?:\(| ?[:=,])", source))
    return {name for name in used - own - OWN_OR_PYTHONS if re.fullmatch("_[^_].*", name)}


def test_no_module_outside_the_package_uses_a_private_name_of_rays():
    root = PACKAGE.parents[1]
    folders = ("dabo", "schedulers", "training", "benchmarks")
    paths = [p for f in folders for p in (root / f).rglob("*.py") if p.resolve().parent != PACKAGE]
    with_ray = [p for p in paths if re.search(r"(from|import) ray\b", p.read_text())]
    assert len(with_ray) > 10
    assert {path.name: found for path in with_ray if (found := private_names(path))} == {}


def test_every_private_name_in_the_package_is_checked():
    files = ("controller.py", "failures.py", "samples.py", "trials.py")
    used = set().union(*(private_names(PACKAGE / file) for file in files))
    assert len(used) > 25
    assert used <= set(re.findall(r"\w+", Path(names.__file__).read_text()))


def test_a_ray_that_cannot_be_kept_on_loopback_is_not_started(monkeypatch):
    monkeypatch.setattr(startup, "SWITCH", "ray.renamed_in_a_later_ray")
    with pytest.raises(DaboError, match="renamed_in_a_later_ray"), loopback():
        pytest.fail("it went on")
