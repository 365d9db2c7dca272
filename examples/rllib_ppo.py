"""RLlib's PPO on CartPole. Needs `pip install "ray[rllib]"`.

python examples/rllib_ppo.py --budget 80

An algorithm saves and loads by itself. It has no `reset_config`, so leave `reuse_actors` off.
"""

import argparse
from pathlib import Path

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import dabo
from dabo.local_ray import start_ray

ITERATIONS = 20
CONFIG = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=0)
    .rl_module(model_config={"fcnet_hiddens": [32, 32]})
    .training(
        train_batch_size_per_learner=512,
        num_epochs=4,
        lr=tune.loguniform(1e-5, 1e-2),
        clip_param=tune.uniform(0.05, 0.4),
    )
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, default=80, help="iterations over all trials")
    parser.add_argument("--samples", type=int, default=16)
    options = parser.parse_args()

    with start_ray(log_to_driver=False):
        tune.Tuner(
            CONFIG.algo_class,
            param_space=CONFIG,
            tune_config=tune.TuneConfig(
                metric="env_runners/episode_return_mean",
                mode="max",
                num_samples=options.samples,
                scheduler=dabo.DABOScheduler(
                    max_t=ITERATIONS, budget=options.budget, grace_period=2
                ),
            ),
            run_config=tune.RunConfig(storage_path=str(Path("dabo-examples").resolve()), verbose=0),
        ).fit()
