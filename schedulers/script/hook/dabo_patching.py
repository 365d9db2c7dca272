"""Wraps a library's functions, once the script imports it."""

import os
import sys

from dabo_reports import send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Replacement:
    """Stands in for a built-in function, which unlike Python's never becomes a method."""

    def __init__(self, module: str, original: "Any", call: "Any") -> None:
        self.__module__, self.__wrapped__, self._call = module, original, call
        for attribute in ("__name__", "__qualname__", "__doc__"):
            setattr(self, attribute, getattr(original, attribute, None))

    def __call__(self, *args: "Any", **kwargs: "Any") -> "Any":
        return self._call(self.__wrapped__, *args, **kwargs)

    def __reduce__(self) -> str:
        return self.__wrapped__.__name__


def around(owner: "Any", dotted: str, call: "Any") -> None:
    """`call` gets the original, and then the arguments."""
    *parents, name = dotted.split(".")
    for parent in parents:
        owner = getattr(owner, parent)
    original = getattr(owner, name)

    def method(*args: "Any", **kwargs: "Any") -> "Any":
        return call(original, *args, **kwargs)

    if not isinstance(original, type(len)):
        new: Any = method
        vars(new).update(getattr(original, "__dict__", {}), __wrapped__=original, is_heard=True)
        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(new, attribute, getattr(original, attribute, name))
    else:
        new = Replacement(owner.__name__, original, call)
        for capable in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in capable:
                capable.add(new)
    setattr(owner, name, new)


def listen(owner: "Any", name: str, after: "Any" = None, before: "Any" = None) -> None:
    """The listeners get the call's own arguments. A fault in one must not reach the script."""

    def tell(listener: "Any", args: "Any", kwargs: "Any") -> None:
        try:
            if listener:
                listener(*args, **kwargs)
        except Exception as error:
            send("note", f"could not listen to {name}: {error!r}")

    def call(original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        tell(before, args, kwargs)
        result = original(*args, **kwargs)
        tell(after, args, kwargs)
        return result

    around(owner, name, call)


class PatchingFinder:
    """Lets the other finders find a library, and patches it once it has been run."""

    def __init__(self, patches: "dict[str, Callable[[Any], None]]") -> None:
        self._patches = patches
        for name in patches.keys() & sys.modules.keys():
            self._patch(sys.modules[name])

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self._patches:
            return None
        finders = (
            each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        )
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, type):
            listen(spec.loader, "exec_module", self._patch)
        return spec

    def _patch(self, module: "Any") -> None:
        self._patches.pop(module.__name__, id)(module)
