"""Logs that are easy to misread, each made by its own writer where that is installed."""

import json
import math
import os
import sys

import numpy as np
import pytest
from torch.utils.tensorboard import SummaryWriter

from dabo import DaboError, extrapolate
from dabo.logs import read_runs
from dabo.report.run_forecasts import RunForecasts


def only(path, **options):
    [run] = read_runs(path, **options).runs
    return run


def lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_console_output(tmp_path):
    text = "".join(f"Epoch {n}/10\n9/9 - 1s - loss: 0.1 - val_loss: {1 / n}\n" for n in (1, 2, 4))
    (path := tmp_path / "train.log").write_text("Loading 500 samples\n" + text)
    run = only(path, metric="val_loss")
    assert (run.steps.tolist(), run.values.tolist(), run.planned) == ([1, 2, 4], [1, 0.5, 0.25], 10)
    with pytest.raises(DaboError, match="'loss', 'val_loss'"):
        read_runs(path)


def test_a_restart_purges_what_tensorboard_would(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with SummaryWriter(tmp_path) as writer:
        for step, value in enumerate([1, 0.5, 0.4, math.nan, math.nan], 1):
            writer.add_scalar("loss", value, step)
    # TensorBoard sorts by name, and within a second a process's tenth file precedes its ninth.
    [first] = tmp_path.iterdir()
    first.rename(tmp_path / "events.out.tfevents.1000000000.host")
    with SummaryWriter(tmp_path, purge_step=3) as writer:
        writer.add_scalar("loss", 0.25, 3)
    theirs = [event.value for event in EventAccumulator(str(tmp_path)).Reload().Scalars("loss")]
    assert only(tmp_path).values.tolist() == theirs == [1, 0.5, 0.25]


@pytest.mark.parametrize("metric", [None, "rmse"])
def test_splits_are_one_run_and_the_held_out_one_counts(tmp_path, metric):
    for split, gap in ("learn", 0), ("test", 1):
        with SummaryWriter(tmp_path / split) as writer:
            for step in (1, 2):
                writer.add_scalar("RMSE", gap + 1 / step, step)
    assert only(tmp_path, metric=metric).values.tolist() == [2, 1.5]


def test_the_trainers_summary_and_last_evaluation_are_no_part_of_the_run(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for step in (1, 2):
            writer.add_scalar("eval/loss", 1 / step, step, walltime=step)
        for tag in ("train/train_runtime", "train/total_flos"):
            writer.add_scalar(tag, 7, 2, walltime=3)
        writer.add_scalar("eval/loss", 9, 2, walltime=4)
    run = only(tmp_path, metric="eval/loss")
    assert (run.values.tolist(), run.config) == ([1, 0.5], {})


def test_a_step_with_a_prefix_and_a_planned_length_in_a_column(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "rollout/ep_rew_mean,time/total_timesteps\n1,64\n2,128\n"
    )
    assert only(path).steps.tolist() == [64, 128]
    rows = [
        {"current_steps": n, "total_steps": 500, "loss": 1 / n, "epoch": n / 100} for n in (1, 2)
    ]
    assert only(lines(tmp_path / "b.jsonl", rows)).planned == 500


def test_rows_from_two_ranks_are_one_run_and_two_runs_are_not(tmp_path):
    def doubled(gap):
        rows = [{"step": n, "loss": 1 / n + rank * gap} for n in range(1, 8) for rank in (0, 1)]
        return lines(tmp_path / "log.jsonl", rows)

    assert len(only(doubled(1e-4)).values) == 7
    with pytest.raises(DaboError, match="--run"):
        read_runs(doubled(0.3))


def test_validate_after_fit_is_no_epoch(tmp_path):
    (path := tmp_path / "metrics.csv").write_text(
        "epoch,step,val_loss\n0,1,3\n1,3,2\n2,5,1\n3,6,9\n"
    )
    assert only(path).values.tolist() == [3, 2, 1]


def test_numpys_nan_in_tunes_log_is_divergence_and_is_forecast_no_further(tmp_path):
    from ray.tune.utils.util import SafeFallbackEncoder

    (trial := tmp_path / "trial").mkdir()
    (trial / "params.json").write_text("{}")
    values = enumerate(np.float32([0.5, 0.25, np.nan, np.nan]), 1)
    rows = (
        json.dumps({"loss": v, "training_iteration": n}, cls=SafeFallbackEncoder) for n, v in values
    )
    (trial / "result.json").write_text("\n".join(rows) + "\n")
    forecasts = RunForecasts(read_runs(tmp_path), None)
    assert ([one.state for one in forecasts], forecasts.to_step, forecasts.best) == (
        ["diverged"],
        4,
        0.25,
    )


def test_artifacts_are_no_runs(tmp_path):
    (artifacts := tmp_path / "mlruns/1/abc/artifacts").mkdir(parents=True)
    (artifacts / "table.csv").write_text("step,loss\n1,2\n2,1\n")
    with pytest.raises(DaboError, match="holds no"):
        read_runs(tmp_path / "mlruns")
    (tmp_path / "mlflow.db").write_bytes(b"SQLite format 3\0")
    with pytest.raises(DaboError, match=r"mlflow\.db"):
        read_runs(tmp_path / "mlruns")


def test_a_run_that_failed_before_it_logged_has_not_diverged(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "params.json").write_text("{}")
    lines(tmp_path / "a/result.json", [{"loss": 1 / n, "training_iteration": n} for n in (1, 2, 3)])
    (tmp_path / "b/result.json").touch(), (tmp_path / "b/error.txt").touch()
    assert {one.state for one in RunForecasts(read_runs(tmp_path), None)} == {"forecast", "failed"}


@pytest.mark.slow
def test_a_wandb_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    for rate, run_id in ((1, "z"), (2, "a")):  # begun within a second, the folders sort by id
        with wandb.init(
            dir=tmp_path, id=run_id, mode="offline", name=f"rate {rate}", config={"rate": rate}
        ) as run:
            for step in range(1, 301):  # enough for several blocks
                run.log({"val": {"loss": rate / step}, "text": os.urandom(99).hex()}, step=step)
    wandb.teardown()
    runs = read_runs(tmp_path / "wandb", metric="val/loss").runs
    assert [(run.name, run.config, run.status) for run in runs] == [
        (f"rate {rate}", {"rate": rate}, "finished") for rate in (1, 2)
    ]
    assert runs[1].values.tolist() == [2 / step for step in range(1, 301)]
    monkeypatch.setitem(sys.modules, "wandb.proto.wandb_internal_pb2", None)
    with pytest.raises(DaboError, match="pip install wandb"):
        read_runs(tmp_path)


def test_a_long_plateau_is_believed():
    curve = 1.13 + 0.9 * np.exp(-np.arange(800) / 9) + 2e-6 * np.arange(800)
    forecast = extrapolate(curve, 1600, "min")
    assert 1.1 < forecast.quantile(0.05) < forecast.quantile(0.95) < 1.16


def test_a_rate_that_has_yet_to_decay_keeps_the_doubt(tmp_path):
    def low(rate):
        rows = [
            {"step": n, "loss": 2 + 2 / n**0.5, "lr": rate(n), "max_steps": 300}
            for n in range(1, 100)
        ]
        [forecast] = RunForecasts(read_runs(lines(tmp_path / "log.jsonl", rows)), None)
        return forecast.low

    assert low(lambda step: 1) < low(lambda step: 1 / step)
