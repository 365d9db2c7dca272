"""Two searches: a small network on some digits, and then a larger one on all, which learns from it.

python examples/related_searches.py
"""

from pathlib import Path

from ray import tune
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

import dabo
from dabo.local_ray import start_ray

EPOCHS = 15
SPACE = {
    "learning_rate_init": tune.loguniform(1e-5, 0.1),
    "alpha": tune.loguniform(1e-5, 100),
    "batch_size": tune.choice([32, 64, 128, 256]),
    "activation": tune.choice(["relu", "tanh", "logistic"]),
}


def losses(config, width, classes):
    images, labels = load_digits(n_class=classes, return_X_y=True)
    model, held = MLPClassifier(width, **config, random_state=0), slice(0, None, 3)
    fitted = [row for row in range(len(labels)) if row % 3]
    for _ in range(EPOCHS):
        model.partial_fit(images[fitted] / 16, labels[fitted], classes=range(classes))
        yield log_loss(labels[held], model.predict_proba(images[held] / 16))


def search(name, budget, width, classes, **options):
    def train(config):
        for loss in losses(config, width, classes):
            tune.report({"loss": loss})

    scheduler = dabo.DABOScheduler(
        "loss", "min", max_t=EPOCHS, budget=budget, pause=False, **options
    )
    folder = str(Path("dabo-examples").resolve())
    quiet = {"reuse_actors": True, "storage_path": folder, "name": name, "verbose": 0}
    return tune.run(train, config=SPACE, num_samples=-1, scheduler=scheduler, **quiet)


if __name__ == "__main__":
    with start_ray():
        first = search("first", budget=300, width=32, classes=6, seed=0)
        search("second", budget=75, width=128, classes=10, seed=0, warm_start=first.experiment_path)
