"""scikit-learn's `partial_fit` in a class trainable, with DABO proposing the configurations.

python examples/sklearn_partial_fit.py --budget 300
"""

import argparse
from pathlib import Path

import numpy as np
from ray import tune
from sklearn.datasets import make_friedman1
from sklearn.neural_network import MLPRegressor

import dabo
from dabo.local_ray import start_ray

EPOCHS = 27
SPACE = {
    "learning_rate_init": tune.loguniform(1e-5, 3e-1),
    "alpha": tune.loguniform(1e-6, 10),
    "beta_1": tune.uniform(0.0, 0.99),
    "activation": tune.choice(["relu", "tanh", "logistic"]),
    "batch_size": tune.choice([32, 64, 128, 256]),
    "width": tune.lograndint(8, 129),
    "layers": tune.randint(1, 4),
}


def load_data():
    inputs, targets = make_friedman1(10_000, n_features=20, noise=0.1, random_state=0)
    inputs, targets = (inputs - 0.5) * 12**0.5, (targets - targets.mean()) / targets.std()
    return inputs[:8000], targets[:8000], inputs[8000:], targets[8000:]


class Regressor(tune.Trainable):
    def setup(self, config, data):
        self.data = data
        self.reset_config(config)

    def reset_config(self, new_config):
        """With `reuse_actors`, one worker serves trial after trial."""
        options = {key: new_config[key] for key in SPACE.keys() - {"width", "layers"}}
        sizes = [new_config["width"]] * new_config["layers"]
        self.model = MLPRegressor(hidden_layer_sizes=sizes, **options)
        return True

    def step(self):
        inputs, targets, held_inputs, held_targets = self.data
        self.model.partial_fit(inputs, targets)
        return {"loss": float(np.mean((self.model.predict(held_inputs) - held_targets) ** 2))}

    def save_checkpoint(self, checkpoint_dir):
        return {"model": self.model}

    def load_checkpoint(self, checkpoint):
        self.model = checkpoint["model"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, default=300, help="epochs over all trials")
    scheduler = dabo.DABOScheduler(budget=parser.parse_args().budget)

    with start_ray():
        tune.Tuner(
            tune.with_parameters(Regressor, data=load_data()),
            param_space=SPACE,
            tune_config=tune.TuneConfig(
                metric="loss",
                mode="min",
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                stop={"training_iteration": EPOCHS},
                storage_path=str(Path("dabo-examples").resolve()),
                verbose=0,
            ),
        ).fit()
