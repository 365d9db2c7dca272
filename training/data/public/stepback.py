"""Schaipp's step-back: sweeps of optimisers and learning rates. A file is a list of runs."""

import json
from collections.abc import Iterator
from pathlib import Path

from dabo.training.data.public.source import PublishedRun, Source


def read(path: Path) -> Iterator[PublishedRun]:
    if path.stem.startswith("test"):  # output of the publisher's own tests
        return
    for run in json.loads(path.read_bytes()):
        setup = run["config"]
        score = setup["score_func"]
        metric, mode = ("accuracy", "max") if "accuracy" in score else (score, "min")
        yield PublishedRun(
            task=f"{setup['dataset']}_{setup['model']}_{setup['max_epoch']}ep",
            config=setup["opt"] | {"batch_size": setup["batch_size"]},
            seed=setup["run_id"],
            metric=f"val_{metric}",
            mode=mode,
            curve=[epoch["val_score"] for epoch in run["history"]],
        )


SOURCE = Source("a checkout of fabian-sp/step-back", "output/*.json", read, min_steps=10)
