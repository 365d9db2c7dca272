"""Networks for a cohort whose runs differ in architecture: a smaller one is the largest, masked."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.dense.task import Task
from dabo.training.collect.layers import CohortBlock, CohortLinear, dropout, normalise

Function = Callable[[Tensor], Tensor]
ACTIVATIONS: dict[str, Function] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "elu": functional.elu,
}


def linear(task: Task, before: int, after: int, gain: Tensor | float = 1.0) -> CohortLinear:
    return CohortLinear(task.runs, before, after, gain * task["init_scale"])


class Apply(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.forward = function


class Switch(nn.Module):
    """Applies to each run the function that its configuration names."""

    def __init__(self, task: Task, key: str, functions: Mapping[str, Function]) -> None:
        super().__init__()
        names = [config[key] for config in task.configs]
        self.cases = [
            (functions[name], torch.tensor([own == name for own in names]).view(-1, 1, 1))
            for name in dict.fromkeys(names)
        ]

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.cases[0][0](inputs)
        for function, chosen in self.cases[1:]:
            outputs = function(inputs).where(chosen, outputs)
        return outputs


def activation(task: Task) -> nn.Module:
    """Unlike a `Switch`, it computes each function only for the runs that use it."""
    names = np.array([config["activation"] for config in task.configs])
    used, counts = np.unique(names, return_counts=True)
    if len(used) == 1:
        return Apply(ACTIVATIONS[used[0]])
    order = torch.as_tensor(names.argsort())
    back = order.argsort()

    def apply(inputs: Tensor) -> Tensor:
        groups = zip(used, inputs.index_select(0, order).split(counts.tolist()), strict=True)
        return torch.cat([ACTIVATIONS[name](own) for name, own in groups]).index_select(0, back)

    return Apply(apply)


class Dropout(nn.Module):
    def __init__(self, task: Task, key: str = "dropout") -> None:
        super().__init__()
        self.rates = task[key] if task.most(key) else None

    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.rates) if self.training and self.rates is not None else inputs


class Masked(nn.Module):
    """Keeps the first so many features of each run."""

    def __init__(self, task: Task, key: str) -> None:
        super().__init__()
        self.mask = task.mask(key) if task.varies(key) else None

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs if self.mask is None else inputs * self.mask


class DepthGate(nn.Module):
    """Silences a layer in the runs that are not so deep."""

    def __init__(self, task: Task, layer: int) -> None:
        super().__init__()
        needed = any(config["depth"] <= layer for config in task.configs)
        self.present = task["depth"] > layer if needed else None

    def forward(self, outputs: Tensor, otherwise: Tensor | float = 0.0) -> Tensor:
        return outputs if self.present is None else outputs.where(self.present, otherwise)


class Embedding(nn.Module):
    def __init__(self, task: Task, count: int, width: int, scale: float = 1.0) -> None:
        super().__init__()
        self.table = nn.Parameter(scale * task["init_scale"] * torch.randn(task.runs, count, width))

    def forward(self, indices: Tensor) -> Tensor:
        """[runs, ...] to [runs, indices, width]."""
        return self.table.gather(
            1, indices.flatten(1)[..., None].expand(-1, -1, self.table.size(2))
        )


class LowRank(nn.Module):
    """Adds a trained product of each run's `rank` to a frozen linear map."""

    def __init__(self, task: Task, frozen: nn.Module, before: int, after: int) -> None:
        super().__init__()
        rank = task.most("rank")
        self.frozen, self.scale = frozen, task["lora_alpha"] / task["rank"]
        self.down = nn.Sequential(linear(task, before, rank), Masked(task, "rank"))
        self.up = nn.Parameter(torch.zeros(task.runs, rank, after))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.frozen(inputs), self.down(inputs) * self.scale, self.up)


class BatchedPerceptron(nn.Module):
    """With each run's `width`, `depth`, `activation`, `norm` and `dropout`."""

    def __init__(self, task: Task, before: int, after: int, residual: bool = False) -> None:
        super().__init__()
        width, own, masked = task.most("width"), task["width"], Masked(task, "width")
        gain = (width / own).sqrt()
        norms: dict[str, Function] = {
            "none": lambda x: x,
            "rms": lambda x: x * (masked(x).square().sum(2, keepdim=True) / own + 1e-5).rsqrt(),
            "batch": lambda x: (x - x.mean(1, True)) * (x.var(1, keepdim=True) + 1e-5).rsqrt(),
        }
        rest = Switch(task, "norm", norms), activation(task), masked, Dropout(task)
        depths = range(1, task.most("depth"))
        self.first = nn.Sequential(linear(task, before, width), *rest)
        self.hidden = nn.ModuleList(
            nn.Sequential(linear(task, width, width, gain), *rest) for _ in depths
        )
        self.gates = [DepthGate(task, layer) for layer in depths]
        self.head, self.residual = linear(task, width, after, gain), residual

    def features(self, inputs: Tensor) -> Tensor:
        states = self.first(inputs)
        for layer, gate in zip(self.hidden, self.gates, strict=True):
            states = gate(states + layer(states) if self.residual else layer(states), states)
        return states

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))


class Transformer(nn.Module):
    """[runs, batch * context, width] to the same."""

    def __init__(self, task: Task, context: int, causal: bool) -> None:
        super().__init__()
        width, gain, first = task.most("width"), task["init_scale"], task.most("norm_first")
        block = partial(CohortBlock, task.runs, width, context, gain, first, causal)
        self.position = nn.Parameter(gain[..., None] * torch.randn(task.runs, 1, context, width))
        self.blocks = nn.Sequential(
            *(
                block(partial(activation, task), nn.Sequential(Dropout(task), DepthGate(task, at)))
                for at in range(task.most("depth"))
            )
        )

    def forward(self, states: Tensor) -> Tensor:
        placed = states.unflatten(1, (-1, self.position.size(2))) + self.position
        return normalise(self.blocks(placed.flatten(1, 2)))


class TokenModel(nn.Sequential):
    """[runs, batch, context] to logits for every position."""

    def __init__(self, task: Task, vocabulary: int, context: int) -> None:
        width = task.most("width")
        super().__init__(
            Embedding(task, vocabulary, width),
            Transformer(task, context, causal=True),
            linear(task, width, vocabulary),
        )


def pooled(context: int) -> nn.Module:
    """[runs, batch * context, width] to [runs, batch, width]."""
    return Apply(lambda states: states.unflatten(1, (-1, context)).mean(2))


def patch_transformer(task: Task, patches: int, size: int, after: int) -> nn.Sequential:
    """For inputs that are `patches` runs of `size` numbers."""
    width = task.most("width")
    return nn.Sequential(
        Apply(lambda inputs: inputs.reshape(task.runs, -1, size)),
        linear(task, size, width),
        Transformer(task, patches, causal=False),
        Apply(lambda states: states.view(task.runs, -1, patches * width)),
        linear(task, patches * width, after, 0.5),
    )


class BatchedRecurrent(nn.Module):
    """A GRU: [runs, batch * context, before] to [runs, batch * context, width]."""

    def __init__(self, task: Task, before: int, context: int) -> None:
        super().__init__()
        self.width, self.context = task.most("width"), context
        self.reading = linear(task, before, 3 * self.width)
        self.recalling = linear(task, self.width, 3 * self.width)
        self.masked = Masked(task, "width")

    def forward(self, inputs: Tensor) -> Tensor:
        readings = self.reading(inputs).unflatten(1, (-1, self.context))
        parts = [2 * self.width, self.width]
        states = [torch.zeros(*readings.shape[:2], self.width)]
        for gates, new in zip(*(part.unbind(2) for part in readings.split(parts, 3)), strict=True):
            old_gates, old = self.recalling(states[-1]).split(parts, 2)
            reset, update = (gates + old_gates).sigmoid().chunk(2, 2)
            states.append(self.masked(states[-1].lerp(new.addcmul(reset, old).tanh(), update)))
        return torch.stack(states[1:], 2).flatten(1, 2)
