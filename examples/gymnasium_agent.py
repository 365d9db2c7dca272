"""REINFORCE on gymnasium's CartPole: a noisy metric to maximise, with progress in episodes.

python examples/gymnasium_agent.py --budget 3000
"""

import argparse
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from ray import tune

import dabo
from dabo.local_ray import start_ray

EPISODES = 400
EPISODES_PER_REPORT = 20
SPACE = {
    "learning_rate": tune.loguniform(1e-4, 1.0),
    "discount": tune.uniform(0.8, 1.0),
    "baseline": tune.choice([True, False]),
}


def play_and_learn(environment, weights, config, rng):
    """Play one episode with a logistic policy, update `weights` in place, and return its score."""
    observation, _ = environment.reset(seed=int(rng.integers(2**31)))
    gradients, over = [], False
    while not over:
        push_right = (1 + np.tanh(weights @ observation / 2)) / 2
        action = int(rng.random() < push_right)
        gradients.append((action - push_right) * observation)
        observation, _, fell, timed_out, _ = environment.step(action)
        over = fell or timed_out
    returns = np.cumsum(config["discount"] ** np.arange(len(gradients)))[::-1]
    advantages = returns - config["baseline"] * returns.mean()
    weights += config["learning_rate"] * advantages @ np.array(gradients)
    return len(gradients)


def train(config):
    environment = gymnasium.make("CartPole-v1")
    weights, episodes = np.zeros(4), 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder, np.load(Path(folder, "agent.npz")) as saved:
            weights, episodes = saved["weights"], int(saved["episodes"])

    while episodes < EPISODES:
        rng = np.random.default_rng(episodes)
        scores = [
            play_and_learn(environment, weights, config, rng) for _ in range(EPISODES_PER_REPORT)
        ]
        episodes += EPISODES_PER_REPORT
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "agent.npz"), weights=weights, episodes=episodes)
            checkpoint = tune.Checkpoint.from_directory(folder)
            tune.report({"score": np.mean(scores), "episodes": episodes}, checkpoint=checkpoint)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, help="episodes over all trials")

    # An agent's first episodes say little, so every started trial gets 60.
    scheduler = dabo.DABOScheduler(
        time_attr="episodes", max_t=EPISODES, grace_period=60, budget=parser.parse_args().budget
    )
    with start_ray():
        tune.run(
            train,
            config=SPACE,
            num_samples=32,
            metric="score",
            mode="max",
            scheduler=scheduler,
            reuse_actors=True,
            storage_path=str(Path("dabo-examples").resolve()),
            verbose=0,
        )
