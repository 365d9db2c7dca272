"""Recipes: YAML files that hold every size and share of the pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from dabo._models.cdpfn.network import CurveNetworkConfig
from dabo._models.dapfn.network import NetworkConfig
from dabo.errors import DaboError
from dabo.training.pipeline.loop import Optimisation

PACKAGED = Path(__file__).parents[1] / "recipes"
Network = TypeVar("Network")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class CorpusSection(Section):
    held_out: list[str] = []
    exclude: list[str] = []
    emphasis: dict[str, PositiveFloat] = {}


class DiffusionSection(Section):
    channels: Annotated[list[PositiveInt], Field(min_length=1)]
    patch: PositiveInt
    cuts: PositiveInt
    batch_size: PositiveInt
    optimisation: Optimisation


class SamplingSection(Section):
    shards: PositiveInt
    groups: PositiveInt
    """To a shard. A group is sampled at once; for DA-PFN, it is one task."""
    curves: Annotated[int, Field(ge=8)]
    """To a group."""
    steps: PositiveInt


class Shares(Section):
    diffusion: NonNegativeFloat
    parametric: NonNegativeFloat
    real: NonNegativeFloat

    @model_validator(mode="after")
    def _some(self) -> Self:
        if not (self.diffusion or self.parametric or self.real):
            raise ValueError("at least one share must be above 0")
        return self


class ForecasterSection(Section, Generic[Network]):
    network: Network
    batch_size: PositiveInt
    shares: Shares
    optimisation: Optimisation
    init: str | None = None
    """Weights to start from, or "bundled". Their network replaces `network`."""
    memory: Annotated[float, Field(ge=0, le=1)] = 0.25
    """Of DA-PFN's batches, those with earlier runs..."""
    steered: Annotated[float, Field(ge=0, le=1)] = 0.1
    """...and those whose searches the scheduler's rule steers."""

    @field_validator("network")
    @classmethod
    def _buildable(cls, network: Any) -> Any:
        if min(network.width, network.layers, network.heads, network.bins) < 1:
            raise ValueError("width, layers, heads and bins start at 1")
        if network.width % network.heads:
            raise ValueError("width must be a multiple of heads")
        return network


class ModelSection(Section, Generic[Network]):
    diffusion: DiffusionSection
    sampling: SamplingSection
    forecaster: ForecasterSection[Network]


class Recipe(Section):
    version: Literal[1]
    corpus: CorpusSection
    da_pfn: ModelSection[NetworkConfig] = Field(alias="da-pfn")
    cd_pfn: ModelSection[CurveNetworkConfig] = Field(alias="cd-pfn")


def load_recipe(name: str, model: str = "da-pfn", changes: Sequence[str] = ()) -> Recipe:
    """A packaged recipe or a file, with `section.key=value` changes to one model's part."""
    settings = _read(name, Path(), ())
    for change in changes:
        path, equals, text = change.partition("=")
        if not equals:
            raise DaboError(f"--set takes KEY=VALUE, such as sampling.shards=10, not {change!r}")
        value = _parse(text, f"--set {change}")
        keys = path.strip().split(".")
        for key in reversed(keys if keys[0] in ("corpus", model) else [model, *keys]):
            value = {key: value}
        settings = _merge(settings, value)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = (
            "no such setting"
            if "extra" in first["type"] or "unexpected" in first["type"]
            else first["msg"]
        )
        raise DaboError(f"recipe {name}: {place}: {cause}") from None


def _read(name: str, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    packaged = {path.stem: path for path in sorted(PACKAGED.glob("*.yaml"))}
    path = packaged.get(name, folder / name).resolve()
    if not path.is_file():
        raise DaboError(f"no recipe {name!r}: give a YAML file, or one of {', '.join(packaged)}")
    if path in children:
        raise DaboError(f"recipe {name} is its own base")
    settings = _parse(path.read_bytes(), f"recipe {name}")
    if not isinstance(settings, dict):
        raise DaboError(f"recipe {name} must hold settings, such as `base: default`")
    if base := settings.pop("base", None):
        return _merge(_read(str(base), path.parent, (*children, path)), settings)
    return settings


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise DaboError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
