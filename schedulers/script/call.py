"""One trial of `dabo.sweep`: calls the function that it has stored, as W&B's agent would."""

import json
import os
import pickle
import sys
from typing import Any


def main(path: str, *values: str) -> None:
    with open(os.path.normpath(path), "rb") as file:  # noqa: PTH123
        theirs = pickle.load(file)
        sys.path[:] = [*theirs, *(each for each in sys.path if each not in theirs)]
        function = pickle.load(file)
    del sys.argv[1:]  # the function may parse them
    # `torch.save(model)` looks a notebook's classes up by name.
    names: dict[str, Any] = getattr(getattr(function, "func", function), "__globals__", {})
    if names.get("__name__") == "__main__":
        vars(sys.modules["__main__"]).update(
            {n: v for n, v in names.items() if isinstance(v, type)}
        )
    function(*map(json.loads, values))
    getattr(sys.modules.get("wandb"), "finish", bool)()


if __name__ == "__main__":
    main(*sys.argv[1:])
