"""What a public source is, and the conversion that all of them share."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dabo.errors import DaboError


class PublishedRun(NamedTuple):
    """A row of a curve table."""

    task: str
    config: dict[str, Any]
    seed: int
    metric: str
    mode: str
    curve: ArrayLike


@dataclass(frozen=True)
class Source:
    origin: str
    """What the folder must be, as it is put to the user."""
    files: str
    """A glob pattern, from the top of that folder."""
    read: Callable[[Path], Iterable[PublishedRun]]
    """The runs in one of those files."""
    min_steps: int = 1

    def convert(self, folder: Path) -> pd.DataFrame:
        """The curve table of all the files in `folder`."""
        if not folder.is_dir():
            raise DaboError(f"there is no folder {folder}: give {self.origin}")
        rows = [row for path in sorted(folder.glob(self.files)) for row in self._rows(path)]
        if not rows:
            raise DaboError(f"{folder} has no runs in {self.files}: give {self.origin}")
        return pd.DataFrame(rows)

    def _rows(self, path: Path) -> list[dict[str, Any]]:
        try:
            rows = [_row(run) for run in self.read(path)]
        except DaboError:
            raise
        except KeyError as error:
            raise DaboError(f"{path} is not as published: it lacks {error}") from None
        except (ValueError, TypeError) as error:
            raise DaboError(f"{path} is not as published: {error}") from None
        return [row for row in rows if len(row["curve"]) >= self.min_steps]


def _row(run: PublishedRun) -> dict[str, Any]:
    with np.errstate(over="ignore"):  # too large for float32 is diverged
        curve = np.asarray(run.curve, np.float32)
    return run._asdict() | {"config": json.dumps(run.config, sort_keys=True), "curve": curve}
