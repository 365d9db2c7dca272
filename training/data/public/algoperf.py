"""MLCommons' AlgoPerf: optimisers on large workloads, in two rounds. A folder is one trial."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from dabo.training.data.public.source import PublishedRun, Source

TRIALS = "*_tuning/**/study_*/*/trial_*/eval_measurements.csv"


def read(path: Path, metrics: Sequence[str]) -> Iterator[PublishedRun]:
    """A workload's curve is the first of `metrics` that it logs."""
    *above, submission, study, workload, _ = path.parent.parts
    ruleset = next(name for name in reversed(above) if name.endswith("_tuning"))
    config = {"ruleset": ruleset, "submission": submission}
    if ruleset != "self_tuning":  # whose rules allow no hyperparameters
        config |= json.loads(path.with_name("hparams.json").read_bytes())
    log = pd.read_csv(path)
    metric = next((name for name in metrics if f"validation/{name}" in log), "loss")
    yield PublishedRun(
        task=workload.removesuffix("_jax").removesuffix("_pytorch"),
        config=config,
        seed=int(study.removeprefix("study_")),
        metric=f"val_{metric}",
        mode="min" if metric in ("loss", "wer") else "max",
        curve=log[f"validation/{metric}"],
    )


V05 = Source(
    "a checkout of mlcommons/algorithms_results_v0.5",
    f"logs/algoperf_scoring_v05/{TRIALS}",
    partial(read, metrics=("ssim", "wer", "accuracy")),
    min_steps=10,
)
V06 = Source(
    "a checkout of mlcommons/submissions_algorithms",
    f"previous_leaderboards/algoperf_v06/logs/{TRIALS}",
    partial(read, metrics=("ssim", "wer", "bleu", "mean_average_precision", "accuracy")),
)
