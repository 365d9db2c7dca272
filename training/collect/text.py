"""Text from the running Python's standard library."""

import ast
import sysconfig
from pathlib import Path


def source_files(package: str) -> list[str]:
    root = Path(sysconfig.get_path("stdlib"), package)
    paths = sorted(root.rglob("*.py")) if root.is_dir() else [root.with_suffix(".py")]
    return [
        path.read_text("utf-8")
        for path in paths
        if "test" not in path.relative_to(root.parent).parts
    ]


def docstrings(package: str) -> list[str]:
    nodes = (node for source in source_files(package) for node in ast.walk(ast.parse(source)))
    documented = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return [text for node in documented if (text := ast.get_docstring(node))]
