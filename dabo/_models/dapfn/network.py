"""DA-PFN: a transformer with one token for each trial and difficulty-modulated attention."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dabo._models.bins import Bins
from dabo._models.dapfn.difficulty import DESCRIPTOR_SIZE, Descriptor, Difficulty
from dabo._models.dapfn.history import History, squared_distances
from dabo._models.dapfn.precedents import TARGET_CONTEXT_SIZE, Precedents
from dabo._models.dapfn.recall import Recall, Recollection, silent
from dabo._models.dapfn.regression import Fit, Regression, column_shapes
from dabo._models.dapfn.tokens import (
    STANDINGS,
    TARGET_SIZE,
    TOKEN_SIZE,
    target_features,
    tokens_of,
)
from dabo._models.scale import DETAIL, LIMIT

KIND = "da-pfn"


@dataclass(frozen=True)
class NetworkConfig:
    width: int = 128
    layers: int = 4
    heads: int = 4
    bins: int = 100
    regressions: int = 2
    gamma: float = 0.5
    difficulty: bool = True
    """False gives the plain network: no descriptor, and ordinary attention."""


def modulation(descriptors: Tensor, started: int, gamma: float) -> Tensor:
    """`1 + gamma * exp(-|D_i - D_j|)` from every trial to every started one."""
    return 1 + gamma * (-(squared_distances(descriptors, started) + 1e-6).sqrt()).exp()


class TrialBlock(nn.Module):
    """Every trial attends to the started ones, so candidates never affect each other."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        # Heads range from seeing the whole search to seeing only close configurations.
        self.locality = nn.Parameter(torch.linspace(0, 1, heads).square())
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, state: Tensor, started: int, gain: Tensor | None, distances: Tensor | None
    ) -> Tensor:
        normed = self.attention_norm(state)  # [tasks, trials, width]
        query = self._split(self.query(normed))  # [tasks, heads, trials, size]
        # Given a slice, a linear layer with no gradient copies its weights for every task.
        key, value = map(self._split, self.key_value(normed[:, :started].contiguous()).chunk(2, -1))
        logits = query @ (key.mT / math.sqrt(key.shape[-1]))  # [tasks, heads, trials, started]
        if gain is not None:
            logits = logits * gain[:, None, : state.shape[1]].to(logits.dtype)
        if distances is not None:
            slopes = (-4 * self.locality).to(logits.dtype)[:, None, None]
            logits = logits + slopes * distances[:, None].to(logits.dtype)
        state = state + self.mix((logits.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return state + self.feed(state)

    def _split(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class Logits(NamedTuple):
    """Three histograms [..., bins] for each query."""

    best: Tensor
    """Of the best value from now to the target: `value_bins` on the history's scale."""
    move: Tensor
    """Of the move from the trial's anchor to its value at the target: `move_bins`, as
    `asinh(move / DETAIL)`. It is finest near the trial's own value, and so gives its forecast."""
    final: Tensor
    """Of that value again: `value_bins` on the history's `final_scale`. It is finest near the
    incumbent, and so says whether the trial will pass it."""


@dataclass(frozen=True)
class Encoding:
    """What the network has made of a history. Its heads answer from this for any step."""

    history: History
    difficulty: Difficulty
    precedents: Precedents
    state: Tensor
    """[tasks, trials, 2 * width]"""
    recalled: Recollection | None


class DAPFN(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.config = config
        self.value_bins = Bins(config.bins, LIMIT)
        self.move_bins = Bins(config.bins, math.asinh(2 * LIMIT / DETAIL))
        self.embed = nn.Sequential(nn.Linear(TOKEN_SIZE, width), nn.ReLU(), nn.Linear(width, width))
        self.embed_linear = nn.Linear(TOKEN_SIZE, width, bias=False)
        if config.difficulty:
            self.descriptor = Descriptor()
            self.describe = nn.Linear(DESCRIPTOR_SIZE, width)
        self.blocks = nn.ModuleList(TrialBlock(width, config.heads) for _ in range(config.layers))
        self.regressions = nn.ModuleList(Regression(width) for _ in range(config.regressions))
        self.norm = nn.LayerNorm(width)
        self.head_state = nn.Linear(width, 2 * width)
        self.head_target = nn.Linear(TARGET_SIZE, 2 * width, bias=False)
        self.head_context = nn.Linear(TARGET_CONTEXT_SIZE, 2 * width, bias=False)
        self.head_hidden = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), silent(width, 2 * width)
        )
        self.head = nn.Linear(2 * width, len(Logits._fields) * config.bins)
        self.head_correlation = silent(2 * width, 2)
        self.recall = Recall(width, config.layers)

    def forward(self, history: History) -> Encoding:
        started, device = history.started, history.curves.device.type
        with torch.autocast(device, enabled=False):
            difficulty, precedents = Difficulty.of(history), Precedents(history)
            tokens, gain = tokens_of(history, precedents), None
        state = (self.embed(tokens) + self.embed_linear(tokens)).float()  # [tasks, trials, width]
        if self.config.difficulty:
            descriptors = self.descriptor(difficulty)  # [tasks, trials, 192]
            state = state + self.describe(descriptors)
            with torch.autocast(device, enabled=False):
                gain = modulation(descriptors, started, self.config.gamma)

        recalled, columns = None, history
        if history.memory:
            with torch.autocast(device, enabled=False):
                recalled = self.recall(history, tokens, precedents)
            # To the regressions, the earlier runs' verdict is one more hyperparameter.
            column = (recalled.hint[..., None] / 2).tanh() / 2
            columns = replace(history, configs=torch.cat([history.configs, column], -1))

        def adapted(layer: int, state: Tensor) -> Tensor:
            return self.recall.adapt(layer, state, recalled) if recalled else state

        # Candidates have nothing to read until the first regression has placed them.
        curves, candidates = adapted(0, state).split([started, state.shape[1] - started], 1)
        state = torch.cat([self.blocks[0](curves, started, gain, None), candidates], 1)
        standings, shapes = tokens[:, :started, :STANDINGS], column_shapes(columns)
        fit: Fit | None = None
        for index, block in enumerate(list(self.blocks)[1:]):
            if index < len(self.regressions):
                with torch.autocast(device, enabled=False):
                    fit = self.regressions[index](
                        state[:, :started], standings, shapes, columns, fit
                    )
                state = state + fit.update
            state = block(adapted(index + 1, state), started, gain, fit.distances if fit else None)
        state = self.head_state(self.norm(adapted(len(self.blocks), state)))
        return Encoding(history, difficulty, precedents, state, recalled)

    def query(self, encoding: Encoding, targets: Tensor) -> Tensor:
        """What the heads read, for `targets` [tasks, trials, asked]: shares of a full trial."""
        asked = self.head_target(target_features(encoding.history, targets))
        context = self.head_context(encoding.precedents.of_targets(targets))
        if encoding.recalled:
            context = context + self.recall.of_targets(encoding.recalled, targets)
        return (encoding.state[..., None, :] + asked + context).relu()

    def logits(self, queries: Tensor) -> Logits:
        return Logits(*self.head(queries + self.head_hidden(queries)).float().chunk(3, -1))

    def correlations(self, queries: Tensor) -> Tensor:
        """[..., 2]: of the surprise in a trial's value at the target, with that in its best by its
        end, and with that in its final value."""
        return 0.97 * (0.7 + self.head_correlation(queries).float() / 4).tanh()
