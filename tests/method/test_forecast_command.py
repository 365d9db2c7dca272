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
    rows += ["$\\bad{\x1b[2J$,1,3", "$\\bad{\x1b[2J$,2,2.9", "broken,1,3", "broken,2,nan"]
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
