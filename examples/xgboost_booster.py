"""XGBoost, with Ray's own callback. Needs `pip install xgboost`.

python examples/xgboost_booster.py --budget 400
"""

import argparse
from pathlib import Path

import xgboost
from ray import tune
from ray.tune.integration.xgboost import TuneReportCheckpointCallback
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import dabo
from dabo.local_ray import start_ray

ROUNDS = 50
SPACE = {
    "objective": "binary:logistic",
    "nthread": 1,
    "eta": tune.loguniform(1e-3, 1.0),
    "max_depth": tune.randint(1, 9),
    "min_child_weight": tune.loguniform(0.1, 30),
    "subsample": tune.uniform(0.5, 1.0),
}


def train(config, data):
    inputs, held_inputs, labels, held_labels = data
    # The callback only saves. Without `xgb_model`, a resumed trial would start over.
    checkpoint = tune.get_checkpoint()
    model = TuneReportCheckpointCallback.get_model(checkpoint) if checkpoint else None
    xgboost.train(
        config,
        xgboost.DMatrix(inputs, labels),
        num_boost_round=ROUNDS - (model.num_boosted_rounds() if model else 0),
        xgb_model=model,
        evals=[(xgboost.DMatrix(held_inputs, held_labels), "eval")],
        verbose_eval=False,
        callbacks=[TuneReportCheckpointCallback(frequency=1)],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, help="rounds over all trials")
    parser.add_argument("--samples", type=int, default=64)
    options = parser.parse_args()
    data = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)

    with start_ray():
        tune.run(
            tune.with_parameters(train, data=data),
            config=SPACE,
            num_samples=options.samples,
            metric="eval-logloss",
            mode="min",
            scheduler=dabo.DABOScheduler(
                max_t=ROUNDS, budget=options.budget, delete_checkpoints=True
            ),
            reuse_actors=True,
            storage_path=str(Path("dabo-examples").resolve()),
            verbose=0,
        )
