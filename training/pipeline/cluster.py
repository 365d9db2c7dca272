"""Spreads the pipeline's work over Ray: parts over a pool of actors, training over workers.

The workers are plain actors that rendezvous through a file. Ray Train's rendezvous listens on every
network interface, even where Ray itself is kept on loopback.
"""

import logging
import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import torch
from torch import distributed

from dabo.errors import DaboError
from dabo.local_ray import start_ray
from dabo.training.devices import use_gpu
from dabo.training.progress import progress_bar

RESTARTS = 5
log = logging.getLogger(__name__)

PartMaker = Callable[[int, Path], None]
"""Writes the numbered part to the path, whole or not at all, the same on any actor."""
TrainingJob = Callable[[Callable[[int], None]], None]
"""Trains from its last checkpoint, and calls its argument with each step's number."""
Place = tuple[str, list[str]]
"""A worker's node, and the GPUs that Ray has given it."""


def part_paths(folder: Path, count: int) -> list[Path]:
    return [folder / f"part-{number:05d}.parquet" for number in range(count)]


class Cluster(ExitStack):
    """`workers` processes on Ray, which is started when first needed. With 0, no Ray is used.

    Left out, `gpu` is whether the cluster has any that this PyTorch can use, and `workers` is its
    number of GPUs or CPUs.
    """

    def __init__(
        self, workers: int | None = None, gpu: bool | None = None, address: str | None = None
    ) -> None:
        super().__init__()
        self.workers, self.gpu, self.address = workers, gpu, address
        if workers == 0:
            self.enter_context(patch.dict(os.environ))
            use_gpu(gpu)

    def make_parts(self, label: str, maker: Callable[[], PartMaker], paths: Sequence[Path]) -> None:
        """Make the parts that are missing. Each actor calls `maker` once."""
        missing = [(number, path) for number, path in enumerate(paths) if not path.exists()]
        if not missing:
            return
        with progress_bar(label, len(paths)) as advance, ExitStack() as cleanup:
            if self.workers == 0:
                make = maker()
                made = (make(*part) for part in missing)
            else:
                from ray.util import ActorPool

                # Ray restarts a dead actor and gives it the part that it lost.
                retries = {"max_restarts": RESTARTS, "max_task_retries": RESTARTS}
                actors = self._launch(_PartActor, len(missing), cleanup, maker, **retries)
                pool = ActorPool(actors)
                made = pool.map_unordered(lambda actor, part: actor.make.remote(*part), missing)
            for done, _ in enumerate(made, len(paths) - len(missing) + 1):
                advance(done)

    def train(self, label: str, job: TrainingJob, steps: int, batches: int, folder: Path) -> None:
        """Run `job` on a process group. If a worker dies, a new group resumes from `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        with progress_bar(label, steps) as advance:
            if self.workers == 0:
                job(advance)
                return
            for _ in range(RESTARTS + 1):
                if self._train_once(job, batches, folder, advance):
                    return
                log.warning("A training worker died. Resuming from the last checkpoint.")
        raise DaboError(f"training workers died {RESTARTS + 1} times: are they out of memory?")

    def _train_once(
        self, job: TrainingJob, batches: int, folder: Path, advance: Callable[[int], None]
    ) -> bool:
        import ray

        rendezvous = folder / f"group-{uuid.uuid4().hex}"
        with ExitStack() as cleanup:
            cleanup.callback(rendezvous.unlink, missing_ok=True)
            workers = self._launch(_TrainingActor, batches, cleanup, max_concurrency=2)
            # An autoscaler may take longer to place them than the store waits for its last member.
            try:
                places = ray.get([worker.place.remote() for worker in workers])
                running = [
                    worker.run.remote(job, rank, places, rendezvous)
                    for rank, worker in enumerate(workers)
                ]
                while running:
                    finished, running = ray.wait(running, timeout=0.5)
                    # First, as a dead worker also makes the others fail, with a vaguer error.
                    steps = ray.get([worker.steps_done.remote() for worker in workers])
                    ray.get(finished)
                    if steps[0]:
                        advance(steps[0])
            except ray.exceptions.RayActorError:
                return False
        return True

    def _launch(
        self, kind: type, most: int, cleanup: ExitStack, *arguments: Any, **options: Any
    ) -> list[Any]:
        import ray

        self.enter_context(start_ray(self.workers, address=self.address))
        resources = ray.cluster_resources()
        # Ray also counts Apple's and Intel's GPUs, and the networks use only CUDA.
        usable = "GPU" in resources and torch.backends.cuda.is_built()
        gpu = usable if self.gpu is None else self.gpu
        available = int(resources.get("GPU" if gpu else "CPU", 0))
        count = min(most, self.workers or max(available, 1))
        if count > available:
            if not (self.address or os.environ.get("RAY_ADDRESS")):
                units = "GPUs" if gpu else "CPUs"
                raise DaboError(f"{count} workers need {count} {units}, and Ray has {available}")
            log.warning("Waiting for the cluster to grow from %d to %d workers.", available, count)
        remote: Any = ray.remote(num_cpus=1, num_gpus=int(gpu), **options)(kind)
        actors = [remote.remote(gpu, *arguments) for _ in range(count)]
        for actor in actors:
            cleanup.callback(ray.kill, actor)
        cleanup.push(_unwrap_bad_input)
        return actors


def _unwrap_bad_input(kind: Any, error: BaseException | None, trace: Any) -> None:
    """Ray wraps a remote error's one clear line in a traceback."""
    if isinstance(cause := getattr(error, "cause", None), DaboError | OSError):
        raise cause from None


def interface_of(address: str) -> str | None:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, own in interfaces if address in (a.address for a in own)), None)


def gpus_beside(rank: int, places: Sequence[Place]) -> tuple[list[str], int]:
    """Those of all the workers on this one's node, and which of them is its own.

    Ray shows an actor only its own, and NCCL then cannot use NVLink. Ray Train shares them so too.
    """
    node, own = places[rank]
    visible = sorted({gpu for other, gpus in places if other == node for gpu in gpus})
    return visible, visible.index(own[0])


class _PartActor:
    def __init__(self, gpu: bool, maker: Callable[[], PartMaker]) -> None:
        torch.set_num_threads(1)
        self.gpu, self.maker = gpu, maker
        self.ready: PartMaker | None = None

    def make(self, number: int, path: Path) -> None:
        use_gpu(self.gpu)
        self.ready = self.ready or self.maker()
        self.ready(number, path)


class _TrainingActor:
    def __init__(self, gpu: bool) -> None:
        self.gpu, self.step = gpu, 0

    def steps_done(self) -> int:
        return self.step

    def place(self) -> Place:
        import ray

        return ray.get_runtime_context().get_node_id(), list(map(str, ray.get_gpu_ids()))

    def run(self, job: TrainingJob, rank: int, places: list[Place], rendezvous: Path) -> None:
        import ray

        size = len(places)
        if not rendezvous.parent.exists():
            raise DaboError(f"a worker cannot see {rendezvous.parent}: put --out on shared storage")
        torch.set_num_threads(1)
        # Gloo would bind the host name's address, which on many machines only they can reach.
        if interface := interface_of(ray.util.get_node_ip_address()):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        use_gpu(self.gpu, *gpus_beside(rank, places) if self.gpu else ())
        # Not a file:// address, in which PyTorch leaves a space as %20.
        store = distributed.FileStore(str(rendezvous), size)
        backend = "nccl" if self.gpu else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
        job(lambda step: setattr(self, "step", step))
