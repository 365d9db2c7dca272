"""What a metric's name says about its direction and range."""

import math
import re

from dabo.logs.names import plain

# A word of the name, its direction and range. The first that fits counts: a `dice_loss` falls.
_KINDS = (
    (r"neg|negative|minus", None, None),
    (r"perplexity|ppl", "min", (1, math.inf)),
    (r"loss(es)?|error|err|r?mse|map?e|nll|logloss|crossentropy|ce|bpc", "min", (0, math.inf)),
    (r"wer|cer|fid|regret", "min", (0, math.inf)),
    (r"acc[15]?|accuracy|top[15]|f1(score)?|precision|recall|exact_match|mrr|ndcg", "max", (0, 1)),
    (r"auc|auroc|auprc|m?ap\d*|m?iou|jaccard|dice", "max", (0, 1)),
    (r"(sacre)?bleu\d?|rouge[\dl]?(sum)?", "max", (0, 1)),
    (r"r2|ssim|mcc|matthews|pearsonr?|spearmanr?", "max", (-math.inf, 1)),
    (r"reward|rew|return|psnr", "max", None),
    (r"value|score|metric|objective|curve", None, None),
)
_SETTINGS = (
    r"config|params|hp|weight|scale|coef|lambda|factor|steps|threshold|grad|clip|fn|type|size|dim"
    r"|lr|alpha|beta|gamma|margin|smoothing|temperature"
)


def _has(words: str, name: str) -> bool:
    return bool(re.search(f"_({words})_", f"_{plain(name)}_"))


def is_metric(name: str) -> bool:
    return any(_has(words, name) for words, _, _ in _KINDS[1:]) and not _has(_SETTINGS, name)


def mode_of(metric: str) -> str | None:
    return next((mode for words, mode, _ in _KINDS if _has(words, metric)), None)


def range_of(metric: str, lowest: float, highest: float) -> tuple[float, float] | None:
    """The values that a metric can take, where its name and those seen so far agree on them."""
    bounds = next((bounds for words, _, bounds in _KINDS if _has(words, metric)), None)
    if bounds and highest > bounds[1]:
        bounds = bounds[0], 100  # in percent
    return bounds if bounds and bounds[0] <= lowest and highest <= bounds[1] else None
