"""How close the task diffusion prior is to real curves that it never saw.

Run as `python -m dabo.benchmarks.priors.fidelity WORK_FOLDER`.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor

from dabo._models.scale import LIMIT
from dabo.benchmarks.priors import distances
from dabo.training.data.corpus import RealTask, read_corpus
from dabo.training.data.labels import POINTS, TIMES, encode_configs, on_task_scale, whole_curves
from dabo.training.data.stored_corpus import Corpus
from dabo.training.priors.diffusion import task_model
from dabo.training.priors.parametric import ParametricPrior
from dabo.training.priors.real import RealPrior
from dabo.training.rng import seeded

CURVES = 5000
TASKS = 1000
DENSE = 250
MOVING = 0.1
"""Flat curves are all alike, so only those with this standard deviation can be told from copies."""


def measure(
    work: Path, unseen: Sequence[Path] = (), picture: Path | None = None
) -> dict[str, object]:
    """`unseen` are more curve tables to measure from, beside the sources that were kept aside."""
    corpus = Corpus.load(work / "corpus" / "runs.parquet")
    generator = seeded(0)
    synthetic: list[task_model.SyntheticTask] = []
    for path in sorted((work / f"{task_model.KIND}-shards").glob("part-*.parquet")):
        synthetic += task_model.read_shard(path) if len(synthetic) < TASKS else []
    pool = len(synthetic[0].curves)
    parametric = [
        curves
        for _ in range(len(synthetic) // 4)
        for curves in ParametricPrior(ratios=True).draw(4, pool, TIMES, generator).curves
    ]
    sides = {
        "real": _as_shown(corpus.validation),
        "diffusion": [on_task_scale(_stretched(task.curves.sinh())) for task in synthetic],
        "parametric": [on_task_scale(curves) for curves in parametric],
        "training corpus": _as_shown(corpus.training),
    }
    drawn = {name: _draw_evenly(tasks, generator) for name, tasks in sides.items()}
    figures: dict[str, object] = {}
    references = {name: drawn[name] for name in ("real", "training corpus")}
    for path in unseen:
        references[path.stem] = _draw_evenly(_as_shown(read_corpus([path])), seeded(1))
    for reference, real in references.items():
        pairs = {
            n: distances.standardised(real, c)
            for n, c in drawn.items()
            if n not in (reference, "real")
        }
        figures[f"from {reference}"] = {
            name: {
                "frechet": distances.frechet_distance(*pair),
                "mmd2": distances.squared_mmd(*pair),
            }
            for name, pair in pairs.items()
        }
    figures["nearest training curve"] = _novelty(drawn, torch.cat(sides["training corpus"]))
    dense = [task for task in corpus.training if len(task.curves) >= DENSE]
    figures["predictability"] = {
        "training corpus": predictability([(encode_configs(t), whole_curves(t)) for t in dense]),
        "diffusion": predictability(synthetic[:: task_model.FAMILY]),
    }
    if picture:
        _draw_picture({name: sides[name] for name in list(sides)[:3]}, generator, picture)
    return figures


def predictability(tasks: Sequence[tuple[Tensor, Tensor]]) -> float:
    """How far configurations explain final values, for tasks of (configurations, curves).

    It is the mean rank correlation of a forest's forecasts, from two thirds of up to 250 runs.
    """
    found = []
    for configs, curves in tasks:
        rows = np.random.default_rng(0).permutation(len(curves))[:DENSE]
        finals = curves[:, -1].nan_to_num(LIMIT)
        known, asked = np.split(rows, [2 * len(rows) // 3])
        forest = ExtraTreesRegressor(30, min_samples_leaf=2, random_state=0)
        forecasts = forest.fit(configs[known], finals[known]).predict(configs[asked])
        found.append(spearmanr(forecasts, finals[asked]).statistic)
    return float(np.nanmean(found))


def _as_shown(tasks: Sequence[RealTask]) -> list[Tensor]:
    """As the engine shows them to the network, which is what both priors stand in for."""
    pairs = zip(tasks, RealPrior(tasks).tables, strict=True)
    return [whole_curves(replace(task, curves=table.ratios)) for task, table in pairs]


def _stretched(curves: Tensor) -> Tensor:
    return torch.nn.functional.interpolate(curves[None], POINTS, mode="linear", align_corners=True)[
        0
    ]


def _draw_evenly(tasks: Sequence[Tensor], generator: torch.Generator) -> np.ndarray:
    finite = [curves[curves.isfinite().all(1)] for curves in tasks]
    weights = torch.cat([torch.ones(len(curves)) / len(curves) for curves in finite])
    return torch.cat(finite)[torch.multinomial(weights, CURVES, True, generator=generator)].numpy()


def _novelty(drawn: dict[str, np.ndarray], training: Tensor) -> dict[str, dict[str, float]]:
    """A training curve is compared with the other training curves, as a yardstick."""
    known = training[training.isfinite().all(1)].numpy()
    figures = {}
    for name in ("diffusion", "training corpus", "real"):
        moving = drawn[name][drawn[name].std(1) > MOVING][:1000]
        gaps = distances.nearest_distances(moving, known, skip=int(name == "training corpus"))
        figures[name] = {"median": float(np.median(gaps)), "least": float(gaps.min())}
    return figures


def _draw_picture(sides: dict[str, list[Tensor]], generator: torch.Generator, path: Path) -> None:
    figure = Figure(figsize=(9, 7), layout="constrained")
    panels = figure.subplots(4, len(sides), sharex=True, sharey=True)
    for column, (name, tasks) in zip(panels.T, sides.items(), strict=True):
        column[0].set_title("real, kept aside" if name == "real" else name)
        for panel, pick in zip(
            column, torch.randperm(len(tasks), generator=generator), strict=False
        ):
            rows = torch.randperm(len(tasks[pick]), generator=generator)[:30]
            panel.plot(range(1, POINTS + 1), tasks[pick][rows].T, linewidth=0.7)
            panel.set_ylim(-0.2, 7)
    figure.supxlabel("point")
    figure.supylabel("value on the task's scale (0 is its best)")
    figure.savefig(path, dpi=90)


def main(work: Path, unseen: list[Path] | None = None, picture: Path | None = None) -> None:
    typer.echo(json.dumps(measure(work, unseen or (), picture), indent=2))


if __name__ == "__main__":
    typer.run(main)
