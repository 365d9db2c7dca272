import json
import shutil
from pathlib import Path

import pytest

from dabo.benchmarks.sections import speed
from dabo.checkpoints import bundled_path

SMALL = ["--budget", 24, "--replays", 1, "--peer-replays", 1, "--forecasts", 20, "--jobs", 1]


@pytest.fixture
def bench(command, suite_folder):
    def run(sections, *arguments):
        printed = command("bench", suite_folder, "--only", sections, *SMALL, "--json", *arguments)
        return json.loads(printed)

    return run


@pytest.fixture
def ablation(tmp_path):
    folder = tmp_path / "arms"
    folder.mkdir()
    for name in ("plain", "diffusion", "difficulty", "full"):
        shutil.copy(bundled_path("da-pfn"), folder / f"{name}.safetensors")
    shutil.copy(bundled_path("cd-pfn"), folder / "cd-none.safetensors")
    return folder


def test_regret_reports_tuning_tasks_apart_and_refreshes_a_page(bench):
    Path("page.md").write_text("# Mine\n<!-- table: regret-shares -->\n")
    result = bench("regret", "--slow-replays", 1, "--page", "page.md")
    ours, *peers = result["regret"]
    every, tuning, others = result["regret-shares"]
    assert (tuning["Tasks"], others["Tasks"], len(peers)) == ("tuning (1)", "others (2)", 5)
    area = ours["Area"]["mean"]
    assert 3 * area == pytest.approx(tuning["Area"]["mean"] + 2 * others["Area"]["mean"])
    best = min(peer["Area"]["mean"] for peer in peers)
    assert every["Area / best peer's"] == pytest.approx(area / best)
    assert sum(row["Mean rank"]["mean"] for row in result["regret"]) == pytest.approx(21)
    assert result["slow-peer"][-1]["Method"] == "Syne Tune ASHA-CQR"
    assert "| others (2) |" in Path("page.md").read_text()
    written = {path.name for path in Path("dabo-bench").glob("*.*")}
    assert written == {"regret.json", "regret.md", "regret.png", "regret-ranks.png"}


def test_unseen_workers_pool_and_stopping(bench, suite_folder, tmp_path):
    other = shutil.copy(suite_folder / "toy.parquet", tmp_path / "kept-aside.parquet")
    sections = "unseen,workers,pool,stopping"
    result = bench(sections, "--unseen", other, "--peers", "asha", "--task", "first")
    assert {row["Suite"] for row in result["unseen"]} == {"kept-aside"}
    assert result["workers"][0]["Seconds, 8 workers"] <= 12
    assert [(row["Replays"], row["Steps"] < 300) for row in result["pool"]] == [(1, True)] * 2
    stopping = {row["Stop rule"]: row["Times less compute"] for row in result["stopping"]}
    assert stopping["No stopping"] == 1
    assert set(stopping) == {"No stopping", "Optuna random + DA-LCE", "Optuna random + median"}


def test_arms_with_the_same_weights_and_rule_tie(bench, ablation):
    rows = bench("ablation", "--ablation", ablation)["ablation"]
    assert [row["Tasks"] for row in rows] == ["all (3)"] * 5 + ["hardest third (1)"] * 5
    areas = [row["Area"]["mean"] for row in rows[:5]]
    assert areas[0] == areas[1] == areas[2]
    assert areas[3] == areas[4]
    assert rows[4]["Area: share saved"]["mean"] == pytest.approx(1 - areas[4] / areas[0])


def test_forecasts_are_scored_beside_their_baselines(bench, ablation):
    result = bench("calibration,extrapolation", "--ablation", ablation)
    ours, *_, ensemble = result["calibration"]
    assert ours["Forecasts"] >= 20
    assert ours["90% coverage"] > ensemble["90% coverage"]
    errors = {row["Forecaster"]: row["Capped MAPE"] for row in result["extrapolation"]}
    assert errors["DA-LCE"] == errors["LC-PFN-style (neither part)"] < errors["Last value"]
    assert {row["Seen"] for row in result["extrapolation-all"]} == {"5%", "10%", "20%", "30%"}
    assert Path("dabo-bench/calibration.png").exists()


def test_speed_needs_no_data(command, monkeypatch):
    small = speed.ReferenceNetwork(layers=1, width=8, hidden=8, bins=8)
    monkeypatch.setattr(speed, "ReferenceNetwork", lambda: small)
    monkeypatch.setattr(speed, "REPEATS", 1)
    rows = json.loads(command("bench", "--only", "speed", "--json"))["speed"]
    assert [row["Work"].split(",")[0] for row in rows[1:3]] == ["DABO decision"] * 2


def test_bad_input_says_what_to_do(command, suite_folder, ablation):
    assert "dabo bench fetch" in command("bench", fails=True)
    assert "choose from regret" in command("bench", suite_folder, "--only", "all", fails=True)
    (ablation / "difficulty.safetensors").unlink()
    error = command("bench", suite_folder, "--only", "ablation", "--ablation", ablation, fails=True)
    assert "needs difficulty.safetensors" in error
