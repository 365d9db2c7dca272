"""DeepOBS's baselines: three optimisers over a grid of learning rates. A file is one run."""

import json
from collections.abc import Iterator
from pathlib import Path

from dabo.training.data.public.source import PublishedRun, Source


def read(path: Path) -> Iterator[PublishedRun]:
    run = json.loads(path.read_bytes())
    config = {"lr": run["learning_rate"], "optimizer": run["optimizer"]}
    if "test_accuracies" in run:
        metric, mode, curve = "test_accuracy", "max", run["test_accuracies"]
    else:
        metric, mode, curve = "test_loss", "min", run["test_losses"]
    yield PublishedRun(run["testproblem"], config, run["random_seed"], metric, mode, curve)


SOURCE = Source(
    "a checkout of fsschneider/DeepOBS at commit 873bbc2",
    "baselines/*/*/*/random_seed__*.json",
    read,
)
