"""The parametric prior: a cartoon of gradient descent on a random landscape.

Losses are in units where chance level is 1 and the best reachable is near 0. A run falls from its
untrained loss to chance, takes off, and approaches its own floor. A learning-rate-like direction
speeds all of that up, until it makes the run noisy, then damaged, then divergent.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dabo.training.landscapes import Dice, Landscape, blend, random_configs
from dabo.training.tasks import Tasks


class ParametricPrior:
    def draw(self, count: int, pool: int, times: Tensor, generator: torch.Generator) -> Tasks:
        dice = Dice(count, generator)
        configs = random_configs(dice, pool)
        return Tasks(configs, _reported(dice, _losses(dice, Landscape(dice, configs), times)))


def _losses(dice: Dice, landscape: Landscape, times: Tensor) -> Tensor:
    """[tasks, pool, points]"""
    pace, risk, quality, start, overfit, delay, jitter, decay = landscape.fields(8).split(1, -1)
    pace = blend(landscape.trends(1), pace, 1 - dice.log_uniform(0.002, 0.6))
    # A needle: the pace spans many decades, and most runs never leave chance level.
    needle = dice.flip(0.25)
    span = torch.where(needle, dice.uniform(2, 6), dice.log_uniform(0.15, 3))
    log_rate = span * pace + torch.where(needle, dice.uniform(-3, 2.5), dice.uniform(0.5, 5))
    fastest = torch.where(needle, dice.uniform(1, 4.5), dice.uniform(2.5, 9))
    log_rate = fastest - softplus(fastest - log_rate)
    edge = torch.where(needle, dice.uniform(0, 1.5), dice.uniform(0.3, 3.5))
    heat = span.clamp(0.7, 3) * (blend(pace, risk, 1 - dice.log_uniform(0.005, 0.6)) - edge)

    rate = _schedule(dice, times, decay)
    elapsed = (rate * times.diff(prepend=times.new_zeros(1))).cumsum(-1)
    age = log_rate + (elapsed + 1e-9).log()
    sharpness = torch.where(needle | dice.flip(0.4), dice.uniform(1, 3.5), dice.uniform(0.7, 1.2))
    sharpness = sharpness * (delay * dice.uniform(0, 0.35)).exp()
    tail = dice.log_uniform(0.2, 3) * (quality * dice.normal() * 0.15).exp()
    learned = 1 - (-tail / sharpness * softplus(sharpness * age)).exp()
    late_share = dice.flip(0.25) * dice.uniform(0.05, 0.6)
    late = torch.sigmoid(dice.uniform(1, 5) * (age - dice.uniform(1, 4) - 0.5 * delay))
    learned = learned.lerp(late, late_share)

    quality = blend(pace, quality, dice.uniform(-0.6, 0.6))
    bend = dice.uniform(-0.3, 1.1)
    floor = (bend * quality.clamp(-4, 4)).expm1() / bend.where(bend.abs() > 1e-4, 1e-4)
    floor = (floor - floor.amin(1, keepdim=True)) * dice.log_uniform(0.008, 0.4)
    gain = (-floor).exp() * torch.sigmoid(dice.uniform(1, 3) * (dice.uniform(0.5, 3) - heat))
    gain = gain * torch.where(dice.uniform() < 0.15 + 0.6 * needle, landscape.gate(), 1)
    progress = gain * learned

    untrained = dice.log_uniform(0.003, 3) * (start * dice.uniform(0, 1.2)).exp()
    settling = torch.sigmoid(-dice.uniform(0.7, 1.5) * (age + dice.uniform(0, 6)))
    onset = dice.uniform(0.3, 4.5) + overfit * dice.uniform(0, 0.8)
    overfitting = dice.flip(0.45) * dice.log_uniform(0.01, 0.4) * softplus(age - onset, beta=2)
    overfitting = overfitting * gain * (-overfit * dice.uniform(0, 0.8)).exp()
    # What a hot run loses to the size of its steps, it wins back as the schedule cools.
    agitation = torch.sigmoid(dice.uniform(0.4, 1.2) * (heat + dice.uniform(0, 3))) * rate
    unsettled = agitation * progress * dice.log_uniform(0.005, 0.6)
    blow_up = dice.flip(0.6) * softplus(heat - dice.uniform(1, 3), beta=4).square()
    blow_up = blow_up * dice.log_uniform(0.05, 3) * (times ** dice.uniform(-0.5, 1))

    size = dice.log_uniform(0.001, 0.12) * (jitter * dice.uniform(0, 0.6)).exp()
    awake = torch.where(needle, dice.log_uniform(0.003, 0.2), dice.log_uniform(0.03, 1))
    alive = (4 * progress).clamp(max=1).lerp(torch.ones(()), awake)
    size = size * alive * (agitation + dice.log_uniform(0.01, 0.7)) + 0.3 * blow_up
    losses = 1 - progress + untrained * settling + overfitting + unsettled + blow_up
    losses = losses + size * _noise(dice, losses.shape[1], len(times))

    doomed = dice.flip(0.35) & (heat + dice.normal((heat.shape[1], 1)) > dice.uniform(1.5, 5))
    return losses.masked_fill(
        doomed & (times > dice.uniform(shape=(heat.shape[1], 1)) ** 4), math.nan
    )


def _schedule(dice: Dice, times: Tensor, decay: Tensor) -> Tensor:
    """The learning rate as a share of its peak: flat, cosine, linear, steps, or a cool-down."""
    times = times - times.diff(prepend=times.new_zeros(1)) / 2
    first_drop = dice.uniform(0.25, 0.8)
    drops = (times > first_drop).float() + (
        times > first_drop.lerp(torch.ones(()), dice.uniform(0.3, 0.9))
    )
    rate = torch.ones(dice.tasks, 1, len(times))
    kind = dice.uniform()
    for threshold, shape in (
        (0.33, (1 + (math.pi * times).cos()) / 2),
        (0.66, 1 - times),
        (0.74, dice.log_uniform(0.1, 0.4) ** drops),
        (0.86, (-times * dice.uniform(1, 5)).exp()),
        (0.94, ((1 - times) / dice.uniform(0.1, 0.4)).clamp(max=1)),
    ):
        rate = torch.where(kind > threshold, shape, rate)
    warm_up = torch.where(dice.flip(0.15), (times / dice.uniform(0.02, 0.3)).clamp(max=1), 1)
    power = (decay * dice.flip(0.25) * dice.uniform(0.2, 1.2)).exp()
    return (rate.clamp(min=1e-4).log() * power).clamp(min=-12).exp() * warm_up


def _noise(dice: Dice, pool: int, points: int) -> Tensor:
    """Unit noise with memory, a part that all runs share, and spikes towards the worse."""
    white = dice.normal((pool, points)) + dice.normal((1, points)) * dice.flip(0.2) * dice.uniform()
    spiky = white + dice.uniform().square() * (white - 1).relu().pow(3) * 2
    lags = torch.arange(points) - torch.arange(points)[:, None]
    memory = dice.uniform(0.001, 0.97) ** dice.uniform(1, 3)
    return spiky @ (memory ** lags.abs() * (lags >= 0) * (1 - memory.square()).sqrt())


def _reported(dice: Dice, losses: Tensor) -> Tensor:
    """Turn losses into what users log: a loss, a perplexity, or a capped and rounded score."""
    kind = dice.uniform()
    perplexity = (losses.clamp(max=8) * dice.uniform(0.5, 4)).exp()
    errors = losses.minimum(1 + 0.02 * losses)
    ceiling = losses.nan_to_num(9.0)[..., -1:].quantile(dice.scalar(0, 0.15), 1, keepdim=True)
    errors = torch.where(dice.flip(0.12), errors.maximum(ceiling), errors)
    resolution = torch.where(dice.flip(0.5), dice.log_uniform(60, 5000), 1e6)
    errors = (errors * resolution).round() / resolution
    # An offset keeps the sign and size of the values from meaning anything.
    values = torch.where(kind < 0.1, perplexity, torch.where(kind < 0.42, errors, losses))
    return values + dice.uniform(-1.5, 1)
