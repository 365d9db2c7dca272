"""Weights of versions 1 to 3, as those of today's networks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# The features that `embed` and `embed_context` read, in their order then.
_TOKEN = """
    first_rank best_rank best_level best_from_typical latest_level latest_from_typical
    first_from_typical setback best_detail best_place noise peer_rank peer_gap peer_count now
    log_now log_points is_single is_diverged is_started point_levels point_gaps log_started
    log_first_time log_columns furthest
"""
_CONTEXT = "foretold own_progress precedents_now log_end landmarks"


def current_weights(
    stored: dict[str, Tensor], fresh: dict[str, Tensor], columns_of: Callable[..., list[int]]
) -> dict[str, Tensor]:
    """`fresh` is an untrained network's. Its branches that start silent fill in missing ones.

    `columns_of` gives the places of named features in today's token.
    """
    if "embed_linear.weight" in stored or "head_state.weight" not in stored:
        return stored

    def by_feature(weight: Tensor, names: str) -> Tensor:
        placed = torch.zeros_like(fresh["embed.0.weight"], dtype=weight.dtype)
        placed[:, columns_of(*names.split())] = weight
        return placed

    new = ("head_hidden.", "head_correlation.", "recall.")  # version 3 added the last
    tensors = {name: tensor for name, tensor in fresh.items() if name.startswith(new)} | stored
    tensors["embed.0.weight"] = by_feature(stored["embed.0.weight"], _TOKEN)
    if "embed_context.weight" in stored:
        tensors["embed_linear.weight"] = by_feature(tensors.pop("embed_context.weight"), _CONTEXT)
        tensors["head_correlation.weight"] = stored["head_correlation.weight"].repeat(2, 1)
    else:  # version 1
        for name in ("embed_linear.weight", "head_context.weight"):
            tensors[name] = torch.zeros_like(fresh[name])
    if (evidence := stored.get("recall.evidence.0.weight")) is not None:
        tensors["recall.evidence.0.weight"] = torch.nn.functional.pad(evidence, (0, 1))
    # There was no head for the final value. That for the best one stands in.
    for name in ("head.weight", "head.bias"):
        best, move = stored[name].chunk(2)
        tensors[name] = torch.cat([best, move, best])
    return tensors


def current_unet_config(config: dict[str, Any]) -> dict[str, Any]:
    """A U-Net once had a number of input rows. CD-PFN's had one, as every U-Net has now."""
    return {name: value for name, value in config.items() if name != "signals"}
