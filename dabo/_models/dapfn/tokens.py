"""One token for each trial: its curve's shape and noise, and how it stands among the others."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from dabo._models.dapfn.history import History, pad_unstarted
from dabo._models.dapfn.precedents import LANDMARKS, POINT_SIZE, Precedents
from dabo._models.scale import LIMIT, TYPICAL, detail, fast_asinh, level

RECENT_POINTS = 5
SPREAD_POINTS = 8
TARGET_SIZE = 7

# Each feature's name and size, in a token's order.
CURVE_FEATURES = {
    # How good it is. The regressions start from these four.
    "first_rank": 1,
    "best_rank": 1,
    "best_level": 1,
    "best_from_typical": 1,
    # Its shape
    "latest_level": 1,
    "latest_from_typical": 1,
    "first_from_typical": 1,
    "setback": 1,
    "best_detail": 1,
    "best_place": 1,
    "point_levels": RECENT_POINTS + SPREAD_POINTS,
    "point_gaps": RECENT_POINTS + SPREAD_POINTS,
    "noise": 3,
    # How far it has come
    "now": 1,
    "log_now": 1,
    "log_points": 1,
    "is_single": 1,
    "is_diverged": 1,
    "is_started": 1,
    "own_progress": 2,
    "is_finished": 1,
    # Against the other curves
    "peer_rank": 1,
    "peer_gap": 1,
    "peer_count": 1,
    "foretold": 2,
    "precedents_now": POINT_SIZE,
    "gaps_to_incumbent": 6,
    "incumbent_ahead": 1,
}
PLAN_FEATURES = {"log_end": 1, "centrality": 2}
SEARCH_FEATURES = {
    "log_started": 1,
    "log_first_time": 1,
    "log_columns": 1,
    "furthest": 1,
    "landmarks": POINT_SIZE * len(LANDMARKS),
    "log_finished": 1,
    "incumbent_value": 2,
}
FEATURES = CURVE_FEATURES | PLAN_FEATURES | SEARCH_FEATURES
TOKEN_SIZE = sum(FEATURES.values())
STANDINGS = 4


def columns_of(*names: str) -> list[int]:
    """The places of these features in a token."""
    every = [name for name, size in FEATURES.items() for _ in range(size)]
    return [place for name in names for place, own in enumerate(every) if own == name]


def tokens_of(history: History, precedents: Precedents) -> Tensor:
    """[tasks, trials, TOKEN_SIZE]. A trial with no curve has zeros for `CURVE_FEATURES`."""
    trials = history.configs.shape[1]
    curve = _shape(history) | _progress(history) | _among_peers(history)
    curve |= _against_incumbent(history) | precedents.of_curves()
    return torch.cat(
        [
            pad_unstarted(_joined(curve, CURVE_FEATURES), trials),
            _joined(_plan(history), PLAN_FEATURES),
            _joined(_search(history, precedents), SEARCH_FEATURES).expand(-1, trials, -1),
        ],
        -1,
    )


def target_features(history: History, targets: Tensor) -> Tensor:
    """[tasks, trials, asked, TARGET_SIZE] for `targets`, which are shares of a full trial."""
    now = pad_unstarted(history.now[..., None], targets.shape[1])
    ahead = (targets - now).clamp(min=history.times[0] / 4)
    parts = [
        2 * targets - 1,
        targets.log() / 2,
        (targets * math.pi).cos(),
        (targets * 2 * math.pi).cos(),
        ahead.log() / 2,
        (ahead / history.times[0]).log() / 2,
        (targets / now.clamp(min=history.times[0] / 2)).log() / 2,
    ]
    return torch.stack(parts, -1)


def anchors(history: History) -> Tensor:
    """[tasks, trials, 1]: the value that a trial's move is an offset from."""
    latest = history.curves[..., -1:] - TYPICAL
    return pad_unstarted(latest, history.configs.shape[1]) + TYPICAL


def normal_rank(values: Tensor) -> Tensor:
    """Each value's rank in its task as a normal score. Ties share one rank."""
    values = values.contiguous()
    ordered = values.sort(-1).values
    twice = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return torch.special.ndtri(twice / (2 * values.shape[-1]))


def _joined(features: Mapping[str, Tensor], sizes: Mapping[str, int]) -> Tensor:
    parts = [features[name] if sizes[name] > 1 else features[name][..., None] for name in sizes]
    return torch.cat(parts, -1)


def _shape(history: History) -> dict[str, Tensor]:
    curves, lengths = history.curves, history.lengths
    first, latest = curves[..., 0], curves[..., -1]
    best, best_point = curves.min(-1)
    back = torch.arange(1, RECENT_POINTS + 1, device=curves.device)
    recent = curves.gather(-1, (lengths[..., None] - 1 - back).clamp(min=0))
    points = torch.cat([recent, history.spread_points(SPREAD_POINTS + 1)[..., :-1]], -1)
    gaps = [best - TYPICAL, latest - TYPICAL, first - TYPICAL, latest - best, best]
    names = "best_from_typical latest_from_typical first_from_typical setback best_detail"
    return dict(zip(names.split(), detail(torch.stack(gaps)), strict=True)) | {
        "first_rank": normal_rank(first),
        "best_rank": normal_rank(best),
        "best_level": level(best),
        "latest_level": level(latest),
        "best_place": (best_point + 1) / lengths,
        "point_levels": level(points),
        "point_gaps": detail(points - latest[..., None]),
        "noise": _noise(history),
        "is_diverged": (latest >= LIMIT - 1e-3).float(),
    }


def _noise(history: History) -> Tensor:
    """How much each curve bends, overall and of late, and how often it turns upward."""
    moves = history.curves.diff(dim=-1, prepend=history.curves[..., :1])
    bends = moves.diff(dim=-1, prepend=moves[..., :1]).abs()
    points = torch.arange(len(history.times), device=moves.device)
    known = history.observed & (points >= 2)
    parts = torch.stack([known, known & (points >= history.lengths[..., None] - 6)])
    means = detail((bends * parts).sum(-1) / parts.sum(-1).clamp(min=1))
    return torch.stack([*means, (moves > 0).sum(-1) / history.lengths], -1)


def _progress(history: History) -> dict[str, Tensor]:
    now, done = history.now, history.now / history.ends[:, : history.started]
    return {
        "now": now,
        "log_now": now.log() / 3,
        "log_points": history.lengths.log() / 2,
        "is_single": (history.lengths == 1).float(),
        "is_started": torch.ones_like(now),
        "own_progress": torch.stack([done - now, (done > 0.999).float()], -1),
        "is_finished": history.finished.float(),
    }


def _among_peers(history: History) -> dict[str, Tensor]:
    """Against the curves that got as far: the share ahead, the gap to their best, their number."""
    started, lengths = history.started, history.lengths
    latest = history.curves[..., -1:]
    rivals = history.curves.gather(-1, (lengths - 1)[:, None].expand(-1, started, -1)).mT
    as_far = lengths[:, None] >= lengths[..., None]
    rivals = rivals.masked_fill(~as_far, math.inf)
    count = as_far.sum(-1)
    return {
        "peer_rank": torch.special.ndtri(((rivals < latest).sum(-1) + 0.5) / count),
        "peer_gap": detail(latest[..., 0] - rivals.amin(-1)),
        "peer_count": count.log() / 3,
    }


def _against_incumbent(history: History) -> dict[str, Tensor]:
    """On the scale of final values: where a curve would end if it kept one of its gaps."""
    values, chosen = history.curves.sinh(), history.incumbent[:, None]
    theirs = values.gather(1, chosen[..., None].expand(-1, -1, values.shape[-1]))[:, 0]
    now, their_last = history.lengths - 1, history.lengths.gather(1, chosen) - 1
    their_time = history.now * history.ends.gather(1, chosen) / history.ends[:, : history.started]
    as_far_along = torch.searchsorted(history.times, their_time - 1e-6).minimum(their_last)
    halfway, before = now // 2, (now - 1).clamp(min=0)
    own = values.gather(-1, torch.stack([now, now, now, before, halfway], -1))
    points = torch.stack([their_last.expand_as(now), now, as_far_along, before, halfway], -1)
    rivals = theirs.gather(1, points.flatten(1)).view_as(own)
    gaps = own - rivals
    others = [gaps[..., 1:2] - gaps[..., 4:], rivals[..., 1:2] - rivals[..., :1]]
    scaled = fast_asinh(torch.cat([gaps, *others], -1)) / 3
    return {"gaps_to_incumbent": scaled[..., :6], "incumbent_ahead": scaled[..., 6]}


def _plan(history: History) -> dict[str, Tensor]:
    """People put a range around what they expect to work, so its middle means something."""
    radius = 12 * history.configs.square().sum(-1)
    columns = history.used_columns.sum(-1, keepdim=True).clamp(min=1)
    usual = [columns, radius[:, : history.started].mean(1, keepdim=True)]
    centrality = torch.stack([(each - radius) / columns.sqrt() for each in usual], -1)
    return {"log_end": history.ends.log(), "centrality": centrality.clamp(-4, 4) / 2}


def _search(history: History, precedents: Precedents) -> dict[str, Tensor]:
    """[tasks, 1, ...]"""
    furthest = history.now.amax(-1, keepdim=True)
    incumbent = history.curves[..., -1].gather(1, history.incumbent[:, None])
    return {
        "log_started": torch.full_like(furthest, math.log(history.started) / 2 - 1.5),
        "log_first_time": history.times[0].log().expand_as(furthest) / 2 + 1.5,
        "log_columns": history.used_columns.sum(-1, keepdim=True).log1p() - 2,
        "furthest": furthest,
        "landmarks": precedents.of_landmarks(),
        "log_finished": history.finished.sum(-1, keepdim=True).log1p(),
        "incumbent_value": torch.stack([incumbent / 2, detail(incumbent)], -1),
    }
