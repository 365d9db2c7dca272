import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dabo._storage.weights import bundled_path
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.simulation import Setup, unchanged
from dabo.benchmarks.sections import chances, everyday, speed
from dabo.benchmarks.suites import read_suites
from dabo.training.data.corpus import read_corpus

SMALL = ["--budget", 24, "--replays", 1, "--peer-replays", 1, "--forecasts", 20, "--jobs", 1]


@pytest.fixture
def bench(command, suite_folder, quick_plots, monkeypatch):
    monkeypatch.setattr("dabo.benchmarks.bench.MOST_SEEDS", 2)

    def run(sections, *arguments):
        printed = command("bench", suite_folder, "--only", sections, *SMALL, "--json", *arguments)
        return json.loads(printed)

    return run


@pytest.fixture
def ablation(tmp_path):
    folder = tmp_path / "arms"
    folder.mkdir()
    for name in ("full", "no-difficulty"):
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


def test_stopping_is_measured_against_no_stopping(bench):
    result = bench("stopping", "--peers", "asha", "--task", "first")
    stopping = {row["Stop rule"]: row["Times less compute"] for row in result["stopping"]}
    assert stopping["No stopping"] == 1
    assert set(stopping) == {"No stopping", "Optuna random + DA-LCE", "Optuna random + median"}


@pytest.mark.slow
def test_open_space_finds_a_good_baseline_sooner_and_keeps_to_the_constraint(bench):
    result = bench("open_space", "--task", "first")
    baseline = result["baseline"][-1]
    assert baseline["Best tenth: area"] < baseline["Worst tenth: area"]
    assert result["constraints"][-1]["Final"] < 1


@pytest.mark.slow
def test_the_one_line_solves_a_bowl_in_fewer_steps_than_asha(bench):
    family, overall = bench("one_line", "--task", "first", "--replays", 20)["one-line"]
    assert family["Replays"] == overall["Replays"] == 20
    assert family["64: regret"]["mean"] < 0.02
    assert family["24: regret"]["mean"] < family["24: ASHA's"]
    assert family["64: steps / ASHA's"] < 1


def test_survival_counts_the_steps_against_no_stopping(bench):
    dalce, _ = bench("survival", "--task", "first")["survival"]
    assert (dalce["Stop rule"], dalce["Best survives"]) == ("Optuna random + DA-LCE", 1)
    assert 0 < dalce["Share of steps"] < 1


def test_forecasts_are_scored_beside_their_baselines(bench, ablation):
    result = bench("calibration,extrapolation", "--ablation", ablation)
    ours, *_, ensemble = result["calibration"]
    assert ours["Forecasts"] >= 20
    assert ours["90% coverage"] > ensemble["90% coverage"]
    errors = {row["Forecaster"]: row["Capped MAPE"] for row in result["extrapolation"]}
    assert errors["DA-LCE"] == errors["LC-PFN-style (neither part)"] < errors["Last value"]
    assert {row["Seen"] for row in result["extrapolation-all"]} == {"5%", "10%", "20%", "30%"}
    summary, parts = result["extrapolation-summary"][0], result["extrapolation-parts"][0]
    assert {label: (summary | parts)[label] for label in errors} == errors
    assert result["calibration-summary"] == [ours, ensemble]
    assert Path("dabo-bench/calibration.png").exists()


def test_speed_needs_no_data(command, monkeypatch):
    small = speed.ReferenceNetwork(layers=1, width=8, hidden=8, bins=8)
    monkeypatch.setattr(speed, "ReferenceNetwork", lambda: small)
    monkeypatch.setattr(speed, "REPEATS", 1)
    rows = json.loads(command("bench", "--only", "speed", "--json"))["speed"]
    assert [row["Work"].split(",")[0] for row in rows[1:3]] == ["DABO decision"] * 2


def test_bad_input_says_what_to_do(command, suite_folder):
    assert "dabo bench fetch" in command("bench", fails=True)
    assert "choose from regret" in command("bench", suite_folder, "--only", "all", fails=True)
    assert "both sides are the same" in command("bench", "compare", suite_folder, fails=True)


@pytest.mark.slow
def test_ranges_are_judged_on_both_sides_and_widening_gains(bench):
    result = bench("ranges", "--task", "first")
    made_up = [row for row in result["edges"] if row["Tasks"] == "made up"]
    assert sum(row["Searches, beyond"] + row["Searches, inside"] for row in made_up) == 6
    assert result["widening"][0]["Widened, half the steps"] < result["widening"][0]["Narrow"]


def test_advice_is_checked_at_each_doubling_of_the_budget(bench):
    *bands, every = bench("advice", "--task", "first")["advice"]
    verdicts = [band for band in bands if band["Chance given"].startswith("called")]
    assert every["Forecasts"] == sum(band["Forecasts"] for band in verdicts) == 3
    assert sum(band["Forecasts"] for band in bands) == 6
    assert 3 * every["Found better"] in (0, 1, 2, 3)
    assert 0 < every["Mean chance"] < 1


def test_everyday_pairs_each_way_of_running_on_reporting_tasks(bench):
    family, every = bench("everyday", "--replays", 2)["everyday"]
    assert (family["Family"], every["Family"], every["Replays"]) == ("toy", "all", 2)
    assert 0 < family["Area / best peer's"]["mean"] < 2
    assert 0 < family[everyday.TO_FINAL] == pytest.approx(every[everyday.TO_FINAL])


def test_chances_are_scored_by_what_the_recorded_runs_went_on_to_do(table_of, scripted):
    curves = [[9, 8, 7, 6], [9, 5, 5, 5], [9, 4, 8, 8], [9, 9, 9, 9], [9, 9, 9, 2]]
    knows = scripted(lambda config, share: curves[config["x"]][round(4 * share) - 1], 1e-3)
    method = Method("dabo", {"model": knows, "baseline": {"x": 0}})
    for setup in (Setup(12), unchanged(Setup(12))):
        _, notes = chances.watched(table_of(*curves), method, 0, setup)
        assert set(notes[:, 2]) == {0, 1}
        assert notes[:, 1] == pytest.approx(notes[:, 2], abs=1e-3)
    (untried, _) = chances.rows_of({"any": [np.array([[0, 0.05, 1], [0, 0.05, 0], [1, 0.05, 1]])]})
    assert untried["1% to 10%"].mean == pytest.approx(10)


@pytest.mark.slow
def test_costs_chances_and_resumes_are_measured(bench, monkeypatch):
    monkeypatch.setattr("dabo.benchmarks.sections.resumes.SAMPLES", 4)
    monkeypatch.setattr("dabo.benchmarks.sections.resumes.EPOCHS", 6)
    result = bench("costs,chances,resumes")
    assert result["step-times"][-1]["Area / that of counting steps"]["mean"] > 0
    assert [row["Trials"] for row in result["chances"]] == ["Untried", "Started"] * 2
    assert result["resumes"][0]["Log of the loss / the first row's"]["mean"] == 0


def test_long_searches_leave_out_tables_that_they_would_use_up(bench, monkeypatch):
    assert "long-searches" not in bench("long_searches")
    monkeypatch.setattr("dabo.benchmarks.sections.long_searches.FEWEST_ROWS", 1)
    (row,) = bench("long_searches")["long-searches"]
    assert row["Eight workers: area / ASHA's"]["mean"] > 0


@pytest.mark.slow
def test_earlier_runs_are_measured_at_both_budgets(bench, monkeypatch):
    pytest.importorskip("syne_tune")
    monkeypatch.setattr("dabo.benchmarks.sections.transfer.FEWEST_ROWS", 1)
    result = bench("transfer", "--replays", 4)
    (_, every), (long,) = result["transfer"], result["long-transfer"]
    assert every["Replays"] == long["Replays"] == 4
    assert every["Five runs / cold"]["mean"] < every["Reversed / cold"]["mean"]
    assert long["Budget to ASHA's final"] < 1
    unchanged = result["transfer-unchanged"][-1]
    assert unchanged["Five runs / cold"]["mean"] < unchanged["Reversed / cold"]["mean"]


def test_the_bundled_suite_reports_on_no_task_that_training_can_read():
    curves = Path(__file__).parents[2] / "curves"
    families = everyday.reporting_families(read_suites(curves))
    reported = {table.name for tables in families.values() for table in tables}
    trained = {task.name for task in read_corpus([curves])}
    assert len(families) == 13
    assert len(trained) > 50
    assert not reported & trained
    assert {table.length_key for table in families["convolutional"]} == {"epochs"}
