"""The halves of LCBench and TaskSet that may be trained on. The rest is only for reporting."""

from collections.abc import Iterator

from dabo.benchmarks.data.table import Table
from dabo.benchmarks.data.upstream import TASKSET_PREFIX, read_lcbench, read_taskset
from dabo.training.data.public.source import PublishedRun, Source

TUNING_TASKS = (
    "adult",
    "airlines",
    "APSFailure",
    "Australian",
    "car",
    "christine",
    "covertype",
    "credit-g",
    "fabert",
    "helena",
    "higgs",
    "jungle_chess_2pcs_raw_endgame_complete",
    "kr-vs-kp",
    "mfeat-factors",
    "nomao",
    "phoneme",
    "segment",
    "volkert",
    "imdb_patch128_LSTM128_avg_bs64",
    "imdb_patch128_LSTM128_bs64",
    "imdb_patch32_GRU64_avg_bs128",
    "imdb_patch32_IRNN64_relu_last_bs128",
    "imdb_patch32_LSTM128_E128_bs128",
    "imdb_patch32_VRNN128_tanh_bs128",
)


def _tuning_runs(tables: list[Table], metric: str) -> Iterator[PublishedRun]:
    for table in tables:
        if table.name in TUNING_TASKS:
            for row in table.rows:
                yield PublishedRun(table.name, row.config, 0, metric, table.mode, row.curve)


LCBENCH = Source(
    "the folder that `dabo bench fetch lcbench` wrote",
    "**/data_2k_lw.zip",
    lambda path: _tuning_runs(read_lcbench(path, "Train/val_cross_entropy"), "val_cross_entropy"),
)
TASKSET = Source(
    "the folder that `dabo bench fetch taskset` wrote",
    f"**/{TASKSET_PREFIX}*.json",
    lambda path: _tuning_runs([read_taskset(path)], "val_loss"),
)
