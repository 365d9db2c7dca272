import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dabo.benchmarks import own_runs


@pytest.fixture
def replay(command, quick_plots):
    return lambda *arguments: json.loads(command("replay", *arguments, "--jobs", 1, "--json"))


@pytest.fixture
def long_table(make_table):
    return pd.DataFrame(
        {"run": f"run{index:02}", "epoch": epoch, "val_loss": round(value, 5), **row.config}
        for index, row in enumerate(make_table(24, 8).rows)
        for epoch, value in enumerate(row.curve)
    )


def by_method(rows):
    return {row["Method"]: row for row in rows}


def test_a_benchmark_gives_a_table_and_a_plot(command, suite_folder):
    printed = command("replay", suite_folder, "--task", "tuning", "--budget", 40, "--jobs", 1)
    rows = by_method(json.loads(Path("dabo-replay/replay.json").read_text())["regret"])
    assert list(rows) == ["DABO", "Ray ASHA", "Random search"]
    assert f"{rows['Ray ASHA']['Final']['mean']:.3f}" in printed
    assert Path("dabo-replay/replay.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("workers", [1, 64])
def test_pd1s_archive_replays_end_to_end(replay, pd1_archive, workers):
    rows = by_method(replay(pd1_archive, "--seeds", 2, "--workers", workers)["regret"])
    assert {(row["Suite"], row["Replays"]) for row in rows.values()} == {("PD1", 4)}
    assert rows["DABO"]["Final"]["mean"] == rows["Random search"]["Final"]["mean"] == 0


def test_your_runs_give_the_steps_to_your_best(replay, long_table):
    long_table.to_csv("runs.csv", index=False)
    result = replay("runs.csv", "--seeds", 3)
    best = long_table.loc[long_table["val_loss"].idxmin()]
    assert result["experiment"] == [
        {
            "Metric": "val_loss (min)",
            "Runs": 24,
            "Cut short": 0,
            "Diverged": 0,
            "Steps spent": 192,
            "Best run": best["run"],
            "Best value": str(best["val_loss"]),
            "At epoch": "7",
        }
    ]
    ours, random = (by_method(result["replay"])[name] for name in ("DABO", "Random search"))
    assert ours["Seeds that found it"] == random["Seeds that found it"] == 3
    assert random["Steps to your best"] % 8 == 0
    assert 8 <= ours["Steps to your best"] < 96
    assert ours["Share of your steps"] == ours["Steps to your best"] / 192
    assert Path("dabo-replay/replay.png").exists()


def test_other_ways_to_save_the_table_give_the_same_answer(replay, long_table):
    long_table.to_csv("clean.csv", index=False)
    long_table.to_parquet("runs.parquet")
    long_table.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    text = long_table.to_csv(index=False, sep=";", lineterminator="\r\n")
    Path("sheet.csv").write_text(f"My sweep\r\n\r\n{text}\r\n")
    answers = [
        replay(name, "--methods", "asha,random")["replay"]
        for name in ("clean.csv", "runs.parquet", "shuffled.csv", "sheet.csv")
    ]
    assert answers == [answers[0]] * 4


def test_runs_cut_short_are_counted_and_given_no_future(replay):
    curves = {"slow": [5, 3], "steady": [6, 5, 4, 2], "bad": [7], "blown": [8, np.inf]}
    pd.DataFrame(
        {"run": run, "step": step, "loss": value, "width": len(run)}
        for run, curve in curves.items()
        for step, value in enumerate(curve, 1)
    ).to_csv("runs.csv", index=False)
    result = replay("runs.csv", "--seeds", 1)
    (facts,) = result["experiment"]
    assert (facts["Cut short"], facts["Diverged"], facts["Steps spent"]) == (2, 1, 9)
    assert (facts["Best run"], facts["Best value"]) == ("steady", "2")
    assert any("2 of 4 runs were cut short, and their 5 missing" in n for n in result["notes"])
    assert 4 <= by_method(result["replay"])["DABO"]["Steps to your best"] <= 9


def test_a_best_run_that_is_not_found_has_no_step_count(replay, long_table):
    long_table.to_csv("runs.csv", index=False)
    (row,) = replay("runs.csv", "--methods", "random", "--budget", 7)["replay"]
    assert (row["Steps to your best"], row["Seeds that found it"]) == (None, 0)


def test_an_optuna_database_replays(replay):
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(4):
            trial.report(x + step, step)
            if trial.number < 2 and step == 1:
                raise optuna.TrialPruned
        return x + 3

    study = optuna.create_study(
        storage="sqlite:///study.db", direction="maximize", sampler=optuna.samplers.RandomSampler(0)
    )
    study.optimize(objective, n_trials=6)
    (facts,) = replay("study.db", "--methods", "random")["experiment"]
    assert (facts["Runs"], facts["Cut short"], facts["Steps spent"]) == (6, 2, 20)
    assert float(facts["Best value"]) == pytest.approx(study.best_value, rel=1e-5)


def test_a_tune_folder_replays(replay):
    for index in range(3):
        trial = Path(f"experiment/train_abcde_0000{index}_{index}")
        trial.mkdir(parents=True)
        config = {"lr": 10.0**-index}
        (trial / "params.json").write_text(json.dumps(config))
        reports = [
            {"training_iteration": step, "accuracy": index + step / 8, "config": config}
            for step in (1, 2, 3)
        ]
        (trial / "result.json").write_text("".join(json.dumps(r) + "\n" for r in reports))
    (facts,) = replay("experiment", "--methods", "random")["experiment"]
    assert (facts["Metric"], facts["Runs"], facts["Best value"]) == ("accuracy (max)", 3, "2.375")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["nowhere.csv"], "nowhere.csv does not exist"),
        (["runs.csv", "--methods", "dabo,bohb"], "unknown method 'bohb'"),
        (["runs.csv", "--workers", 65], "from 1 to 64"),
        (["runs.csv", "--policy", "greedy"], "policy must be one of"),
        (["runs.csv", "--model", "runs.csv"], "not a safetensors file"),
        (["runs.csv", "--task", "x"], "is not one"),
        (["one.csv"], "chooses between runs"),
    ],
)
def test_bad_input_gets_one_line(command, long_table, arguments, message):
    long_table.to_csv("runs.csv", index=False)
    long_table[:8].to_csv("one.csv", index=False)
    assert message in command("replay", *arguments, fails=True)


def test_too_many_runs_are_refused(command, long_table, monkeypatch):
    monkeypatch.setattr(own_runs, "MOST_RUNS", 23)
    long_table.to_csv("runs.csv", index=False)
    assert "has 24 runs: replay takes 23" in command("replay", "runs.csv", fails=True)
