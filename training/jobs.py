"""The work of each stage, as it runs on a worker. It reads and writes only the work folder."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

from dabo.checkpoints import bundled_path, read_header, save_weights
from dabo.training.cluster import PartMaker, part_paths
from dabo.training.diffusion.process import Denoising
from dabo.training.diffusion.unet import UNet, load_unet
from dabo.training.loop import best_device, seeded, train
from dabo.training.models import MODELS, Model, ShardSource
from dabo.training.real import RealPrior
from dabo.training.recipe import ModelSection, Recipe
from dabo.training.stored_corpus import Corpus

VALIDATION_CUTS = 100
# Streams of random numbers, apart from the training loop's.
EXAMPLES, VALIDATION, SHARDS = 1, 2, 3


@dataclass(frozen=True)
class Jobs:
    recipe: Recipe
    kind: str
    out: Path
    name: str
    """Of the forecaster's weights. Several can be trained on the same shards."""

    @property
    def model(self) -> Model:
        return MODELS[self.kind]

    @property
    def section(self) -> ModelSection[Any]:
        return self.recipe.da_pfn if self.kind == "da-pfn" else self.recipe.cd_pfn

    @property
    def init(self) -> Path | None:
        init = self.section.forecaster.init
        return bundled_path(self.kind) if init == "bundled" else Path(init) if init else None

    def folder(self, stage: str) -> Path:
        names = {
            "corpus": "corpus",
            "diffusion": self.model.diffusion_kind,
            "sampling": f"{self.model.diffusion_kind}-shards",
            "forecaster": self.name,
        }
        return self.out / names[stage]

    def outputs(self, stage: str) -> list[Path]:
        folder = self.folder(stage)
        if stage == "corpus":
            return [folder / "runs.parquet"]
        if stage == "sampling":
            return part_paths(folder, self.section.sampling.shards)
        return [folder.with_name(f"{folder.name}.safetensors")]

    def real_priors(self) -> tuple[RealPrior, RealPrior]:
        """Of the training sources, and of those kept aside."""
        corpus = Corpus.load(*self.outputs("corpus"))
        training = RealPrior(corpus.training, self.recipe.corpus.emphasis)
        return training, RealPrior(corpus.validation, plain=True)

    def train_diffusion(self, on_step: Callable[[int], None]) -> None:
        model, section = self.model, self.section.diffusion
        seed = section.optimisation.seed
        real, aside = self.real_priors()
        examples = model.examples(real, section.cuts, seeded(seed, EXAMPLES))
        checks = model.examples(aside, min(section.cuts, VALIDATION_CUTS), seeded(seed, VALIDATION))
        objective = Denoising(model.schedule, examples, checks, section.batch_size)
        torch.manual_seed(seed)
        unet = UNet(model.unet_config(section.channels, section.patch))
        figures = train(unet, objective, section.optimisation, self.folder("diffusion"), on_step)
        notes = model.sampling_notes(examples, seed)
        self._save("diffusion", model.diffusion_kind, unet, figures=figures, **notes)

    def shard_maker(self) -> PartMaker:
        [path], kind = self.outputs("diffusion"), self.model.diffusion_kind
        unet, notes = load_unet(path, kind).to(best_device()), read_header(path, kind)["notes"]
        source = ShardSource(unet, notes, self.real_priors()[0], self.section.sampling)
        seed = self.section.diffusion.optimisation.seed
        return lambda number, to: self.model.write_shard(
            to, source, seeded(seed, SHARDS, number, 1)
        )

    def train_forecaster(self, on_step: Callable[[int], None]) -> None:
        model, section = self.model, self.section.forecaster
        shards = self.outputs("sampling") if section.shares.diffusion else []
        objective = model.objective(section, *self.real_priors(), shards)
        torch.manual_seed(section.optimisation.seed)
        network = model.load(self.init) if self.init else model.build(section.network)
        figures = train(
            network, objective, section.optimisation, self.folder("forecaster"), on_step
        )
        made_with = self.section.model_dump(exclude={"forecaster": {"network", "init"}})
        start = read_header(self.init, self.kind)["notes"] if self.init else None
        self._save("forecaster", self.kind, network, figures=figures, recipe=made_with, init=start)

    def _save(self, stage: str, kind: str, network: nn.Module, **notes: Any) -> None:
        if not distributed.is_initialized() or distributed.get_rank() == 0:
            config: Any = network.config
            save_weights(self.outputs(stage)[0], kind, asdict(config), network, **notes)
