"""Plain PyTorch: a small convolutional network on scikit-learn's digits.

python examples/pytorch_cnn.py --budget 300
"""

import argparse
import tempfile
from pathlib import Path

import torch
from ray import tune
from sklearn.datasets import load_digits
from torch import nn

import dabo
from dabo.local_ray import start_ray

EPOCHS = 27
SPACE = {
    "learning_rate": tune.loguniform(1e-4, 1.0),
    "momentum": tune.uniform(0.0, 0.99),
    "weight_decay": tune.loguniform(1e-6, 1e-1),
    "dropout": tune.uniform(0.0, 0.8),
    "channels": tune.lograndint(4, 49),
    "batch_size": tune.choice([16, 32, 64, 128]),
}


def load_data():
    images, labels = load_digits(return_X_y=True)
    images = torch.tensor(images / 16, dtype=torch.float32).view(-1, 1, 8, 8)
    held = torch.arange(len(labels)) % 3 == 0
    labels = torch.tensor(labels)
    return images[~held], labels[~held], images[held], labels[held]


def build_network(config):
    channels = config["channels"]
    return nn.Sequential(
        nn.Conv2d(1, channels, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(channels, channels, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(config["dropout"]),
        nn.Linear(channels * 16, 10),
    )


def train(config, data):
    images, labels, held_images, held_labels = data
    network = build_network(config)
    optimiser = torch.optim.SGD(
        network.parameters(),
        lr=config["learning_rate"],
        momentum=config["momentum"],
        weight_decay=config["weight_decay"],
    )

    # A paused trial comes back here. It needs its epoch, its weights and the optimiser's state.
    done = 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            done, weights, moments = torch.load(Path(folder, "state.pt"), weights_only=True)
        network.load_state_dict(weights)
        optimiser.load_state_dict(moments)

    for epoch in range(done + 1, EPOCHS + 1):
        network.train()
        for batch in torch.randperm(len(images)).split(config["batch_size"]):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(network(held_images), held_labels).item()
        with tempfile.TemporaryDirectory() as folder:
            state = (epoch, network.state_dict(), optimiser.state_dict())
            torch.save(state, Path(folder, "state.pt"))
            checkpoint = tune.Checkpoint.from_directory(folder)
            tune.report({"loss": loss, "epoch": epoch}, checkpoint=checkpoint)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, help="epochs over all trials")
    budget = parser.parse_args().budget

    with start_ray():
        tune.run(
            tune.with_parameters(train, data=load_data()),
            config=SPACE,
            num_samples=64,
            metric="loss",
            mode="min",
            scheduler=dabo.DABOScheduler(max_t=EPOCHS, budget=budget),
            reuse_actors=True,
            storage_path=str(Path("dabo-examples").resolve()),
            verbose=0,
        )
