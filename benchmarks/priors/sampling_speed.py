"""How much faster two sampling actors are than one. It needs two idle cores.

Plain processes do the same work beside them, to show what the machine itself allows.
Run as `python -m dabo.benchmarks.priors.sampling_speed WORK_FOLDER`.
"""

import json
import multiprocessing
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import typer
from ray import cloudpickle

from dabo.local_ray import start_ray
from dabo.training.pipeline.cluster import Cluster, part_paths
from dabo.training.pipeline.models import TaskPipeline
from dabo.training.pipeline.recipe import load_recipe

Sampler = Callable[[TaskPipeline, int, list[Path]], None]


def on_actors(pipeline: TaskPipeline, count: int, paths: list[Path]) -> None:
    with Cluster(count, gpu=False) as cluster:
        cluster.make_parts(f"{count} actors", pipeline.shard_maker, paths)


def in_processes(pipeline: TaskPipeline, count: int, paths: list[Path]) -> None:
    # The standard pickler cannot name the recipe's generic classes.
    parts, sent = list(enumerate(paths)), cloudpickle.dumps(pipeline)
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        pool.starmap(_make, [(sent, parts[index::count]) for index in range(count)], chunksize=1)


def _make(pipeline: bytes, parts: list[tuple[int, Path]]) -> None:
    torch.set_num_threads(1)
    make = cloudpickle.loads(pipeline).shard_maker()
    for part in parts:
        make(*part)


def curves_a_second(sampler: Sampler, pipeline: TaskPipeline, count: int, shards: int) -> float:
    """From when every worker has written a shard, so that their start-up is left out."""
    with tempfile.TemporaryDirectory() as folder:
        paths = part_paths(Path(folder), count * (shards + 1))
        sampler(pipeline, count, paths)
        written = sorted(path.stat().st_mtime for path in paths)
    sizes = pipeline.section.sampling
    return count * shards * sizes.groups * sizes.curves / (written[-1] - written[count - 1])


def main(work: Path, recipe: str = "default", shards_a_worker: int = 3) -> None:
    pipeline, figures = TaskPipeline(load_recipe(recipe), work.resolve()), {}
    with start_ray(2):
        for name, sampler in (("actors", on_actors), ("processes", in_processes)):
            one, two = (
                curves_a_second(sampler, pipeline, count, shards_a_worker) for count in (1, 2)
            )
            figures[name] = {"one": one, "two": two, "speed_up": two / one}
    typer.echo(json.dumps(figures, indent=2))


if __name__ == "__main__":
    typer.run(main)
