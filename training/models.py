"""What the pipeline needs to know about each model that it can train."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import nn

from dabo import curve_network, network
from dabo.training.curve_banks import diffusion_bank, parametric_bank, real_bank
from dabo.training.curve_pfn import CurveObjective
from dabo.training.diffusion import curve_model, process, task_model
from dabo.training.diffusion.process import Examples
from dabo.training.diffusion.task_shards import DiffusionPrior, write_shard
from dabo.training.diffusion.unet import UNet, UNetConfig
from dabo.training.loop import Objective, seeded
from dabo.training.parametric import ParametricPrior
from dabo.training.pfn import PFNObjective
from dabo.training.real import RealPrior
from dabo.training.recipe import ForecasterSection, SamplingSection
from dabo.training.tasks import Prior

PARAMETRIC_CURVES = 300_000


class Model(Protocol):
    kind: str
    diffusion_kind: str

    @property
    def schedule(self) -> process.Schedule: ...

    def unet_config(self, channels: Sequence[int], patch: int) -> UNetConfig: ...

    def examples(self, real: RealPrior, cuts: int, generator: torch.Generator) -> Examples: ...

    def sampling_notes(self, examples: Examples, seed: int) -> dict[str, Any]:
        """What sampling needs beside the U-Net. It is stored in the weights' header."""
        ...

    def write_shard(
        self, path: Path, source: "ShardSource", generator: torch.Generator
    ) -> None: ...

    def build(self, config: Any) -> nn.Module: ...

    def load(self, path: Path) -> nn.Module: ...

    def objective(
        self,
        section: ForecasterSection,
        real: RealPrior,
        validation: RealPrior,
        shards: Sequence[Path],
    ) -> Objective: ...


@dataclass(frozen=True)
class ShardSource:
    unet: UNet
    notes: dict[str, Any]
    real: RealPrior
    sizes: SamplingSection


class TaskModel:
    """DA-PFN, and the prior of whole tasks that it learns from."""

    kind = network.KIND
    diffusion_kind = task_model.KIND
    schedule = staticmethod(process.cosine)
    unet_config = staticmethod(task_model.network_config)
    examples = staticmethod(task_model.draw_examples)
    build = staticmethod(network.DAPFN)
    load = staticmethod(network.load_network)

    def sampling_notes(self, examples: Examples, seed: int) -> dict[str, Any]:
        return {}

    def write_shard(self, path: Path, source: ShardSource, generator: torch.Generator) -> None:
        sizes = source.sizes
        tasks = [
            task_model.compose_task(source.unet, source.real, sizes.curves, sizes.steps, generator)
            for _ in range(sizes.groups)
        ]
        write_shard(path, tasks)

    def objective(
        self,
        section: ForecasterSection,
        real: RealPrior,
        validation: RealPrior,
        shards: Sequence[Path],
    ) -> Objective:
        shares = section.shares
        priors: list[tuple[Prior, float]] = [
            (DiffusionPrior(shards), shares.diffusion),
            (ParametricPrior(), shares.parametric),
            (real, shares.real),
        ]
        return PFNObjective(priors, validation, section.batch_size)


class CurveModel:
    """CD-PFN, and the prior of single curves that it learns from."""

    kind = curve_network.KIND
    diffusion_kind = curve_model.KIND
    schedule = staticmethod(process.linear)
    unet_config = staticmethod(curve_model.network_config)
    examples = staticmethod(curve_model.draw_examples)
    build = staticmethod(curve_network.CDPFN)
    load = staticmethod(curve_network.load_curve_network)

    def sampling_notes(self, examples: Examples, seed: int) -> dict[str, Any]:
        return {"mixture": curve_model.fit_mixture(examples.conditions, seed)}

    def write_shard(self, path: Path, source: ShardSource, generator: torch.Generator) -> None:
        sizes = source.sizes
        proxies = curve_model.draw_proxies(
            source.notes["mixture"], sizes.groups * sizes.curves, generator
        )
        groups = [
            curve_model.draw_curves(source.unet, group, sizes.steps, generator)
            for group in proxies.split(sizes.curves)
        ]
        curve_model.write_shard(path, torch.cat(groups))

    def objective(
        self,
        section: ForecasterSection,
        real: RealPrior,
        validation: RealPrior,
        shards: Sequence[Path],
    ) -> Objective:
        shares, settings = section.shares, section.optimisation
        count = min(PARAMETRIC_CURVES, settings.steps * settings.batches * section.batch_size)
        makers = [
            (lambda: diffusion_bank(shards), shares.diffusion),
            (lambda: parametric_bank(count, seeded(settings.seed)), shares.parametric),
            (lambda: real_bank(real), shares.real),
        ]
        banks = [(make(), share) for make, share in makers if share]
        return CurveObjective(banks, real_bank(validation), section.batch_size)


MODELS: dict[str, Model] = {model.kind: model for model in (TaskModel(), CurveModel())}
