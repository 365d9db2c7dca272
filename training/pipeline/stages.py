"""The four stages from real curves to a forecaster's weights. They share only the work folder."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dabo._storage.weights import bundled_path, read_header, save_weights
from dabo.errors import DaboError
from dabo.training.data.corpus import SAMPLE, RealTask, read_corpus
from dabo.training.data.stored_corpus import Corpus
from dabo.training.pipeline.cluster import Cluster, PartMaker, part_paths
from dabo.training.pipeline.loop import TrainingObjective, rank_and_size, train
from dabo.training.pipeline.recipe import ModelSection, Recipe
from dabo.training.pipeline.stamps import stamp
from dabo.training.priors.diffusion.process import Denoising, Examples, Schedule
from dabo.training.priors.diffusion.unet import UNet
from dabo.training.priors.real import RealPrior
from dabo.training.rng import seeded

STAGES = ("corpus", "diffusion", "sampling", "forecaster")
# Streams of random numbers, apart from the training loop's.
EXAMPLES, SHARDS = 1, 3
log = logging.getLogger(__name__)


class Pipeline(ABC):
    """A subclass gives what differs between forecasters. It is sent to the workers whole."""

    kind: str
    build_network: Callable[[Any], nn.Module]
    load_network: Callable[[Path], nn.Module]
    diffusion_kind: str
    schedule: Schedule

    def __init__(self, recipe: Recipe, out: Path, name: str | None = None) -> None:
        """`name` is of the forecaster's weights. Several can be trained on the same shards."""
        self.recipe, self.out, self.name = recipe, out, name or self.kind
        self.section: ModelSection[Any] = getattr(recipe, self.kind.replace("-", "_"))
        init = self.section.forecaster.init
        self.init = bundled_path(self.kind) if init == "bundled" else Path(init) if init else None

    def sampling_notes(self, examples: Examples) -> dict[str, Any]:
        """What sampling needs beside the U-Net. It is stored in the weights' header."""
        return {}

    @abstractmethod
    def diffusion_problem(self, generator: torch.Generator) -> tuple[UNet, Examples, Examples]:
        """An untrained U-Net, the examples to train it on, and those to validate it on."""

    @abstractmethod
    def shard_writer(self, weights: Path) -> Callable[[Path, torch.Generator], None]: ...

    @abstractmethod
    def objective(self, shards: Sequence[Path]) -> TrainingObjective: ...

    def folder(self, stage: str) -> Path:
        names = ("corpus", self.diffusion_kind, f"{self.diffusion_kind}-shards", self.name)
        return self.out / names[STAGES.index(stage)]

    def outputs(self, stage: str) -> list[Path]:
        folder = self.folder(stage)
        if stage == "corpus":
            return [folder / "runs.parquet"]
        if stage == "sampling":
            return part_paths(folder, self.section.sampling.shards)
        return [folder.with_name(f"{folder.name}.safetensors")]

    def real_priors(self) -> tuple[RealPrior, RealPrior]:
        """Of the training sources, and of those held out."""
        corpus = Corpus.load(*self.outputs("corpus"))
        training = RealPrior(corpus.training, self.recipe.corpus.emphasis)
        return training, RealPrior(corpus.validation, plain=True)

    # On the driver.

    def run(
        self, cluster: Cluster, tasks: Sequence[RealTask] | None = None, only: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Finish `only` those stages, or all, and return each one's output and figures.

        Without `tasks`, the corpus is the one in the work folder, or else the packaged sample.
        """
        if unknown := set(only) - set(STAGES):
            raise DaboError(f"no stage {unknown.pop()!r}: choose from {', '.join(STAGES)}")
        if self.init:
            self.load_network(self.init)  # refuse a bad file before the earlier stages run
        needed = STAGES if self.section.forecaster.shares.diffusion else (STAGES[0], STAGES[-1])
        wanted = [stage for stage in STAGES if stage in (only or needed)]
        results, digest = {}, ""
        for stage in STAGES[: STAGES.index(wanted[-1]) + 1]:
            if stage not in (*needed, *wanted) and wanted[-1] == "forecaster":
                continue
            if stage not in wanted and not all(path.exists() for path in self.outputs(stage)):
                raise DaboError(f"{self.out} lacks the {stage} stage: run it, or drop --stage")
            if stage == "corpus":
                digest, results[stage] = self._corpus(tasks)
                continue
            digest = self._stamp(stage, digest)
            if stage in wanted:
                results[stage] = (
                    self._sample(cluster) if stage == "sampling" else self._train(stage, cluster)
                )
        return {stage: results[stage] for stage in wanted}

    def _corpus(self, tasks: Sequence[RealTask] | None) -> tuple[str, dict[str, Any]]:
        [path], section = self.outputs("corpus"), self.recipe.corpus
        if tasks is None and path.exists():
            corpus = Corpus.load(path)
        else:
            if tasks is None:
                log.warning("No --corpus was given: training on the small packaged sample.")
            corpus = Corpus.split(tasks or read_corpus([SAMPLE]), section.held_out, section.exclude)
        digest = stamp(path.parent, section.model_dump() | {"curves": corpus.digest()}, "--out")
        if not path.exists():
            corpus.save(path)
        return digest, {
            "path": str(path),
            "tasks": len(corpus.training),
            "runs": sum(len(task.curves) for task in corpus.training),
            "held_out_tasks": len(corpus.held_out),
        }

    def _stamp(self, stage: str, inputs: str) -> str:
        folder, output = self.folder(stage), self.outputs(stage)[0]
        # Weights lie beside their stage's folder. With the folder gone, their settings are unknown.
        if output.exists() and not folder.exists():
            raise DaboError(f"{output} is from another run: delete or move it")
        ignored = {"optimisation": {"checkpoint_every", "loaders"}, "init": True}
        section = getattr(self.section, stage)
        settings = section.model_dump(exclude=ignored) | {"inputs": inputs}
        if stage == "forecaster":
            settings["init"] = self.init and hashlib.sha256(self.init.read_bytes()).hexdigest()
        return stamp(folder, settings, "--name" if stage == "forecaster" else "--out")

    def _sample(self, cluster: Cluster) -> dict[str, Any]:
        sizes = self.section.sampling
        cluster.make_parts("sampling", self.shard_maker, self.outputs("sampling"))
        curves = sizes.shards * sizes.groups * sizes.curves
        return {"path": str(self.folder("sampling")), "curves": curves}

    def _train(self, stage: str, cluster: Cluster) -> dict[str, Any]:
        [path], settings = self.outputs(stage), getattr(self.section, stage).optimisation
        kind = self.diffusion_kind if stage == "diffusion" else self.kind
        job = self.train_diffusion if stage == "diffusion" else self.train_forecaster
        if not path.exists():
            cluster.train(kind, job, settings.steps, settings.batches, self.folder(stage))
        return {"path": str(path)} | read_header(path, kind)["notes"]["figures"]

    # On the workers.

    def train_diffusion(self, on_step: Callable[[int], None]) -> None:
        section = self.section.diffusion
        torch.manual_seed(section.optimisation.seed)
        unet, examples, checks = self.diffusion_problem(seeded(section.optimisation.seed, EXAMPLES))
        objective = Denoising(self.schedule, examples, checks, section.batch_size)
        figures = train(unet, objective, section.optimisation, self.folder("diffusion"), on_step)
        notes = self.sampling_notes(examples)
        self._save("diffusion", self.diffusion_kind, unet, figures=figures, **notes)

    def shard_maker(self) -> PartMaker:
        write = self.shard_writer(self.outputs("diffusion")[0])
        seed = self.section.diffusion.optimisation.seed
        return lambda number, path: write(path, seeded(seed, SHARDS, number, 1))

    def train_forecaster(self, on_step: Callable[[int], None]) -> None:
        section, init = self.section.forecaster, self.init
        objective = self.objective(self.outputs("sampling") if section.shares.diffusion else [])
        torch.manual_seed(section.optimisation.seed)
        network = self.load_network(init) if init else self.build_network(section.network)
        folder = self.folder("forecaster")
        figures = train(network, objective, section.optimisation, folder, on_step)
        made_with = self.section.model_dump(exclude={"forecaster": {"network", "init"}})
        start = read_header(init, self.kind)["notes"] if init else None
        self._save("forecaster", self.kind, network, figures=figures, recipe=made_with, init=start)

    def _save(self, stage: str, kind: str, network: Any, **notes: Any) -> None:
        if rank_and_size()[0] == 0:
            save_weights(self.outputs(stage)[0], kind, asdict(network.config), network, **notes)
