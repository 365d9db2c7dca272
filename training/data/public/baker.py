"""Baker et al.: CNNs, ResNets and an LSTM. A file is one task, and a line is one run."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from dabo.training.data.public.source import PublishedRun, Source

NOT_HYPERPARAMETERS = ("base_model", "training_dataset", "location")


def read(path: Path) -> Iterator[PublishedRun]:
    metric, mode = ("val_perplexity", "min") if "lstm" in path.stem else ("val_accuracy", "max")
    lines = filter(None, csv.reader(path.read_text("utf-8-sig").splitlines()))
    header = next(lines, [])
    names = [name for name in header if not name.startswith(("acc_", "ep_"))]
    if names == header:
        raise ValueError("no column is an epoch's, such as acc_1")
    for line in lines:
        config = {
            name: text if name == "net" else json.loads(text)
            for name, text in zip(names, line[: len(names)], strict=True)
            if name not in NOT_HYPERPARAMETERS
        }
        # By position, because the LSTM's header is one epoch shorter than its lines.
        yield PublishedRun(path.stem, config, 0, metric, mode, list(map(float, line[len(names) :])))


SOURCE = Source("a checkout of MITAutoML/accelerating_nas", "data/*.csv", read)
