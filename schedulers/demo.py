"""`dabo demo`: a small PyTorch network on scikit-learn's digits, tuned through Ray Tune."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ray import tune
from ray.tune.search import BasicVariantGenerator
from torch import nn

from dabo.local_ray import start_ray
from dabo.record import Record

SPACE = {
    "learning_rate": tune.loguniform(1e-4, 1.0),
    "momentum": tune.uniform(0.0, 0.99),
    "weight_decay": tune.loguniform(1e-6, 1e-1),
    "dropout": tune.uniform(0.0, 0.7),
    "width": tune.lograndint(16, 513),
    "layers": tune.randint(1, 4),
    "batch_size": tune.choice([16, 32, 64, 128]),
}
_MOST_WORKERS = 4


def load_data() -> list[torch.Tensor]:
    """Training images, validation images, training labels, validation labels."""
    from sklearn.datasets import load_digits  # only the driver pays for this import
    from sklearn.model_selection import train_test_split

    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(
        (images / 16).astype(np.float32), labels, test_size=0.3, random_state=0, stratify=labels
    )
    return [torch.from_numpy(part) for part in parts]


def build_network(config: dict[str, Any]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs in [64] + [config["width"]] * (config["layers"] - 1):
        layers += [nn.Linear(inputs, config["width"]), nn.ReLU(), nn.Dropout(config["dropout"])]
    return nn.Sequential(*layers, nn.Linear(config["width"], 10))


def train(config: dict[str, Any], data: list[torch.Tensor], epochs: int) -> None:
    images, held_images, labels, held_labels = data
    torch.manual_seed(0)
    network = build_network(config)
    optimiser = torch.optim.SGD(
        network.parameters(),
        lr=config["learning_rate"],
        momentum=config["momentum"],
        weight_decay=config["weight_decay"],
    )
    done = 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            done, weights, moments = torch.load(Path(folder, "state.pt"), weights_only=True)
        network.load_state_dict(weights)
        optimiser.load_state_dict(moments)

    for epoch in range(done + 1, epochs + 1):
        torch.manual_seed(epoch)
        network.train()
        for batch in torch.randperm(len(images)).split(config["batch_size"]):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            logits = network(held_images)
        metrics = {
            "loss": nn.functional.cross_entropy(logits, held_labels).item(),
            "accuracy": (logits.argmax(1) == held_labels).float().mean().item(),
            "epoch": epoch,
        }
        with tempfile.TemporaryDirectory() as folder:
            state = (epoch, network.state_dict(), optimiser.state_dict())
            torch.save(state, Path(folder, "state.pt"))
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


class _EachEpoch(tune.Callback):
    def __init__(self, tell: Callable[[dict[str, Any]], None]) -> None:
        self._tell = tell

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self._tell(result)


def run_demo(
    out: Path,
    samples: int,
    epochs: int,
    seed: int,
    on_stage: Callable[[str], None],
    on_epoch: Callable[[dict[str, Any]], None],
) -> Record:
    """Tune the network with `out` as the experiment's folder."""
    from dabo.schedulers.tune import DABOScheduler  # not for the workers, which import this file

    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    scheduler = DABOScheduler(max_t=epochs, seed=seed, delete_checkpoints=True)
    on_stage("Starting Ray")
    with start_ray(min(os.cpu_count() or 1, _MOST_WORKERS), log_to_driver=False):
        on_stage("Starting the first trials")
        tune.run(
            tune.with_parameters(train, data=load_data(), epochs=epochs),
            config=SPACE,
            num_samples=samples,
            metric="loss",
            mode="min",
            scheduler=scheduler,
            search_alg=BasicVariantGenerator(random_state=seed),
            reuse_actors=True,
            storage_path=str(out.parent),
            name=out.name,
            trial_dirname_creator=lambda trial: trial.trial_id,
            callbacks=[_EachEpoch(on_epoch)],
            verbose=0,
        )
        on_stage("Stopping Ray")
    return scheduler.record
