"""YAML as its writer meant it. By YAML 1.1, `no` is false, `010` is 8, and `1e-5` is text."""

import re
from typing import Any

import yaml

from dabo.errors import DaboError

_TAG = "tag:yaml.org,2002:"
_FORMS = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][\d_]*)",
    "float": r"[-+]?((\d[\d_]*\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d{1,2}|\.(inf|Inf|INF))",
    "null": r"~|null|Null|NULL|",
    "merge": r"<<",
}


class _SweepLoader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + name, re.compile(f"({form})$")) for name, form in _FORMS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    raise DaboError(f"line {key.start_mark.line + 1} names {key.value!r} again")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load(text: bytes) -> Any:
    return yaml.load(text, _SweepLoader)
