"""Validation metrics. Each gives one value a run, from [runs, examples, outputs] and targets."""

from collections.abc import Callable

import torch
from torch import Tensor

from dabo.training.collect.layers import accuracy, cross_entropy, squared_error

Measure = Callable[[Tensor, Tensor], Tensor]


def unless_diverged(values: Tensor, outputs: Tensor) -> Tensor:
    """A count or a rank would hide that the outputs are no longer numbers."""
    return values.where(outputs.flatten(1).sum(1).isfinite(), torch.nan)


def _of_ranks(worth: Callable[[Tensor], Tensor]) -> Measure:
    def measure(logits: Tensor, labels: Tensor) -> Tensor:
        ranks = (logits >= logits.gather(-1, labels[..., None])).sum(-1)
        return unless_diverged(worth(ranks).float().mean(1), logits)

    return measure


def _macro_f1(logits: Tensor, labels: Tensor) -> Tensor:
    classes = torch.arange(logits.shape[-1])
    said, true = logits.argmax(-1, keepdim=True) == classes, labels[..., None] == classes
    scores = 2 * (said & true).sum(1) / (said.sum(1) + true.sum(1)).clamp(min=1)
    return unless_diverged(scores.mean(1), logits)


def _area_under_roc(logits: Tensor, labels: Tensor) -> Tensor:
    ordered = labels.gather(1, (logits[..., 1] - logits[..., 0]).argsort(1)).float()
    pairs_in_order = (ordered * (1 - ordered).cumsum(1)).sum(1)
    return unless_diverged(pairs_in_order / (ordered.sum(1) * (1 - ordered).sum(1)), logits)


def _explained(outputs: Tensor, targets: Tensor) -> Tensor:
    return 1 - squared_error(outputs, targets) / targets.var(1).mean(1)


MINIMISED: dict[str, Measure] = {
    "val_loss": cross_entropy,
    "val_perplexity": lambda logits, labels: cross_entropy(logits, labels).exp(),
    "val_error": lambda logits, labels: 1 - accuracy(logits, labels),
    "val_mse": squared_error,
    "val_rmse": lambda outputs, targets: squared_error(outputs, targets).sqrt(),
    "val_mae": lambda outputs, targets: (outputs - targets).abs().mean((1, 2)),
}
MAXIMISED: dict[str, Measure] = {
    "val_accuracy": accuracy,
    "val_f1": _macro_f1,
    "val_auc": _area_under_roc,
    "val_hit_rate": _of_ranks(lambda ranks: ranks <= 10),
    "val_mrr": _of_ranks(lambda ranks: 1 / ranks),
    "val_ndcg": _of_ranks(lambda ranks: (ranks <= 10) / (ranks + 1).log2()),
    "val_r2": _explained,
    "val_psnr": lambda outputs, targets: -10 * squared_error(outputs, targets).log10(),
}
MEASURES = MINIMISED | MAXIMISED
RETURN = "episode_return"

CLASSES = ("val_accuracy", "val_accuracy", "val_loss", "val_loss", "val_error", "val_f1")
TOKENS = ("val_loss", "val_loss", "val_loss", "val_perplexity", "val_accuracy")
NUMBERS = ("val_mse", "val_mse", "val_rmse", "val_mae", "val_r2")
RANKS = ("val_hit_rate", "val_mrr", "val_ndcg")


def mode_of(metric: str) -> str:
    return "max" if metric in MAXIMISED or metric == RETURN else "min"
