"""The 1-D U-Net of both diffusion priors."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

TIME_FREQUENCIES = 8


@dataclass(frozen=True)
class UNetConfig:
    points: int
    groups: tuple[int, ...]
    """How many numbers each group of conditions has. Each group becomes one token."""
    channels: tuple[int, ...]
    patch: int
    """Points to a position. Patching is what makes a million curves affordable on a CPU."""
    token_width: int = 64
    cross_attention: bool = True


class Convolution(nn.Linear):
    """A width-3 convolution on [batch, positions, channels], as one matrix product."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(3 * inputs, outputs)

    def forward(self, input: Tensor) -> Tensor:
        padded = functional.pad(input, (0, 0, 1, 1))
        return super().forward(torch.cat([padded[:, :-2], input, padded[:, 2:]], -1))


class ResidualBlock(nn.Module):
    """A residual block whose normalisation is scaled and shifted by the conditions (FiLM)."""

    def __init__(self, channels: int, summary_width: int) -> None:
        super().__init__()
        self.film = nn.Linear(summary_width, 2 * channels)
        self.convolve = Convolution(channels, channels)
        self.project = nn.Linear(channels, channels)
        nn.init.zeros_(self.project.weight)

    def forward(self, hidden: Tensor, summary: Tensor) -> Tensor:
        gain, shift = self.film(summary)[:, None].chunk(2, -1)
        update = torch.addcmul(shift, functional.layer_norm(hidden, hidden.shape[-1:]), 1 + gain)
        return hidden + self.project(functional.silu(self.convolve(update)))


class CrossAttention(nn.Module):
    def __init__(self, channels: int, token_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, token_width)
        self.key_value = nn.Linear(token_width, 2 * token_width)
        self.project = nn.Linear(token_width, channels)
        nn.init.zeros_(self.project.weight)

    def forward(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        query = self.query(functional.layer_norm(hidden, hidden.shape[-1:]))[:, :, None]
        key, value = self.key_value(tokens)[:, None].chunk(2, -1)  # [batch, 1, tokens, width]
        # With so few tokens, broadcasting is several times faster than batched products.
        weights = ((query * key).sum(-1, keepdim=True) / math.sqrt(key.shape[-1])).softmax(2)
        return hidden + self.project((weights.to(value.dtype) * value).sum(2))


class UNet(nn.Module):
    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        channels, token, summary = config.channels, config.token_width, 2 * config.token_width
        stride = config.patch * 2 ** (len(channels) - 1)
        self.padded_points = math.ceil(config.points / stride) * stride
        self.tokenisers = nn.ModuleList(
            nn.Sequential(nn.Linear(size, 2 * token), nn.SiLU(), nn.Linear(2 * token, token))
            for size in config.groups
        )
        self.summarise = nn.Sequential(
            nn.Linear(2 * TIME_FREQUENCIES + token * len(config.groups), summary),
            nn.SiLU(),
            nn.Linear(summary, summary),
            nn.SiLU(),
        )
        self.embed = nn.Linear(config.patch, channels[0])
        positions = self.padded_points // config.patch
        self.position = nn.Parameter(0.3 * torch.randn(positions, channels[0]))
        self.descent = nn.ModuleList(ResidualBlock(width, summary) for width in channels[:-1])
        self.merges = nn.ModuleList(nn.Linear(2 * a, b) for a, b in pairwise(channels))
        self.middle = nn.ModuleList(ResidualBlock(channels[-1], summary) for _ in range(2))
        self.attention = CrossAttention(channels[-1], token) if config.cross_attention else None
        self.splits = nn.ModuleList(nn.Linear(b, 2 * a) for a, b in pairwise(channels))
        self.ascent = nn.ModuleList(ResidualBlock(width, summary) for width in channels[:-1])
        self.output = nn.Linear(channels[0], config.patch)
        nn.init.zeros_(self.output.weight)

    def tokenise(self, conditions: Tensor) -> Tensor:
        """[batch, sum(groups)] -> [batch, groups, token_width]. Done once for a whole sampling."""
        groups = conditions.split(list(self.config.groups), -1)
        return torch.stack([mlp(x) for mlp, x in zip(self.tokenisers, groups, strict=True)], 1)

    def forward(self, noisy: Tensor, time: Tensor, tokens: Tensor) -> Tensor:
        """[batch, points] at a noise time in [0, 1] -> [batch, points]."""
        batch, points = noisy.shape
        phases = time[:, None] * 1.7 ** torch.arange(1, TIME_FREQUENCIES + 1, device=time.device)
        summary = self.summarise(torch.cat([phases.sin(), phases.cos(), tokens.flatten(1)], -1))

        patches = functional.pad(noisy, (0, self.padded_points - points))
        hidden = self.embed(patches.reshape(batch, len(self.position), -1))
        hidden = hidden + self.position.to(hidden.dtype)  # [batch, positions, channels]
        skips = []
        for block, merge in zip(self.descent, self.merges, strict=True):
            skips.append(block(hidden, summary))
            hidden = merge(skips[-1].reshape(batch, hidden.shape[1] // 2, -1))

        hidden = self.middle[0](hidden, summary)
        if self.attention is not None:
            hidden = self.attention(hidden, tokens)
        hidden = self.middle[1](hidden, summary)

        for level in reversed(range(len(skips))):
            hidden = skips[level] + self.splits[level](hidden).reshape(skips[level].shape)
            hidden = self.ascent[level](hidden, summary)
        return self.output(hidden).flatten(1)[:, :points].float()
