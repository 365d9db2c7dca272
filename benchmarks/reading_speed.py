"""CPU time to read large logs and a folder of earlier runs, and to write a large report.

python -m dabo.benchmarks.reading_speed
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dabo._history import events
from dabo.decisions import Decision
from dabo.logs import read_runs
from dabo.record import Record
from dabo.report import write_report
from dabo.study import Study

STEPS = 50


def long_table(runs: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((runs, 4)).round(4), columns=["lr", "decay", "dropout", "beta"])
    table = table.loc[table.index.repeat(STEPS)].reset_index(names="run")
    table["epoch"] = np.tile(np.arange(1, STEPS + 1), runs)
    return table.assign(loss=table["lr"] + table["epoch"] ** -table["decay"])


def large_record(trials: int, workers: int = 64) -> Record:
    settings = {"metric": "loss", "mode": "min", "time_attr": "epoch", "complete": True}
    log: list[events.Event] = [events.Configured(settings | {"max_t": STEPS})]
    for index, (_, rows) in enumerate(long_table(trials).groupby("run")):
        losses, began = rows["loss"].tolist(), index // workers * STEPS
        odds = {"horizon": STEPS, "forecast": tuple(share * losses[-1] for share in (0.9, 1, 1.1))}
        config = rows.iloc[0].drop(["run", "epoch", "loss"]).to_dict()
        log += [events.Added(index, config, time=began), events.Started(index, time=began)]
        for step, loss in enumerate(losses, 1):
            log.append(events.Reported(index, step, loss, 1, time=began + step))
            if step.bit_count() == 1:
                facts = index, "continue", "it leads", step, index * STEPS + step, step + 1
                log.append(events.Decided(Decision(*facts, **odds), time=began + step))  # type: ignore[arg-type]
        log.append(events.Ended(index, "finished", "it reached max_t", True, time=began + STEPS))
    return Record.from_events(log)


def write_experiments(folder: Path, count: int, trials: int = 24) -> None:
    """As Tune leaves them."""
    for index, rows in long_table(trials).groupby("run"):
        config = rows.iloc[0].drop(["run", "epoch", "loss"]).to_json()
        results = rows[["epoch", "loss"]].to_json(orient="records", lines=True)
        for experiment in range(count):
            (trial := folder / f"run_{experiment}" / f"trial_{index}").mkdir(parents=True)
            (trial / "params.json").write_text(config)
            (trial / "result.json").write_text(results)


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        csv, lines, parquet, page = (
            Path(name, f"log.{suffix}") for suffix in ("csv", "jsonl", "parquet", "html")
        )
        for runs in (2_000, 20_000):
            table = long_table(runs)
            table.to_csv(csv, index=False)
            table.to_json(lines, orient="records", lines=True)
            table.to_parquet(parquet)
            for path in (csv, lines, parquet):
                seconds = cpu_seconds(partial(read_runs, path))
                print(f"{path.suffix[1:]:<8} {len(table):>9,} rows {seconds:5.1f} s")
        seconds = cpu_seconds(partial(write_report, large_record(2_000), page))
        print(f"report of 2,000 trials {seconds:5.1f} s, {page.stat().st_size / 1e6:.1f} MB")
        write_experiments(earlier := Path(name, "results"), 1000)
        seconds = cpu_seconds(partial(Study, candidates=[{"lr": 0}, {"lr": 1}], warm_start=earlier))
        print(f"warm start from 1,000 runs {seconds:5.1f} s")


if __name__ == "__main__":
    main()
