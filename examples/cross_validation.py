"""Five-fold cross-validation, in which most configurations see only a part of one fold.

python examples/cross_validation.py --budget 400
"""

import argparse
from pathlib import Path

from ray import tune
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier

import dabo
from dabo.local_ray import start_ray

EPOCHS, FOLDS = 15, 5
SPACE = {"lr": tune.loguniform(1e-4, 0.3), "alpha": tune.loguniform(1e-6, 1)}


def train(config):
    images, labels = load_digits(return_X_y=True)
    fitted, held = list(StratifiedKFold(FOLDS).split(images, labels))[config["fold"]]
    model = MLPClassifier(64, learning_rate_init=config["lr"], alpha=config["alpha"])
    for _ in range(EPOCHS):
        model.partial_fit(images[fitted] / 16, labels[fitted], classes=range(10))
        tune.report({"loss": log_loss(labels[held], model.predict_proba(images[held] / 16))})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, default=400, help="epochs over all folds")
    scheduler = dabo.DABOScheduler(
        "loss",
        "min",
        max_t=EPOCHS,
        budget=parser.parse_args().budget,
        pause=False,
        repeat={"fold": range(FOLDS)},
    )
    with start_ray():
        folder = str(Path("dabo-examples").resolve())
        options = {"reuse_actors": True, "storage_path": folder, "verbose": 0}
        tune.run(train, config=SPACE, num_samples=-1, scheduler=scheduler, **options)
    print(scheduler.best.config, scheduler.best.value, scheduler.best.retrained)
