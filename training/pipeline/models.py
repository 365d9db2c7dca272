"""The pipeline of each forecaster: its network, its diffusion prior and its mix of priors."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from dabo._models.cdpfn import network as cdpfn
from dabo._models.dapfn import network as dapfn
from dabo._models.dapfn.loading import load_network
from dabo._storage.weights import read_header
from dabo.training.devices import best_device
from dabo.training.objectives.cdpfn import CurveObjective
from dabo.training.objectives.dapfn import TaskObjective
from dabo.training.pipeline.stages import Pipeline
from dabo.training.priors.curve_datasets import diffusion_curves, parametric_curves, real_curves
from dabo.training.priors.diffusion import curve_model, process, task_model
from dabo.training.priors.diffusion.conditions import TaskUNet
from dabo.training.priors.diffusion.unet import UNet
from dabo.training.priors.parametric import ParametricPrior
from dabo.training.priors.tasks import Prior
from dabo.training.rng import seeded

PARAMETRIC_CURVES = 300_000
VALIDATION_CUTS = 100
Problem = tuple[UNet, process.Examples, process.Examples]


class TaskPipeline(Pipeline):
    """DA-PFN, which learns from whole tasks."""

    kind = dapfn.KIND
    build_network = staticmethod(dapfn.DAPFN)
    load_network = staticmethod(load_network)
    diffusion_kind = task_model.KIND
    schedule = staticmethod(process.cosine)

    def diffusion_problem(self, generator: torch.Generator) -> Problem:
        section, templates = self.section.diffusion, task_model.Templates(self.real_priors()[0])
        return (
            TaskUNet(templates.network_config(section.channels, section.patch)),
            templates.examples(section.cuts, generator),
            templates.examples(min(section.cuts, VALIDATION_CUTS), generator, aside=True),
        )

    def shard_writer(self, weights: Path) -> Callable[[Path, torch.Generator], None]:
        templates, sizes = task_model.Templates(self.real_priors()[0]), self.section.sampling
        unet = task_model.load_task_unet(weights).to(best_device())

        def write(path: Path, generator: torch.Generator) -> None:
            tasks = templates.compose(unet, sizes.groups, sizes.curves, sizes.steps, generator)
            task_model.write_shard(path, tasks)

        return write

    def objective(self, shards: Sequence[Path]) -> TaskObjective:
        section, (real, held_out) = self.section.forecaster, self.real_priors()
        priors: list[tuple[Prior, float]] = [
            (ParametricPrior(ratios=True), section.shares.parametric),
            (real, section.shares.real),
        ]
        if shards:
            priors.append((task_model.DiffusionPrior(shards), section.shares.diffusion))
        return TaskObjective(priors, held_out, section.batch_size, section.memory, section.steered)


class CurvePipeline(Pipeline):
    """CD-PFN, which learns from single curves."""

    kind = cdpfn.KIND
    build_network = staticmethod(cdpfn.CDPFN)
    load_network = staticmethod(cdpfn.load_curve_network)
    diffusion_kind = curve_model.KIND
    schedule = staticmethod(process.linear)

    def diffusion_problem(self, generator: torch.Generator) -> Problem:
        section, (real, held_out) = self.section.diffusion, self.real_priors()
        return (
            UNet(curve_model.network_config(section.channels, section.patch)),
            curve_model.draw_examples(real, section.cuts, generator),
            curve_model.draw_examples(held_out, min(section.cuts, VALIDATION_CUTS), generator),
        )

    def sampling_notes(self, examples: process.Examples) -> dict[str, Any]:
        seed = self.section.diffusion.optimisation.seed
        return {"mixture": curve_model.fit_mixture(examples.conditions, seed)}

    def shard_writer(self, weights: Path) -> Callable[[Path, torch.Generator], None]:
        mixture = read_header(weights, self.diffusion_kind)["notes"]["mixture"]
        unet, sizes = curve_model.load_curve_unet(weights).to(best_device()), self.section.sampling

        def write(path: Path, generator: torch.Generator) -> None:
            proxies = curve_model.draw_proxies(mixture, sizes.groups * sizes.curves, generator)
            groups = [
                curve_model.draw_curves(unet, group, sizes.steps, generator)
                for group in proxies.split(sizes.curves)
            ]
            curve_model.write_shard(path, torch.cat(groups))

        return write

    def objective(self, shards: Sequence[Path]) -> CurveObjective:
        section, (real, held_out) = self.section.forecaster, self.real_priors()
        shares, settings = section.shares, section.optimisation
        count = min(PARAMETRIC_CURVES, settings.steps * settings.batches * section.batch_size)
        makers = [
            (lambda: diffusion_curves(shards), shares.diffusion),
            (lambda: parametric_curves(count, seeded(settings.seed)), shares.parametric),
            (lambda: real_curves(real), shares.real),
        ]
        datasets = [(make(), share) for make, share in makers if share]
        return CurveObjective(datasets, real_curves(held_out), section.batch_size)


PIPELINES: dict[str, type[Pipeline]] = {"da-pfn": TaskPipeline, "cd-pfn": CurvePipeline}
