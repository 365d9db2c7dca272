"""Runs the stages in order, and skips those that are done."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

from dabo.checkpoints import read_header
from dabo.errors import DaboError
from dabo.training.cluster import Cluster
from dabo.training.corpus import SAMPLE, RealTask, read_corpus
from dabo.training.jobs import Jobs
from dabo.training.stamps import stamp
from dabo.training.stored_corpus import Corpus

STAGES = ("corpus", "diffusion", "sampling", "forecaster")
log = logging.getLogger(__name__)


def run_pipeline(
    jobs: Jobs,
    cluster: Cluster,
    tasks: Sequence[RealTask] | None = None,
    only: Sequence[str] = (),
) -> dict[str, Any]:
    """Run `only` those stages, or all, and return each one's output and figures.

    Without `tasks`, the corpus is the one in the work folder, or else the packaged sample.
    """
    if unknown := set(only) - set(STAGES):
        raise DaboError(f"no stage {unknown.pop()!r}: choose from {', '.join(STAGES)}")
    if jobs.init:
        jobs.model.load(jobs.init)  # a bad file should not wait for the stages before its own
    needed = STAGES if jobs.section.forecaster.shares.diffusion else (STAGES[0], STAGES[-1])
    wanted = [stage for stage in STAGES if stage in (only or needed)]
    runners: dict[str, Callable[[Jobs, Cluster], dict[str, Any]]] = {
        "diffusion": _diffusion,
        "sampling": _sampling,
        "forecaster": _forecaster,
    }
    results: dict[str, Any] = {}
    chain = ""
    for stage in STAGES[: STAGES.index(wanted[-1]) + 1]:
        if stage not in (*needed, *wanted) and wanted[-1] == "forecaster":
            continue
        if stage not in wanted and not _done(jobs, stage):
            raise DaboError(f"{jobs.out} lacks the {stage} stage: run it first, or drop --stage")
        if stage == "corpus":
            chain, results[stage] = _corpus(jobs, tasks)
            continue
        chain = _stamp(jobs, stage, _settings(jobs, stage) | {"inputs": chain})
        if stage in wanted:
            results[stage] = runners[stage](jobs, cluster)
    return {stage: results[stage] for stage in wanted}


def _corpus(jobs: Jobs, tasks: Sequence[RealTask] | None) -> tuple[str, dict[str, Any]]:
    [path], section = jobs.outputs("corpus"), jobs.recipe.corpus
    if tasks is None and path.exists():
        corpus = Corpus.load(path)
    else:
        if tasks is None:
            log.warning("No --corpus was given: training on the small packaged sample.")
        corpus = Corpus.split(tasks or read_corpus([SAMPLE]), section.held_out, section.exclude)
    digest = _stamp(jobs, "corpus", section.model_dump() | {"curves": corpus.digest()})
    if not path.exists():
        corpus.save(path)
    counts = {
        "tasks": len(corpus.training),
        "runs": sum(len(task.curves) for task in corpus.training),
        "held_out_tasks": len(corpus.held_out),
    }
    return digest, {"path": str(path)} | counts


def _diffusion(jobs: Jobs, cluster: Cluster) -> dict[str, Any]:
    return _train(jobs, cluster, "diffusion", jobs.model.diffusion_kind, jobs.train_diffusion)


def _sampling(jobs: Jobs, cluster: Cluster) -> dict[str, Any]:
    sizes = jobs.section.sampling
    cluster.make_parts("sampling", jobs.shard_maker, jobs.outputs("sampling"))
    curves = sizes.shards * sizes.groups * sizes.curves
    return {"path": str(jobs.folder("sampling")), "curves": curves}


def _forecaster(jobs: Jobs, cluster: Cluster) -> dict[str, Any]:
    return _train(jobs, cluster, "forecaster", jobs.kind, jobs.train_forecaster)


def _train(jobs: Jobs, cluster: Cluster, stage: str, kind: str, job: Any) -> dict[str, Any]:
    [path], settings = jobs.outputs(stage), getattr(jobs.section, stage).optimisation
    if not path.exists():
        cluster.train(kind, job, settings.steps, settings.batches, jobs.folder(stage))
    return {"path": str(path)} | read_header(path, kind)["notes"]["figures"]


def _done(jobs: Jobs, stage: str) -> bool:
    return all(path.exists() for path in jobs.outputs(stage))


def _settings(jobs: Jobs, stage: str) -> dict[str, Any]:
    ignored = {"optimisation": {"checkpoint_every"}, "init": True}
    settings = getattr(jobs.section, stage).model_dump(exclude=ignored)
    if stage == "forecaster" and jobs.init:
        settings["init"] = hashlib.sha256(jobs.init.read_bytes()).hexdigest()
    return settings


def _stamp(jobs: Jobs, stage: str, settings: dict[str, Any]) -> str:
    folder, output = jobs.folder(stage), jobs.outputs(stage)[0]
    # Weights lie beside their stage's folder. With the folder gone, nothing vouches for them.
    if output.exists() and not folder.exists():
        raise DaboError(f"{output} is from another run: delete or move it")
    return stamp(folder, settings, "--name" if stage == "forecaster" else "--out")
