"""Two searches for one network: on the digits 0 to 4, and then on 5 to 9, learning from the first.

python examples/related_searches.py --seeds 1
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
from ray import tune
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

import dabo
from dabo.local_ray import start_ray

EPOCHS = 10
SPACE = {
    "solver": tune.choice(["sgd", "adam"]),
    "learning_rate_init": tune.loguniform(1e-6, 0.1),
    "alpha": tune.loguniform(1e-4, 100),
    "batch_size": tune.choice([32, 64, 128, 256]),
    "activation": tune.choice(["relu", "tanh", "logistic"]),
}


def losses(config, digits):
    images, labels = load_digits(return_X_y=True)
    wanted = np.isin(labels, digits)
    images, labels = images[wanted], labels[wanted]
    model, held = MLPClassifier(64, **config, random_state=0), slice(0, None, 3)
    fitted = [row for row in range(len(labels)) if row % 3]
    for _ in range(EPOCHS):
        model.partial_fit(images[fitted] / 16, labels[fitted], classes=digits)
        yield log_loss(labels[held], model.predict_proba(images[held] / 16))


def search(name, budget, digits, **options):
    def train(config):
        for loss in losses(config, digits):
            tune.report({"loss": loss})

    scheduler = dabo.DABOScheduler(max_t=EPOCHS, budget=budget, pause=False, **options)
    folder = str(Path("dabo-examples").resolve())
    quiet = {"reuse_actors": True, "storage_path": folder, "name": name, "verbose": 0}
    return tune.run(
        train, metric="loss", mode="min", config=SPACE, num_samples=-1, scheduler=scheduler, **quiet
    )


def cold_and_warm(seed):
    """The second search's best loss, without the first and with it."""
    first = search(f"first_{seed}", budget=20 * EPOCHS, digits=range(5), seed=seed)
    second = {"budget": 3 * EPOCHS, "digits": range(5, 10), "seed": seed}
    cold = search(f"cold_{seed}", **second)
    warm = search(f"warm_{seed}", **second, warm_start=first.experiment_path)
    return cold.best_result["loss"], warm.best_result["loss"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=1, help="how often to do it all")
    with start_ray():
        cold, warm = zip(*map(cold_and_warm, range(parser.parse_args().seeds)), strict=True)
    wins = sum(ours < theirs for ours, theirs in zip(warm, cold, strict=True))
    print(f"Median loss: {median(cold):.3f} cold and {median(warm):.3f} warm, which won {wins}.")
