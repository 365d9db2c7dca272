"""How well DA-LCE's difficulty proxy of a prefix agrees with that of the whole curve.

Run as `python -m dabo.benchmarks.priors.proxy_agreement CURVE_TABLE...`.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
import typer
from scipy.stats import spearmanr

from dabo._models.cdpfn.proxy import NAMES, dynamics
from dabo.training.data.corpus import RealTask, read_corpus
from dabo.training.rng import seeded

SHARES = (0.1, 0.2, 0.3)
SHORTEST = 30
RUNS_A_TASK = 100


def agreement(tasks: Sequence[RealTask], share: float) -> dict[str, float]:
    """Spearman's correlation for each feature, over as many finite runs from each task."""
    early, whole, generator = [], [], seeded(0)
    for task in tasks:
        curves, lengths = torch.from_numpy(task.curves), torch.from_numpy(task.lengths.copy())
        usable = ((curves.isfinite().sum(1) == lengths) & (lengths >= SHORTEST)).float()
        if usable.any():
            rows = torch.multinomial(usable, RUNS_A_TASK, replacement=True, generator=generator)
            early.append(dynamics(curves[rows], (share * lengths[rows]).round().long()))
            whole.append(dynamics(curves[rows], lengths[rows]))
    pairs = zip(NAMES, torch.cat(early).T, torch.cat(whole).T, strict=True)
    return {name: float(spearmanr(first, second).statistic) for name, first, second in pairs}


def main(tables: list[Path]) -> None:
    tasks = read_corpus(tables)
    typer.echo(json.dumps({share: agreement(tasks, share) for share in SHARES}, indent=2))


if __name__ == "__main__":
    typer.run(main)
