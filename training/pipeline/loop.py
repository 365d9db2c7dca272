"""The one training loop: resumable, on CPU or CUDA, alone or data-parallel. It needs no Ray."""

import copy
import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from dabo._models.dapfn.loading import migrated
from dabo._storage.atomic import replacing
from dabo.errors import DaboError
from dabo.training.devices import autocast, best_device
from dabo.training.pipeline.muon import Muon
from dabo.training.rng import seeded

STATE_FILE = "state.safetensors"
STATE_VERSION = "1"
LOG_EVERY = 20


@dataclass(frozen=True)
class Optimisation:
    steps: int
    learning_rate: float = 2e-3
    batches: int = 1
    """Batches to a step. Workers share them out, so any number of workers makes the same update."""
    weight_decay: float = 0.01
    warmup: float = 0.03
    cooldown: float = 0.5
    """The share of the steps over which the learning rate falls to zero."""
    average: float = 0.0
    """Decay of a moving average of the weights, which is then the result. 0 keeps none."""
    muon: bool = False
    """Update the hidden matrices with Muon, and only the rest with AdamW."""
    checkpoint_every: int = 500
    seed: int = 0
    loaders: int = 0
    """Processes that draw a worker's batches ahead of it. They change no result."""

    def __post_init__(self) -> None:
        if min(self.steps, self.batches, self.checkpoint_every) < 1:
            raise DaboError("steps, batches and checkpoint_every start at 1")
        if min(self.seed, self.loaders) < 0:
            raise DaboError("seed and loaders start at 0")
        if not (0 < self.learning_rate < math.inf and 0 <= self.average < 1):
            raise DaboError("learning_rate must be above 0, and average from 0 to below 1")

    def rate_at(self, step: int) -> float:
        rising = (step + 1) / max(1, self.warmup * self.steps)
        falling = (self.steps - step) / max(1, self.cooldown * self.steps)
        return self.learning_rate * min(rising, 1, falling)


class TrainingObjective(Protocol):
    def draw(self, generator: torch.Generator) -> Any:
        """One fresh batch on the CPU, from `generator` alone."""

    def loss(self, network: Any, batch: Any) -> Tensor:
        """Runs under autocast."""

    def validate(self, network: Any) -> dict[str, float]: ...


def rank_and_size() -> tuple[int, int]:
    """This process's place in its `torch.distributed` group, or (0, 1) outside one."""
    grouped = distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if grouped else (0, 1)


def train(
    network: nn.Module,
    objective: TrainingObjective,
    settings: Optimisation,
    folder: Path,
    on_step: Callable[[int], None] = lambda step: None,
) -> dict[str, float]:
    """Train `network` in place, going on from the checkpoint in `folder`, and return its figures.

    Inside a `torch.distributed` group each process calls this, and the first one writes.
    """
    rank, workers = rank_and_size()
    if workers > settings.batches:
        raise DaboError(f"{workers} workers cannot share {settings.batches} batches to a step")
    torch.set_flush_denormal(True)  # tiny attention weights would slow a CPU several times
    state = _TrainingState(network.to(best_device()), settings, folder / STATE_FILE)
    state.restore()
    model: nn.Module = _BatchLoss(network, objective)
    if workers > 1:
        model = DistributedDataParallel(model, find_unused_parameters=True)
    log = SummaryWriter(str(folder), purge_step=state.step + 1) if rank == 0 else None
    losses, since = [], time.process_time()
    drawn = _Batches(objective, settings, state.step)
    ahead = 4 if settings.loaders else None  # some batches take several times as long to draw
    batches = iter(
        DataLoader(
            drawn, None, num_workers=settings.loaders, collate_fn=_as_it_is, prefetch_factor=ahead
        )
    )
    model.train()
    while state.step < settings.steps:
        losses.append(_accumulate(model, settings, batches))
        state.update()
        on_step(state.step)
        if state.step % LOG_EVERY == 0:
            loss, losses = torch.stack(losses).mean(), []
            if workers > 1:
                distributed.reduce(loss, 0)
            if log:
                log.add_scalar("loss", loss, state.step)
        if log and (state.step % settings.checkpoint_every == 0 or state.step == settings.steps):
            with torch.no_grad():
                figures = objective.validate(state.average)
            for name, value in figures.items():
                log.add_scalar(f"validation/{name}", value, state.step)
            spent, since = (time.process_time() - since) * workers, time.process_time()
            state.figures = figures | {"cpu_seconds": state.figures.get("cpu_seconds", 0) + spent}
            state.save()
            log.flush()
    if log:
        log.close()
    network.load_state_dict(state.average.state_dict())
    network.cpu().eval()
    torch.set_flush_denormal(False)
    return state.figures


class _Batches(Dataset):
    """This worker's batches, from a step on."""

    def __init__(self, objective: TrainingObjective, settings: Optimisation, step: int) -> None:
        rank, workers = rank_and_size()
        self._objective, self._settings, self._step = objective, settings, step
        self._own = range(rank, settings.batches, workers)

    def __len__(self) -> int:
        return (self._settings.steps - self._step) * len(self._own)

    def __getitem__(self, index: int) -> Any:
        step, turn = divmod(index, len(self._own))
        return self._objective.draw(seeded(self._settings.seed, self._step + step, self._own[turn]))


def _as_it_is(batch: Any) -> Any:
    return batch


class _BatchLoss(nn.Module):
    """DDP tracks only what happens inside `forward`, and an objective may call other methods."""

    def __init__(self, network: nn.Module, objective: TrainingObjective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: Any) -> Tensor:
        with autocast(next(self.parameters()).device):
            return self.objective.loss(self.network, batch)


def _accumulate(model: Any, settings: Optimisation, drawn: Iterator[Any]) -> Tensor:
    """Leave the mean gradient of the step's batches, and return this worker's part of the loss."""
    rank, workers = rank_and_size()
    batches, losses = range(rank, settings.batches, workers), []
    for batch in batches:
        with model.no_sync() if workers > 1 and batch != batches[-1] else nullcontext():
            loss = model(next(drawn)) / settings.batches
            loss.backward()
        losses.append(loss.detach())
    # DDP divides by the workers. Scaling the loss instead would change its bfloat16 rounding.
    if workers > 1:
        torch._foreach_mul_([parameter.grad for parameter in model.parameters()], workers)
    return torch.stack(losses).sum()


def _optimisers(
    parameters: list[nn.Parameter], settings: Optimisation
) -> dict[str, torch.optim.Optimizer]:
    """The optimisers, by the prefix that their moments have in a checkpoint."""
    decay = settings.weight_decay
    hidden = [p for p in parameters if settings.muon and p.dim() == 2 and min(p.shape) >= 32]
    rest = [p for p in parameters if not any(p is matrix for matrix in hidden)]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    if not hidden:
        return {"": adam}
    return {"": adam, "muon": Muon(hidden, decay)}


class _TrainingState:
    """Everything that a kill would otherwise lose."""

    def __init__(self, network: nn.Module, settings: Optimisation, path: Path) -> None:
        self.network, self.settings, self.path = network, settings, path
        self.parameters = list(network.parameters())
        self.average = copy.deepcopy(network) if settings.average else network
        self.optimisers = _optimisers(self.parameters, settings)
        for parameter in self.parameters:  # one that no batch uses still decays
            parameter.grad = torch.zeros_like(parameter)
        self.step = 0
        self.figures: dict[str, float] = {}

    @torch.no_grad()
    def update(self) -> None:
        # A step with a non-finite gradient is skipped: its NaN would stay in the weights for good.
        if math.isfinite(nn.utils.clip_grad_norm_(self.parameters, 1.0)):
            for optimiser in self.optimisers.values():
                optimiser.param_groups[0]["lr"] = self.settings.rate_at(self.step)
                optimiser.step()
        for optimiser in self.optimisers.values():
            optimiser.zero_grad(set_to_none=False)
        self.step += 1
        if self.average is not self.network:
            decay = min(self.settings.average, self.step / (self.step + 9))
            averages: Any = list(self.average.parameters())
            torch._foreach_lerp_(averages, list(self.network.parameters()), 1 - decay)

    def save(self) -> None:
        groups = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        for prefix, optimiser in self.optimisers.items():
            groups |= {f"{prefix}{k}": v for k, v in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.to("cpu", copy=True).contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = {"step": self.step, "figures": self.figures, "settings": asdict(self.settings)}
        with replacing(self.path) as partial:
            save_file(tensors, partial, {"version": STATE_VERSION, "state": json.dumps(header)})

    def restore(self) -> None:
        if not self.path.exists():
            return
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = file.get_tensor(key)
            if metadata["version"] != STATE_VERSION:
                raise ValueError(f"it has version {metadata['version']}")
            header = json.loads(metadata["state"])
            stored, fresh = groups["network"], self.network.state_dict()
            self.network.load_state_dict(migrated(stored, fresh))
            self.average.load_state_dict(migrated(groups["average"], fresh))
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise DaboError(f"cannot resume from {self.path} ({cause}): delete it") from error
        if stored.keys() != fresh.keys():  # moments are stored by position, so they start again
            groups = {}
        for prefix, optimiser in self.optimisers.items():
            indices = range(len(optimiser.param_groups[0]["params"]))
            moments = {i: groups[f"{prefix}{i}"] for i in indices if f"{prefix}{i}" in groups}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.step, self.figures = header["step"], header["figures"]
