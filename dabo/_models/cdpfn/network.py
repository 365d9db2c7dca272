"""CD-PFN: a transformer over one curve's `(t, y)` tokens, led by its `[DYNAMICS]` token."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from dabo._models.bins import Bins
from dabo._models.cdpfn.prefix import DYNAMICS_SIZE, SEGMENTS, TARGET_SIZE, TOKEN_SIZE
from dabo._storage.weights import load_weights

KIND = "cd-pfn"
LIMIT = 11.0


@dataclass(frozen=True)
class CurveNetworkConfig:
    width: int = 64
    layers: int = 3
    heads: int = 4
    bins: int = 128
    dynamics: bool = True
    """False gives the plain network, whose leading token is a constant."""


class PointBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, state: Tensor, absent: Tensor, kept: int) -> Tensor:
        """Update the first `kept` of [curves, tokens, width], each from all that are present."""
        normed = self.norm(state)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed[:, :kept]), *self.key_value(normed).chunk(2, -1))
        )
        with torch.autocast(state.device.type, enabled=False):  # tiny products gain nothing
            logits = query.float() @ key.float().mT / key.shape[-1] ** 0.5
            read = logits.masked_fill(absent[:, None, None], -1e4).softmax(-1) @ value.float()
        state = state[:, :kept] + self.mix(read.transpose(1, 2).flatten(2))
        return state + self.feed(state)


class CDPFN(nn.Module):
    def __init__(self, config: CurveNetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.config = config
        self.bins = Bins(config.bins, LIMIT)
        self.embed = _mlp(TOKEN_SIZE, width, width)
        self.embed_dynamics = _mlp(DYNAMICS_SIZE, width, width)
        self.position = nn.Parameter(0.1 * torch.randn(1 + SEGMENTS, width))
        self.blocks = nn.ModuleList(PointBlock(width, config.heads) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        self.head_state = nn.Linear(width, 3 * width)
        self.head_target = nn.Linear(TARGET_SIZE, 3 * width, bias=False)
        self.head = _mlp(3 * width, 2 * width, 2 * config.bins)

    def forward(
        self, tokens: Tensor, present: Tensor, dynamics: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits [curves, asked, bins] of the value at each target, and of the best up to it."""
        leader = self.embed_dynamics(dynamics * self.config.dynamics)
        state = torch.cat([leader[:, None], self.embed(tokens)], 1) + self.position
        absent = nn.functional.pad(~present, (1, 0))  # [curves, 1 + SEGMENTS]
        for block in self.blocks:
            state = block(state, absent, 1 if block is self.blocks[-1] else state.shape[1])
        hidden = (self.head_state(self.norm(state)) + self.head_target(targets)).relu()
        value, best = self.head(hidden).float().chunk(2, -1)
        return value, best


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def load_curve_network(path: str | Path) -> CDPFN:
    return load_weights(path, KIND, lambda config: CDPFN(CurveNetworkConfig(**config)))
