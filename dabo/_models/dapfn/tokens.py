"""One token for each curve: its shape, its noise, and how it stands among the others."""

import math

import torch
from torch import Tensor

from dabo._models.dapfn.history import History, pad_unstarted
from dabo._models.scale import LIMIT, TYPICAL, fast_asinh

RECENT_POINTS = 5
SPREAD_POINTS = 8
STANDINGS = 4
"""A token starts with this many plain measures of how good its curve is."""
PEER_RANK = 13
"""The place in a token of its rank among the curves that got as far."""
TOKEN_SIZE = STANDINGS + 2 * (RECENT_POINTS + SPREAD_POINTS) + 22
TARGET_SIZE = 7
DETAIL = 0.003
"""The smallest move on the history's scale that tokens and value forecasts resolve."""


def tokens_of(history: History) -> Tensor:
    """[tasks, trials, TOKEN_SIZE]. A trial with no curve has only the facts of its search."""
    curves, lengths = history.curves, history.lengths
    first, latest = curves[..., 0], curves[..., -1]
    best, best_point = curves.min(-1)
    back = torch.arange(1, RECENT_POINTS + 1, device=curves.device)
    recent = curves.gather(-1, (lengths[..., None] - 1 - back).clamp(min=0))
    points = torch.cat([recent, history.spread_points(SPREAD_POINTS + 1)[..., :-1]], -1)
    now = history.times[lengths - 1]
    singles = [
        normal_rank(first),
        normal_rank(best),
        level(best),
        detail(best - TYPICAL),
        level(latest),
        detail(latest - TYPICAL),
        detail(first - TYPICAL),
        detail(latest - best),
        detail(best),
        (best_point + 1) / lengths,
        *_noise(history),
        *_among_peers(history),
        now,
        now.log() / 3,
        lengths.log() / 2,
        (lengths == 1).float(),
        (latest >= LIMIT - 1e-3).float(),
        torch.ones_like(now),
    ]
    own = torch.cat(
        [torch.stack(singles, -1), level(points), detail(points - latest[..., None])], -1
    )
    search = torch.stack(
        [
            torch.full_like(now[:, 0], math.log(history.started) / 2 - 1.5),
            history.times[0].log().expand(len(now)) / 2 + 1.5,
            history.used_columns.sum(-1).log1p() - 2,
            now.amax(-1),
        ],
        -1,
    )
    trials = history.configs.shape[1]
    return torch.cat([pad_unstarted(own, trials), search[:, None].expand(-1, trials, -1)], -1)


def target_features(history: History, targets: Tensor) -> Tensor:
    """[tasks, trials, asked, TARGET_SIZE] for `targets`, which are shares of a full trial."""
    now = pad_unstarted(history.times[history.lengths - 1][..., None], targets.shape[1])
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
    """[tasks, trials, 1]: the value that a trial's forecast is an offset from."""
    latest = history.curves[..., -1:] - TYPICAL
    return pad_unstarted(latest, history.configs.shape[1]) + TYPICAL


def level(squashed: Tensor) -> Tensor:
    return (squashed - 4) / 2


def detail(gap: Tensor) -> Tensor:
    return fast_asinh(gap / DETAIL) / 4


def normal_rank(values: Tensor) -> Tensor:
    """Each value's rank in its task as a normal score. Ties share one rank."""
    values = values.contiguous()
    ordered = values.sort(-1).values
    twice = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return torch.special.ndtri(twice / (2 * values.shape[-1]))


def _noise(history: History) -> list[Tensor]:
    """How much each curve bends, overall and of late, and how often it turns upward."""
    moves = history.curves.diff(dim=-1, prepend=history.curves[..., :1])
    bends = moves.diff(dim=-1, prepend=moves[..., :1]).abs()
    points = torch.arange(len(history.times), device=moves.device)
    known = history.observed & (points >= 2)
    recent = known & (points >= history.lengths[..., None] - 6)
    means = [(bends * part).sum(-1) / part.sum(-1).clamp(min=1) for part in (known, recent)]
    return [*map(detail, means), (moves > 0).sum(-1) / history.lengths]


def _among_peers(history: History) -> list[Tensor]:
    """Against the curves that got as far: the share ahead, the gap to their best, their number."""
    started, lengths = history.started, history.lengths
    latest = history.curves[..., -1:]
    rivals = history.curves.gather(-1, (lengths - 1)[:, None].expand(-1, started, -1)).mT
    as_far = lengths[:, None] >= lengths[..., None]
    rivals = rivals.masked_fill(~as_far, math.inf)
    count = as_far.sum(-1)
    ahead = ((rivals < latest).sum(-1) + 0.5) / count
    return [torch.special.ndtri(ahead), detail(latest[..., 0] - rivals.amin(-1)), count.log() / 3]
