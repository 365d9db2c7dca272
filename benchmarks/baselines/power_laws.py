"""Power-law baselines: a fit to one curve, and an ensemble over a whole history."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor, nn

from dabo.benchmarks.baselines.dimensions import Box
from dabo.benchmarks.data.table import Table
from dabo.forecast import Forecast

EXPONENTS = np.geomspace(0.05, 3, 40)
MEMBERS = 5
WIDTH = 32
UPDATES = 200
_SIGMAS = np.linspace(-6, 6, 121)


def fit_power_law(values: np.ndarray, to_step: int) -> float:
    """The least-squares `a + b * step**-c` at `to_step`.

    Two points fix no exponent, so they take 1. One point is repeated.
    """
    if len(values) == 1:
        return float(values[0])
    exponents = EXPONENTS if len(values) > 2 else np.ones(1)
    basis = np.arange(1, len(values) + 1) ** -exponents[:, None]
    means = basis.mean(axis=1)
    centred = basis - means[:, None]
    covariances = centred @ (values - values.mean())
    slopes = covariances / np.square(centred).sum(axis=1)
    best = (slopes * covariances).argmax()
    return float(values.mean() + slopes[best] * (to_step ** -exponents[best] - means[best]))


class _Ensemble(nn.Module):
    """Small networks from a configuration to the three parameters of its power law."""

    def __init__(self, columns: int, generator: torch.Generator) -> None:
        super().__init__()
        sizes = [(columns + 1, WIDTH), (WIDTH + 1, WIDTH), (WIDTH + 1, 3)]
        self.weights = nn.ParameterList(
            torch.randn(MEMBERS, inputs, outputs, generator=generator) / inputs**0.5
            for inputs, outputs in sizes
        )

    def forward(self, configs: Tensor, runs: Tensor, steps: Tensor) -> Tensor:
        """[members, observations]: the value of run `runs[i]` at `steps[i]`."""
        hidden = configs.expand(MEMBERS, -1, -1)
        for depth, weight in enumerate(self.weights):
            hidden = nn.functional.leaky_relu(hidden) if depth else hidden
            hidden = hidden @ weight[:, 1:] + weight[:, :1]
        floor, gap, exponent = hidden[:, runs].unbind(-1)
        return floor + gap * steps ** -nn.functional.softplus(exponent)


def ensemble_forecasts(table: Table, history: Mapping[int, int], seed: int) -> list[Forecast]:
    """Each run's last value, in the manner of Deep Power Laws: a Gaussian over the members.

    `history` maps a row to the number of its steps that were observed.
    """
    curves = [table.rows[row].curve[:length] for row, length in history.items()]
    runs = torch.tensor([run for run, curve in enumerate(curves) for _ in curve])
    steps = torch.cat([torch.arange(1.0, len(curve) + 1) for curve in curves])
    values = np.concatenate(curves)
    low, centre, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    unit = (high - low) or 1.0
    targets = torch.tensor((values - centre) / unit).nan_to_num(3 * table.sign).clamp(-3, 3).float()
    configs = torch.tensor(2 * Box(table).coordinates[list(history)] - 1).float()

    ensemble = _Ensemble(configs.shape[1], torch.Generator().manual_seed(seed))
    optimiser = torch.optim.Adam(ensemble.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, UPDATES)
    for _ in range(UPDATES):
        optimiser.zero_grad()
        (ensemble(configs, runs, steps) - targets).abs().mean().backward()
        optimiser.step()
        schedule.step()

    ends = torch.tensor([float(len(table.rows[row].curve)) for row in history])
    with torch.no_grad():
        finals = centre + unit * ensemble(configs, torch.arange(len(curves)), ends).double().numpy()
    masses = np.diff(ndtr(_SIGMAS))
    return [Forecast(final.mean() + final.std(ddof=1) * _SIGMAS, masses) for final in finals.T]
