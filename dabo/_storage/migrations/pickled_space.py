"""Stands in for `dabo.space` and `dabo.domains` in the pickles that DABO 0.1.0 wrote.

`tuner.pkl` holds a space if its searcher had served an earlier `Tuner`.
"""

from typing import Any

from dabo._space import domains, space


class PickledPart:
    """Any of the release's classes: its attributes tell which."""

    def tree(self) -> Any:
        match vars(self):
            case {"value": value}:
                return value
            case {"function": function, "path": path}:
                return domains.Derived(function, path)
            case {"options": options, "grid": grid}:
                return domains.Categorical([option.tree() for option in options], grid)
            case {"kind": kind, "parts": parts}:
                return domains.like(kind(parts), [part.tree() for part in parts.values()])
        kind = (
            "normal" if "mean" in vars(self) else "uniform" if "low" in vars(self) else "integers"
        )
        return space.tree_from_json({"type": kind, **vars(self)})


class PickledSpace:
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = vars(space.Space(state["_root"].tree()))
        self.__class__ = space.Space  # type: ignore[assignment]


Space = PickledSpace
Constant = Uniform = Integers = Normal = Choice = Group = Derived = PickledPart
