import json

import pytest

from dabo.cli import main

LENGTHS = {"done": 30, "good": 12, "bad": 12}
FLOORS = {"done": 0.5, "good": 0.2, "bad": 1.5}


def loss(run, epoch):
    return FLOORS[run] + 2 / epoch**0.8


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{run},{t},{loss(run, t)}" for run in LENGTHS for t in range(1, LENGTHS[run] + 1)]
    rows += [
        "$\\bad{\x1b[2J$,1,3",
        "$\\bad{\x1b[2J$,2,2.9",
        "$\\bad{\x1b[2J$,3,2.8",
        "broken,1,3",
        "broken,2,nan",
    ]
    (tmp_path / "log.csv").write_text("\n".join(["run,epoch,val_loss", *rows]))
    return "log.csv"


def forecast(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["forecast", *arguments])
    assert exit.value.code == 0
    return capsys.readouterr().out


def test_each_run_gets_an_end_an_interval_and_a_chance(log, capsys):
    figures = json.loads(forecast(capsys, log, "--json"))
    runs = {run["run"]: run for run in figures["runs"]}
    assert (figures["to_step"], figures["best"]) == (30, pytest.approx(loss("good", 12)))
    assert [run["run"] for run in figures["runs"]][:3] == ["good", "done", "bad"]
    for name in ("good", "bad"):
        assert 0 <= runs[name]["low"] < loss(name, 30) < runs[name]["high"]
    assert runs["good"]["chance"] > 0.7
    assert runs["bad"]["chance"] < 0.05
    assert (runs["done"]["state"], runs["done"]["expected"]) == ("reached", loss("done", 30))
    assert (runs["broken"]["state"], runs["broken"]["expected"]) == ("diverged", None)


def test_the_table_and_the_plot_keep_names_as_text(log, capsys, tmp_path):
    text = forecast(capsys, log, "--to-step", "50", "--plot")
    assert "at epoch 50" in text
    assert "$\\bad{ [2J$" in text
    assert (tmp_path / "dabo-forecast.png").read_bytes().startswith(b"\x89PNG")


def test_an_accuracy_counted_from_zero_stays_below_one(tmp_path, capsys):
    path = tmp_path / "keras.csv"
    path.write_text("epoch,val_accuracy\n0,0.7\n1,0.85\n2,0.93\n3,0.97\n4,0.99\n")
    figures = json.loads(forecast(capsys, str(path), "--json"))
    assert (figures["mode"], figures["to_step"]) == ("max", 9)
    assert 0.98 < figures["runs"][0]["expected"] <= figures["runs"][0]["high"] <= 1


def figures_of(capsys, tmp_path, text, *arguments):
    (tmp_path / "log.csv").write_text(text)
    return json.loads(forecast(capsys, str(tmp_path / "log.csv"), "--json", *arguments))


@pytest.mark.parametrize(
    ("metric", "values", "ideal"),
    [
        ("val_f1", [0.15, 0.4, 0.6, 0.75, 0.9], 1),
        ("mAP50", [20, 45, 65, 80, 91], 100),
        ("wer", [0.9, 0.7, 0.5, 0.3, 0.1], 0),
        ("perplexity", [9, 7, 5, 3, 1.5], 1),
    ],
)
def test_a_steep_curve_keeps_an_interval_short_of_its_bound(
    metric, values, ideal, capsys, tmp_path
):
    rows = "".join(f"{epoch},{value}\n" for epoch, value in enumerate(values, start=1))
    [run] = figures_of(capsys, tmp_path, f"epoch,{metric}\n{rows}", "--to-step", "50")["runs"]
    # As shares of the way that is left to go.
    left = sorted((run[key] - ideal) / (values[-1] - ideal) for key in ("low", "expected", "high"))
    assert 0 < left[0] < left[1] < 1
    assert left[2] - left[0] > 0.2
    assert 0.5 < run["chance"] <= 1


def test_a_perfect_score_cannot_be_beaten(capsys, tmp_path):
    [run] = figures_of(capsys, tmp_path, "epoch,accuracy\n1,0.9\n2,0.98\n3,1\n4,1\n")["runs"]
    assert 0.999 < run["high"] <= 1 and run["chance"] == 0


def test_too_few_points_get_words_and_no_number(capsys, tmp_path):
    [run] = figures_of(capsys, tmp_path, "epoch,loss\n1,3\n2,2\n")["runs"]
    assert run["state"] == "too few points"
    assert [run[key] for key in ("expected", "low", "high", "chance")] == [None] * 4
    assert "too few points" in forecast(capsys, str(tmp_path / "log.csv"))


def test_each_run_is_forecast_to_its_planned_length(capsys, tmp_path):
    plans = {"done": 4, "short": 10, "long": 30}
    rows = [f"{run},{t},{1 / t},{plan}\n" for run, plan in plans.items() for t in range(1, 5)]
    text = "run,epoch,loss,max_epochs\n" + "".join(rows)
    figures = figures_of(capsys, tmp_path, text)
    assert (figures["to_step"], {r["run"]: r["to_step"] for r in figures["runs"]}) == (30, plans)
    assert [run["state"] for run in figures["runs"]] == ["forecast", "forecast", "reached"]
    assert "(at 10)" in forecast(capsys, str(tmp_path / "log.csv"))
    asked = figures_of(capsys, tmp_path, text, "--to-step", "20")
    assert [run["to_step"] for run in asked["runs"]] == [20] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to-step", "0"], "not a step after"),
        (["--metric", "acc"], "choose from 'val_loss'"),
        (["--mode", "down"], "min or max"),
        (["--out", "plot.csv"], "must end in .png"),
    ],
)
def test_bad_arguments_get_one_line(log, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["forecast", log, *arguments])
