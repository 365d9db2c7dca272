"""Shards of synthetic tasks, one row a curve, and the prior that draws from them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dabo.training.augment import augment, draw_time_power
from dabo.training.diffusion.task_model import SyntheticTask
from dabo.training.labels import LABELS, difficulty_labels, hold_last_finite
from dabo.training.resampling import positions_at, resample
from dabo.training.tables import read_table, to_lists, to_matrix, write_table
from dabo.training.tasks import Tasks

KIND = "task-shard"


def write_shard(path: Path, tasks: Sequence[SyntheticTask]) -> None:
    labels = torch.cat([difficulty_labels(t.configs, hold_last_finite(t.curves)) for t in tasks])
    columns = {
        "task": np.repeat(np.arange(len(tasks), dtype=np.int32), len(tasks[0].curves)),
        "config": pa.concat_arrays([to_lists(task.configs.half().numpy()) for task in tasks]),
        "curve": to_lists(torch.cat([task.curves for task in tasks]).numpy()),
    }
    write_table(path, KIND, columns | dict(zip(LABELS, labels.numpy().T, strict=True)))


def read_shard(path: Path) -> list[SyntheticTask]:
    table = read_table(path, KIND)
    pool = len(table) // (table["task"][-1].as_py() + 1)
    parts = (table.slice(start, pool) for start in range(0, len(table), pool))
    return [
        SyntheticTask(*(torch.from_numpy(to_matrix(part[name])) for name in ("config", "curve")))
        for part in parts
    ]


class DiffusionPrior:
    def __init__(self, shards: Sequence[Path]) -> None:
        self.tasks = [task for path in shards for task in read_shard(path)]

    def draw(self, count: int, pool: int, times: Tensor, generator: torch.Generator) -> Tasks:
        picks = torch.randint(len(self.tasks), (count,), generator=generator).tolist()
        tasks = [self.tasks[pick] for pick in picks]
        size, points = tasks[0].curves.shape
        rows = torch.randperm(size, generator=generator)[:pool]
        curves = torch.cat([task.curves.index_select(0, rows) for task in tasks])
        curves = resample(
            curves, positions_at(times, points, draw_time_power(generator)), generator
        )
        configs = [task.configs.index_select(0, rows) for task in tasks]
        return augment(configs, curves.view(count, len(rows), -1), generator)
