"""How much faster two sampling actors are than one. It needs two idle cores.

Run as `python -m dabo.benchmarks.priors.sampling_speed WORK_FOLDER`.
"""

import json
import tempfile
from pathlib import Path

import typer

from dabo.local_ray import start_ray
from dabo.training.cluster import Cluster, part_paths
from dabo.training.jobs import Jobs
from dabo.training.recipe import load_recipe


def curves_a_second(jobs: Jobs, actors: int, shards: int) -> float:
    """From when every actor has written a shard, so that their start-up is left out."""
    with tempfile.TemporaryDirectory() as folder, Cluster(actors, gpu=False) as cluster:
        paths = part_paths(Path(folder), actors * (shards + 1))
        cluster.make_parts(f"{actors} actors", jobs.shard_maker, paths)
        written = sorted(path.stat().st_mtime for path in paths)
    sizes = jobs.section.sampling
    return actors * shards * sizes.groups * sizes.curves / (written[-1] - written[actors - 1])


def main(work: Path, recipe: str = "default", shards_an_actor: int = 4) -> None:
    jobs = Jobs(load_recipe(recipe), "da-pfn", work.resolve(), "da-pfn")
    with start_ray(2):
        one, two = (curves_a_second(jobs, actors, shards_an_actor) for actors in (1, 2))
    typer.echo(json.dumps({"one_actor": one, "two_actors": two, "speed_up": two / one}, indent=2))


if __name__ == "__main__":
    typer.run(main)
