"""Records tasks on Ray, one part of a curve table for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dabo.training.collect.family import Family
from dabo.training.data.tables import write_table
from dabo.training.pipeline.cluster import Cluster, PartMaker


@dataclass(frozen=True)
class Recorder:
    find: Callable[[int], tuple[Family, int]]
    """A part's family, and its task's number there."""
    runs: int | None
    seed: int

    def write_part(self, part: int, path: Path) -> None:
        family, number = self.find(part)
        write_table(path, "curves", family.record(number, self.runs or family.runs, self.seed))

    def maker(self) -> PartMaker:
        return self.write_part

    def record(self, cluster: Cluster, paths: Sequence[Path]) -> None:
        """Those parts that are missing."""
        cluster.make_parts("collecting", self.maker, list(paths))
