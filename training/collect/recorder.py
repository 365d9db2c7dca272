"""Records the catalogue's problems on Ray, one part of a curve table for each."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dabo.training.collect.catalogue import record_problem
from dabo.training.data.tables import read_parquet, write_table
from dabo.training.pipeline.cluster import Cluster, PartMaker, part_paths
from dabo.training.pipeline.stamps import stamp

KIND = "curves"


@dataclass(frozen=True)
class Recorder:
    runs: int
    steps: int
    seed: int

    def write_part(self, number: int, path: Path) -> None:
        write_table(path, KIND, record_problem(number, self.runs, self.steps, self.seed))

    def maker(self) -> PartMaker:
        return self.write_part

    def collect(self, problems: int, out: Path, cluster: Cluster) -> dict[str, float]:
        """Record the problems that `out` lacks, and count what it then holds."""
        stamp(out, vars(self), "--out")
        paths = part_paths(out, problems)
        cluster.make_parts("collecting", self.maker, paths)
        rows = pd.concat([read_parquet(path).to_pandas() for path in paths])
        return {"problems": problems, "tasks": rows["task"].nunique(), "curves": len(rows)}
