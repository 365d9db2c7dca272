"""DA-LCE's diffusion prior: single curves, each drawn for a difficulty from a Gaussian mixture."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor

from dabo._models.cdpfn.prefix import KNEE, compress
from dabo._models.cdpfn.proxy import NAMES, dynamics
from dabo._storage.migrations.weights import current_unet_config
from dabo._storage.weights import load_weights
from dabo.training.data.labels import POINTS, TIMES
from dabo.training.data.tables import read_table, to_lists, to_matrix, write_table
from dabo.training.priors.diffusion.process import Examples, linear, sample
from dabo.training.priors.diffusion.shapes import SIZES, from_shapes, to_shapes
from dabo.training.priors.diffusion.unet import UNet, UNetConfig
from dabo.training.priors.real import RealPrior
from dabo.training.priors.tasks import resample

KIND = "curve-diffusion"
SHARD_KIND = "curve-shard"
CURVES_A_CUT = 32
MIXTURE_SIZES = (1, 2, 4, 8, 12, 16, 24, 32)
MIXTURE_POINTS = 5000
GAIN = 10.0
"""Curves are drawn as their signed logarithms, magnified so that slight movements count."""
LIMIT = 12.0
LARGEST_SIZE = 2.2
"""In standard widths. The mixture's tails ask for wilder curves than any real run."""
_SIZE_CENTRE, _SIZE_WIDTH = torch.tensor([0.0, -0.3, -2.1]), torch.tensor([30.0, 1.3, 1.3])


def network_config(channels: Sequence[int], patch: int) -> UNetConfig:
    """A curve's three sizes are drawn with its shape, as three more points."""
    groups = (len(NAMES),)
    return UNetConfig(POINTS + SIZES, groups, tuple(channels), patch, cross_attention=False)


def load_curve_unet(path: Path) -> UNet:
    return load_weights(path, KIND, lambda config: UNet(UNetConfig(**current_unet_config(config))))


def draw_examples(real: RealPrior, cuts: int, generator: torch.Generator) -> Examples:
    parts = []
    for _ in range(cuts):
        # Stretching a short curve blurs its first points, which are all a forecast has to go on.
        choices = [real.cut(CURVES_A_CUT, generator).curves for _ in range(2)]
        curves = max(choices, key=lambda choice: min(choice.shape[1], POINTS))
        squashed = compress(curves)[0].clamp(-LIMIT, LIMIT)
        parts.append(resample(squashed, TIMES, generator))
    squashed = torch.cat(parts)
    squashed = squashed[squashed.isfinite().all(1)]
    shapes, sizes = to_shapes(GAIN * squashed)
    signals = torch.cat([shapes, (sizes - _SIZE_CENTRE) / _SIZE_WIDTH], 1)
    return Examples(signals, dynamics(squashed.sinh()))


def fit_mixture(proxies: Tensor, seed: int) -> dict[str, Any]:
    """The mixture with the lowest BIC, as plain lists."""
    points = proxies[:: max(1, len(proxies) // MIXTURE_POINTS)].double().numpy()
    mixtures = [
        GaussianMixture(size, reg_covar=1e-3, random_state=seed).fit(points)
        for size in MIXTURE_SIZES
        if size <= len(np.unique(points, axis=0))
    ]
    best = min(mixtures, key=lambda mixture: mixture.bic(points))
    return {
        name: getattr(best, f"{name}_").tolist() for name in ("weights", "means", "covariances")
    }


def draw_proxies(mixture: dict[str, Any], count: int, generator: torch.Generator) -> Tensor:
    weights, means, covariances = (
        torch.tensor(mixture[name]) for name in ("weights", "means", "covariances")
    )
    which = torch.multinomial(weights, count, replacement=True, generator=generator)
    noise = torch.randn(count, len(NAMES), 1, generator=generator)
    return means[which] + (torch.linalg.cholesky(covariances)[which] @ noise)[..., 0]


def draw_curves(network: UNet, proxies: Tensor, steps: int, generator: torch.Generator) -> Tensor:
    """[curves, POINTS] where lower is better: losses above zero, negated scores below it."""
    noise = torch.randn(len(proxies), POINTS + SIZES, generator=generator)
    signals = sample(network, linear, noise, proxies, steps)
    shapes, sizes = signals.split([POINTS, SIZES], 1)
    sizes = sizes.clamp(-9, LARGEST_SIZE) * _SIZE_WIDTH + _SIZE_CENTRE
    squashed = from_shapes(shapes, sizes).nan_to_num(0) / GAIN
    # `compress` puts a real curve's median here. A level drawn loosely would cross zero by chance.
    median = squashed.median(1, keepdim=True).values
    squashed += torch.full_like(median, math.asinh(1 / KNEE)).copysign(median) - median
    return KNEE * squashed.clamp(-LIMIT, LIMIT).sinh()


def write_shard(path: Path, curves: Tensor) -> None:
    labels = dict(zip(NAMES, dynamics(curves).numpy().T, strict=True))
    write_table(path, SHARD_KIND, {"curve": to_lists(curves.numpy())} | labels)


def read_shard(path: Path) -> Tensor:
    return torch.from_numpy(to_matrix(read_table(path, SHARD_KIND)["curve"]))
