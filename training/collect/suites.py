"""The suites' families, and their recording in parts, one for each task."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from dabo.errors import DaboError
from dabo.training.collect.dense import families as dense
from dabo.training.collect.everyday import (
    algorithmic,
    autoencoder,
    boosting,
    convolutional,
    finetuning,
    policy_gradient,
    q_learning,
    regression,
    scaling,
    shapes,
    transformer,
)
from dabo.training.collect.export import write_family, write_index
from dabo.training.collect.family import Family
from dabo.training.collect.recorder import Recorder
from dabo.training.pipeline.cluster import Cluster
from dabo.training.pipeline.stamps import stamp

_MODULES = (
    *(shapes, q_learning, policy_gradient, regression, autoencoder, algorithmic),
    *(boosting, convolutional, finetuning, transformer),
)
SUITES: dict[str, Sequence[Family]] = {
    "everyday": [module.FAMILY for module in _MODULES],
    "scaling": scaling.FAMILIES,
    "dense": dense.FAMILIES,
}
FAMILIES = {family.name: family for families in SUITES.values() for family in families}


def collect_suite(
    suite: str,
    out: Path,
    cluster: Cluster,
    names: Sequence[str] = (),
    tasks: int | None = None,
    runs: int | None = None,
    seed: int = 0,
) -> dict[str, float]:
    """Record the tasks that `out` lacks, and write one table a family from all that it has."""
    known = [family.name for family in SUITES[suite]]
    families = [_family(name, known) for name in dict.fromkeys(names or known)]
    wanted = [(f.name, number) for f in families for number in range(len(f.tasks[:tasks]))]
    wanted.sort(key=lambda task: task[1])  # a recording that is cut short still has every family
    stamp(out, {"suite": suite, "runs": runs, "seed": seed}, "--out")
    paths = [_part_paths(out, FAMILIES[name])[number] for name, number in wanted]
    Recorder(partial(_task, wanted), runs, seed).record(cluster, paths)
    return write_tables(out, SUITES[suite], seed)


def write_tables(out: Path, families: Sequence[Family], seed: int) -> dict[str, float]:
    entries = {}
    runs: dict[str, int] = {}
    for family in families:
        parts = [path for path in _part_paths(out, family) if path.exists()]
        if kept := write_family(out, family, parts):
            entries[family.name] = family.describe(list(kept), seed)
            runs |= kept
    write_index(out, entries)
    return {"families": len(entries), "tasks": len(runs), "curves": sum(runs.values())}


def _task(wanted: Sequence[tuple[str, int]], part: int) -> tuple[Family, int]:
    return FAMILIES[wanted[part][0]], wanted[part][1]


def _part_paths(out: Path, family: Family) -> list[Path]:
    return [out / "parts" / f"{task}.parquet" for task in family.tasks]


def _family(name: str, known: Sequence[str]) -> Family:
    if name not in known:
        raise DaboError(f"there is no family {name!r}: choose from {', '.join(known)}")
    family = FAMILIES[name]
    if family.needs and not find_spec(family.needs):
        raise DaboError(
            f"the family {name} needs {family.needs}: pip install 'dabo-tune[collect]', "
            "or choose others with --family"
        )
    return family
