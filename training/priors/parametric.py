"""The parametric prior: a simple model of gradient descent on a random landscape.

Losses are in units where chance level is 1 and the best reachable is near 0. A run falls from its
untrained loss to chance, takes off, and approaches its own floor. A learning-rate-like direction
speeds all of that up, until it makes the run noisy, then damaged, then divergent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dabo.training.priors.landscapes import Landscape, blend, random_configs
from dabo.training.priors.tasks import Tasks, as_ratios
from dabo.training.rng import BatchRng


@dataclass(frozen=True)
class ParametricPrior:
    misleading: float = 1.0
    """Scales how often a task has a trait that makes early values mislead: a schedule, warm-up or
    length that is a hyperparameter, a flat start, a late crossing, a plateau or a collapse."""
    ratios: bool = False
    """Show most tasks as the engine shows a metric with a bound."""

    def draw(
        self,
        count: int,
        pool: int,
        times: Tensor,
        generator: torch.Generator,
        kin: Sequence[int] = (),
    ) -> Tasks:
        """A task's kin are further runs of itself."""
        rng = BatchRng(count, generator)
        landscape = Landscape(rng, random_configs(rng, pool + sum(kin)))
        ends = self._ends(landscape, times)
        last = torch.searchsorted(times, ends).minimum(torch.arange(len(times)))
        losses = self._losses(landscape, times, ends).gather(-1, last)
        values = self._reported(rng, losses)
        if self.ratios:
            values = as_ratios(values, rng.log_uniform(0.02, 2), rng)
        return Tasks(landscape.configs, values, ends[..., 0])

    def _trait(self, rng: BatchRng, chance: float) -> Tensor:
        return rng.flip(self.misleading * chance)

    def _ends(self, landscape: Landscape, times: Tensor) -> Tensor:
        """[tasks, pool, 1]: each run's last time."""
        rng, choices = landscape.rng, landscape.rng.log_uniform(2, 12).floor()
        shortness = (landscape.column() * choices).floor() / (choices - 1)
        ends = rng.uniform(0.08, 0.6) ** (shortness - shortness.amin(1, keepdim=True))
        ends = torch.where(self._trait(rng, 0.15), ends, 1)
        return times[torch.searchsorted(times, ends).clamp(max=len(times) - 1)]

    def _losses(self, landscape: Landscape, times: Tensor, ends: Tensor) -> Tensor:
        """[tasks, pool, points]"""
        rng, runs = landscape.rng, (ends.shape[1], 1)
        speed, risk, quality, start, overfit, delay, jitter, decay = landscape.fields(8).split(
            1, -1
        )
        crossing, plateau, flat = (self._trait(rng, chance) for chance in (0.12, 0.12, 0.1))
        trend = blend(landscape.trends(1), speed, 1 - rng.log_uniform(0.002, 0.6))
        speed = torch.where(crossing & rng.flip(0.5), speed, trend)
        # A narrow optimum: the speed spans many decades, and most runs never leave chance level.
        narrow = rng.flip(0.25) & ~(crossing | plateau | flat)
        span = torch.where(narrow, rng.uniform(2, 6), rng.log_uniform(0.15, 3))
        centre = torch.where(narrow, rng.uniform(-3, 2.5), rng.uniform(0.5, 5))
        span = torch.where(crossing | plateau, rng.uniform(0.3, 1.1), span)
        centre = torch.where(crossing, rng.uniform(1.5, 3.5), centre)
        centre = torch.where(plateau, rng.uniform(0, 2.2), centre)
        fastest = torch.where(narrow | plateau, rng.uniform(1, 4.5), rng.uniform(2.5, 9))
        log_rate = fastest - softplus(fastest - span * speed - centre)
        log_rate = log_rate + plateau * rng.uniform(0, 0.4) * rng.normal(runs)

        rate, warm_up = self._schedule(landscape, times, ends, decay)
        edge = torch.where(narrow, rng.uniform(0, 1.5), rng.uniform(0.3, 3.5)) + 2 * crossing
        instability = blend(speed, risk, 1 - rng.log_uniform(0.005, 0.6)) - edge
        instability = span.clamp(0.7, 3) * instability - warm_up * rng.uniform(0, 3)
        waiting = flat * rng.uniform(0.05, 0.5) * (delay * rng.uniform(-0.3, 0.3).relu()).exp()
        rate = rate * (times > waiting)
        elapsed = (rate * times.diff(prepend=times.new_zeros(1))).cumsum(-1)
        age = log_rate + (elapsed + 1e-12).log()

        sharpness = torch.where(narrow | rng.flip(0.4), rng.uniform(1, 3.5), rng.uniform(0.7, 1.2))
        sharpness = torch.where(plateau, rng.uniform(3, 9), sharpness)
        sharpness = sharpness * (delay * rng.uniform(0, 0.35)).exp()
        tail = (
            rng.log_uniform(0.2, 3) * (1 + 3 * plateau) * (0.15 * quality * rng.normal()).exp()
        ) * (1 + crossing)
        learned = 1 - (-tail / sharpness * softplus(sharpness * age)).exp()
        exponential = self._trait(rng, 0.1) | (crossing | flat) & rng.flip(0.4)
        learned = torch.where(exponential, -(-(sharpness * age).exp()).expm1(), learned)
        late = torch.sigmoid(rng.uniform(1, 5) * (age - rng.uniform(1, 4) - 0.5 * delay))
        learned = learned.lerp(late, rng.flip(0.25) * rng.uniform(0.05, 0.6))

        haste = torch.where(crossing, 1 - rng.log_uniform(0.005, 0.4), rng.uniform(-0.6, 0.6))
        quality = blend(speed, quality, haste)
        bend = rng.uniform(-0.3, 1.1)
        floor = (bend * quality.clamp(-4, 4)).expm1() / bend.where(bend.abs() > 1e-4, 1e-4)
        depth = torch.where(crossing, rng.log_uniform(0.03, 0.3), rng.log_uniform(0.008, 0.4))
        gain = (-(floor - floor.amin(1, keepdim=True)) * depth).exp()
        gain = gain * torch.sigmoid(rng.uniform(1, 3) * (rng.uniform(0.5, 3) - instability))
        gain = gain * torch.where(rng.uniform() < 0.15 + 0.6 * narrow, landscape.gate(), 1)
        progress = gain * learned * self._survival(rng, times, instability)

        untrained = rng.log_uniform(0.003, 3) * (start * rng.uniform(0, 1.2)).exp()
        untrained = untrained * ~((flat | plateau) & rng.flip(0.7))
        settling = torch.sigmoid(-rng.uniform(0.7, 1.5) * (age + rng.uniform(0, 6)))
        onset = rng.uniform(0.3, 4.5) + overfit * rng.uniform(0, 0.8)
        overfitting = rng.flip(0.45) * rng.log_uniform(0.01, 0.4) * softplus(age - onset, beta=2)
        overfitting = overfitting * gain * (-overfit * rng.uniform(0, 0.8)).exp()
        # Large steps leave a noise floor, which falls with the learning rate.
        step_noise = torch.sigmoid(rng.uniform(0.4, 1.2) * (instability + rng.uniform(0, 3))) * rate
        noise_floor = step_noise * progress * rng.log_uniform(0.005, 0.6)
        blow_up = rng.flip(0.6) * softplus(instability - rng.uniform(1, 3), beta=4).square()
        blow_up = blow_up * rng.log_uniform(0.05, 3) * (times ** rng.uniform(-0.5, 1))
        blow_up = blow_up * (times > waiting)

        size = rng.log_uniform(0.001, 0.12) * (jitter * rng.uniform(0, 0.6)).exp()
        size = torch.where(self._trait(rng, 0.08), rng.log_uniform(0.1, 1), size)
        least_noise = torch.where(narrow, rng.log_uniform(0.003, 0.2), rng.log_uniform(0.03, 1))
        noise_share = (4 * progress).clamp(max=1).lerp(torch.ones(()), least_noise)
        size = size * noise_share * (step_noise + rng.log_uniform(0.01, 0.7)) + 0.3 * blow_up
        losses = 1 - progress + untrained * settling + overfitting + noise_floor + blow_up
        noise = _noise(rng, losses.shape[1], len(times))
        losses = torch.where(self._trait(rng, 0.01), 0.1 * noise, losses + size * noise)

        losses = torch.where(self._trait(rng, 0.03), _running_means(rng, gain, len(times)), losses)

        diverges = rng.flip(0.35) & (instability + rng.normal(runs) > rng.uniform(1.5, 5))
        return losses.masked_fill(diverges & (times > rng.uniform(shape=runs) ** 4), math.nan)

    def _schedule(
        self, landscape: Landscape, times: Tensor, ends: Tensor, decay: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each run's learning rate as a share of its peak, and the share that it warms up for."""
        rng = landscape.rng
        done = ((times - times.diff(prepend=times.new_zeros(1)) / 2) / ends).clamp(max=1)
        rate, tuned = _decay(rng, done), self._trait(rng, 0.4)
        for _ in range(2):
            rate = torch.where(tuned & (landscape.column() > 0.5), _decay(rng, done), rate)
        power = (decay * rng.flip(0.25) * rng.uniform(0.2, 1.2)).exp()
        rate = (rate.clamp(min=1e-4).log() * power).clamp(min=-12).exp()
        warm_up = torch.where(
            self._trait(rng, 0.3),
            landscape.column() ** rng.uniform(1, 2) * rng.uniform(0.1, 0.85),
            rng.flip(0.15 + 0.15 * self.misleading) * rng.log_uniform(0.02, 0.8),
        )
        return rate * (done / (warm_up + 1e-9)).clamp(max=1), warm_up

    def _survival(self, rng: BatchRng, times: Tensor, instability: Tensor) -> Tensor:
        """The share of its progress that a run keeps. Unstable ones collapse, and may recover."""
        runs = (instability.shape[1], 1)
        collapses = self._trait(rng, 0.12) & (instability + rng.normal(runs) > rng.uniform(-2, 0.5))
        since = times - rng.uniform(0.1, 1.1, runs)
        loss = torch.sigmoid(since * rng.log_uniform(10, 200)) * rng.uniform(0.3, 1.3, runs)
        return 1 - collapses * loss.clamp(max=1) * (-since.relu() * rng.log_uniform(0.1, 10)).exp()

    def _reported(self, rng: BatchRng, losses: Tensor) -> Tensor:
        """Turn losses into what users log: a loss, a perplexity, or a capped and rounded score."""
        kind = rng.uniform()
        perplexity = (losses.clamp(max=8) * rng.uniform(0.5, 4)).exp()
        errors = losses.minimum(1 + 0.02 * losses)
        ceiling = losses.nan_to_num(9.0).amin(-1, True).quantile(rng.scalar(0, 0.15), 1, True)
        errors = torch.where(rng.flip(0.12), errors.maximum(ceiling), errors)
        resolution = torch.where(rng.flip(0.5), rng.log_uniform(60, 5000), 1e6)
        resolution = torch.where(self._trait(rng, 0.08), rng.log_uniform(10, 60), resolution)
        errors = (errors * resolution).round() / resolution
        # An offset keeps the sign and size of the values from meaning anything.
        values = torch.where(kind < 0.1, perplexity, torch.where(kind < 0.42, errors, losses))
        return values + rng.uniform(-1.5, 1)


def _decay(rng: BatchRng, done: Tensor) -> Tensor:
    """One schedule for each task: flat, cosine, linear, steps, exponential, or a cool-down."""
    first_drop = rng.uniform(0.25, 0.8)
    second_drop = first_drop.lerp(torch.ones(()), rng.uniform(0.3, 0.9))
    drops = (done > first_drop).float() + (done > second_drop)
    rate, kind = torch.ones_like(done), rng.uniform()
    for threshold, shape in (
        (0.33, (1 + (math.pi * done).cos()) / 2),
        (0.6, 1 - done),
        (0.7, (drops * rng.log_uniform(0.1, 0.4).log()).exp()),
        (0.82, (-done * rng.uniform(1, 5)).exp()),
        (0.89, ((1 - done) / rng.uniform(0.1, 0.4)).clamp(max=1)),
    ):
        rate = torch.where(kind > threshold, shape, rate)
    return rate


def _running_means(rng: BatchRng, gain: Tensor, points: int) -> Tensor:
    """Each step is one more fold. Folds differ in how hard they are, and may come easiest first."""
    folds = rng.normal((1, points))
    folds = torch.where(rng.flip(0.3), folds.sort(-1).values, folds) * rng.log_uniform(0.01, 0.5)
    noise = rng.normal((gain.shape[1], points)) * rng.log_uniform(0.002, 0.1)
    return (1 - gain + folds + noise).cumsum(-1) / torch.arange(1, points + 1)


def _noise(rng: BatchRng, pool: int, points: int) -> Tensor:
    """Unit noise with memory, a part that all runs share, and spikes towards the worse."""
    white = rng.normal((pool, points)) + rng.normal((1, points)) * rng.flip(0.2) * rng.uniform()
    spiky = white + rng.uniform().square() * (white - 1).relu().pow(3) * 2
    lags = torch.arange(points) - torch.arange(points)[:, None]
    memory = rng.uniform(0.001, 0.97) ** rng.uniform(1, 3)
    return spiky @ (memory ** lags.abs() * (lags >= 0) * (1 - memory.square()).sqrt())
