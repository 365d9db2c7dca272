"""The sequence-model baseline: an LSTM from a curve's start to a histogram of its last value."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dabo._models.bins import Bins
from dabo.forecast import Forecast
from dabo.training.data.corpus import RealTask, task_weights
from dabo.training.pipeline.loop import Optimisation, train
from dabo.training.progress import progress_bar

POINTS = 12
BINS = Bins(100, 8.0)
WIDTH = 64
BATCH = 128
EXAMPLES = 40_000
UPDATES = 2000


def _encode(losses: np.ndarray, to_step: int) -> tuple[np.ndarray, float]:
    """Features [POINTS, 4], and the unit in which distances from the latest value are measured."""
    unit = 0.01 * (abs(losses[-1]) + np.ptp(losses)) + 1e-12
    steps = np.linspace(1, len(losses), POINTS).round().astype(int)
    values = losses[steps - 1]
    columns = [np.arcsinh((values - losses[-1]) / unit), np.arcsinh(values)]
    columns += [np.log(steps), np.log(steps / to_step)]
    return np.stack(columns, axis=1).astype(np.float32) / 3, float(unit)


class CurveLSTM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, WIDTH, batch_first=True)
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, BINS.count))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.lstm(features)[0][:, -1])

    @torch.no_grad()
    def forecast(self, losses: np.ndarray, to_step: int, sign: int) -> Forecast:
        """`losses` are the metric's values times `sign`; the forecast is of the metric."""
        features, unit = _encode(losses, to_step)
        masses = self(torch.from_numpy(features)[None])[0].softmax(-1)
        return Forecast(sign * (losses[-1] + unit * BINS.edges.sinh().numpy()), masses.numpy())


class _Cuts:
    """Real curves, each cut somewhere in its first third."""

    def __init__(self, tasks: Sequence[RealTask], count: int) -> None:
        rng = np.random.default_rng(0)
        weights = task_weights(tasks, {})
        features, targets = [], []
        for index in rng.choice(len(tasks), count, p=weights / weights.sum()):
            run = rng.integers(len(tasks[index].lengths))
            curve = tasks[index].curves[run, : tasks[index].lengths[run]].astype(float)
            if len(curve) > 1 and np.isfinite(curve).all():
                start = curve[: max(1, round(rng.uniform(0.02, 0.35) * len(curve)))]
                encoded, unit = _encode(start, len(curve))
                features.append(encoded)
                targets.append(np.arcsinh((curve[-1] - start[-1]) / unit))
        self.features = torch.from_numpy(np.stack(features))
        self.targets = BINS.index(torch.tensor(targets))

    def loss(self, network: CurveLSTM, generator: torch.Generator) -> Tensor:
        batch = torch.randint(len(self.targets), (BATCH,), generator=generator)
        device = next(network.parameters()).device
        logits = network(self.features[batch].to(device))
        return nn.functional.cross_entropy(logits.float(), self.targets[batch].to(device))

    def validate(self, network: CurveLSTM) -> dict[str, float]:
        return {}


def train_lstm(tasks: Sequence[RealTask], cache: Path) -> CurveLSTM:
    """Train on real curves. A finished training on the same curves is read from `cache`."""
    cuts = _Cuts(tasks, EXAMPLES)
    key = hashlib.sha256(cuts.features.numpy().tobytes()).hexdigest()[:16]
    with torch.random.fork_rng(devices=[]), progress_bar("Training the LSTM", UPDATES) as advance:
        torch.manual_seed(0)
        network = CurveLSTM()
        train(network, cuts, Optimisation(UPDATES, 5e-3), cache / f"lstm-{key}", advance)
    return network
