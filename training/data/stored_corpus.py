"""The first stage's output: every clean run, its difficulty labels and its side of the split."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dabo.errors import DaboError
from dabo.training.data.corpus import RealTask
from dabo.training.data.labels import encode_configs, label_columns, whole_curves
from dabo.training.data.tables import read_table, write_table

KIND = "corpus"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    training: list[RealTask]
    held_out: list[RealTask]

    @property
    def validation(self) -> list[RealTask]:
        return self.held_out or self.training

    @classmethod
    def split(
        cls, tasks: Sequence[RealTask], held_out: Sequence[str], exclude: Sequence[str]
    ) -> "Corpus":
        """Keep the named sources aside. Where the corpus has none of them, every fifth task."""
        tasks = [task for task in tasks if not task.matches(exclude)]
        aside = [task.matches(held_out) for task in tasks]
        if not any(aside):
            aside = [index % 5 == 4 for index in range(len(tasks))]
        if all(aside):
            raise DaboError("the recipe's `held_out` and `exclude` leave no task to train on")
        if not any(aside):
            log.warning("With under five tasks none is kept aside: validation sees training data.")
        pairs = list(zip(tasks, aside, strict=True))
        return cls([t for t, kept in pairs if not kept], [t for t, kept in pairs if kept])

    def digest(self) -> str:
        found = hashlib.sha256(str(len(self.held_out)).encode())
        for task in self.training + self.held_out:
            found.update(json.dumps([task.source, task.name, task.configs]).encode())
            found.update(np.nan_to_num(task.curves).tobytes())
        return found.hexdigest()

    def save(self, path: Path) -> None:
        sides = [(task, False) for task in self.training] + [(task, True) for task in self.held_out]
        runs = [(task, aside, row) for task, aside in sides for row in range(len(task.curves))]
        labels = label_columns((encode_configs(task), whole_curves(task)) for task, _ in sides)
        columns = {
            "source": [task.source for task, _, _ in runs],
            "task": [task.name for task, _, _ in runs],
            "mode": [task.mode for task, _, _ in runs],
            "held_out": [aside for _, aside, _ in runs],
            "config": [json.dumps(task.configs[row]) for task, _, row in runs],
            "loss_curve": [task.curves[row, : task.lengths[row]] for task, _, row in runs],
        }
        write_table(path, KIND, columns | labels)

    @classmethod
    def load(cls, path: Path) -> "Corpus":
        corpus = cls([], [])
        table = read_table(path, KIND).to_pandas()
        for key, runs in table.groupby(["source", "task", "mode", "held_out"], sort=False):
            source, name, mode, aside = key
            lengths = runs["loss_curve"].map(len).to_numpy()
            curves = np.full((len(runs), lengths.max()), np.nan, np.float32)
            curves[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(
                list(runs["loss_curve"])
            )
            configs = [json.loads(config) for config in runs["config"]]
            side = corpus.held_out if aside else corpus.training
            side.append(RealTask(source, name, mode, configs, curves, lengths))
        return corpus
