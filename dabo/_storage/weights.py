"""Weights on disk: safetensors, with their kind, format version and config in the header."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from dabo._storage.atomic import replacing
from dabo.errors import DaboError

FORMAT_VERSION = 4
BUNDLED = Path(__file__).parents[1] / "_models" / "weights"

Network = TypeVar("Network", bound=nn.Module)
Tensors = dict[str, torch.Tensor]


def bundled_path(kind: str) -> Path:
    return BUNDLED / f"{kind}.safetensors"


def save_weights(
    path: Path, kind: str, config: Mapping[str, Any], network: nn.Module, **notes: Any
) -> None:
    """Write half-precision weights. `notes` say how they were made, and must be JSON."""
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    header = {"kind": kind, "version": FORMAT_VERSION, "config": dict(config), "notes": notes}
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {"dabo": json.dumps(header)}))


def read_header(path: str | Path, kind: str) -> dict[str, Any]:
    """The header of a weights file, once it is known to hold a `kind` that this release reads."""
    if not Path(path).is_file():
        raise DaboError(f"no weights file at {path}: give the path of a .safetensors file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["dabo"])
        found, version = header["kind"], int(header["version"])
    except SafetensorError as error:
        raise DaboError(f"{path} is damaged, or is not a safetensors file ({error})") from None
    except (KeyError, TypeError, ValueError):
        raise DaboError(f"{path} was not written by `dabo train`: it has no DABO header") from None
    if version > FORMAT_VERSION:
        raise DaboError(f"{path} has weights format {version}: upgrade dabo-tune to read it")
    if found != kind:
        raise DaboError(f"{path} holds {found} weights, where {kind} weights are needed")
    return header


def load_weights(
    path: str | Path,
    kind: str,
    build: Callable[[dict[str, Any]], Network],
    migrate: Callable[[Tensors, Tensors], Tensors] = lambda stored, fresh: stored,
) -> Network:
    """Fill the network that `build` makes from the header's config. Leaves torch's RNG alone.

    `migrate` maps the stored tensors onto those of that network.
    """
    header = read_header(path, kind)
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise DaboError(f"{path} is damaged: some weights are NaN or infinite")
    try:
        with torch.random.fork_rng(devices=[]):
            network = build(header["config"])
        network.load_state_dict(migrate(tensors, network.state_dict()))
    except (KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise DaboError(f"{path} does not match the network in its header: {cause}") from None
    return network.eval()
