"""The most accurate network at each measured latency.

python examples/accuracy_and_latency.py --budget 300
"""

import argparse
import timeit
from pathlib import Path

from ray import tune
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import dabo
from dabo.local_ray import start_ray

EPOCHS = 12
SPACE = {
    "lr": tune.loguniform(1e-3, 0.1),
    "width": tune.lograndint(4, 257),
    "layers": tune.randint(1, 4),
}


def train(config):
    images, labels = load_digits(return_X_y=True)
    fitted, held, wanted, truth = train_test_split(images / 16, labels, random_state=0)
    model = MLPClassifier([config["width"]] * config["layers"], learning_rate_init=config["lr"])
    for _ in range(EPOCHS):
        model.partial_fit(fitted, wanted, classes=range(10))
        seconds = min(timeit.repeat(lambda: model.predict(images), number=1, repeat=3))
        tune.report({"accuracy": model.score(held, truth), "latency_ms": 1000 * seconds})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, default=300, help="epochs over all trials")
    scheduler = dabo.DABOScheduler(
        "accuracy",
        "max",
        max_t=EPOCHS,
        budget=parser.parse_args().budget,
        pause=False,
        objectives={"latency_ms": "min"},
    )
    with start_ray():
        folder = str(Path("dabo-examples").resolve())
        options = {"reuse_actors": True, "storage_path": folder, "verbose": 0}
        tune.run(train, config=SPACE, num_samples=-1, scheduler=scheduler, **options)
    for point in scheduler.front:
        print(f"{point.value:.3f} in {point.metrics['latency_ms']:.2f} ms: {point.config}")
