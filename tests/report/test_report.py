import json
from pathlib import Path

import numpy as np
import optuna
import pytest
from matplotlib.font_manager import findSystemFonts, get_font

import dabo
from dabo._storage.event_json import from_dict
from dabo.cli import main
from dabo.errors import DaboError
from dabo.record import Record, read_record
from dabo.report import analysis, content, decision_table, plot, write_report
from dabo.report.importance import importance
from dabo.schedulers.tune._run.summary import summarise


def folded(stored):
    return Record.from_events(map(from_dict, stored))


def stories(events):
    return [entry.story for entry in content.entries_of(folded(events))]


def test_each_trial_has_a_sentence_with_its_figures(small_run):
    assert stories(small_run()) == [
        "Finished at step 4, after one pause: it reached max_t.",
        "Killed at step 3: it has only a 0.4% chance to beat 0.5 by step 4. "
        "Its forecast for step 4 was 1.7 (90% between 1.5 and 1.9).",
        "Diverged at step 2, where it reported nan.",
        "Never started: the run ended before its turn came.",
    ]


def test_an_end_with_no_forecast_of_its_own_quotes_the_last_one(small_run):
    events = small_run()
    del events[9:]
    events.end(0, 3, "killed", "the budget was spent")
    assert stories(events)[0] == (
        "Killed at step 2: the budget was spent. At step 2, it had a 60% chance to beat 0.5 by "
        "step 4, and its forecast was 0.3 (90% between 0.1 and 0.45)."
    )


def test_a_released_record_keeps_its_reasons_word_for_word():
    record = read_record(Path(__file__).parents[1] / "release/data/record")
    assert decision_table(record).reason.tolist() == [past.reason for past in record.decisions]
    stopped = [entry for entry in content.entries_of(record) if entry.state == "killed"]
    assert [entry.trial.reason in entry.story for entry in stopped] == [True, True]


def test_sentences_and_the_table_use_the_runs_own_units(small_run):
    events = small_run(time_attr="tokens", unit=500, offset=1)
    assert stories(events)[1].startswith("Killed at tokens 1,000: ")
    assert "Its forecast for tokens 1,500 was 1.7" in stories(events)[1]
    kill = decision_table(folded(events)).iloc[1]
    assert (kill.action, kill.step, kill.horizon, kill.forecast_median) == ("kill", 1000, 1500, 1.7)


def test_progress_workers_and_checks(small_run):
    record = folded(small_run())
    assert analysis.gains(record) == [(1, 1, 0.9), (3, 2, 0.5), (8, 6, 0.25), (9, 7, 0.25)]
    assert analysis.stints(record) == [(0, 0, 0, 2), (1, 1, 0, 3), (2, 0, 2, 4), (0, 0, 5, 7)]
    assert [(check.trial, check.held) for check in analysis.checks(record)] == [
        (0, True),
        (2, False),
    ]


def test_the_hyperparameter_that_matters_comes_first():
    draws = np.random.default_rng(0).random((90, 3))
    configs = [{"noise": a, "lr": b, "act": "relu" if c > 0.5 else "tanh"} for a, b, c in draws]
    found = importance(configs, np.abs(draws[:, 1] - 0.3) + 0.15 * (draws[:, 2] < 0.5))
    assert [effect.key for effect in found.effects] == ["lr", "act", "noise"]
    assert found.effects[1].among_best == "relu (9 of 9)"
    assert found.explained > 0.5
    assert importance(configs, np.random.default_rng(1).random(90)).explained < 0.1


def test_the_command_prints_the_figures(small_run, tmp_path, capsys):
    small_run().save(tmp_path / "results/experiment")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["report", str(tmp_path / "results"), "--out", str(tmp_path / "out"), "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["winner"]["value"], figures["winner"]["step"]) == (0.25, 3)
    assert (figures["spent"], figures["full_cost"], figures["saved"]) == (9, 16, 7 / 16)
    assert figures["trials"] == {"finished": 1, "killed": 1, "diverged": 1, "never started": 1}
    assert "<img" not in (tmp_path / "out/dabo-report.html").read_text(encoding="utf-8")


def test_a_run_can_be_reported_at_any_moment(small_run, markup, tmp_path):
    events = small_run(complete=False, metric=markup)
    for length in range(1, len(events) + 1):
        record = folded(events[:length])
        assert write_report(record, tmp_path / "page.html")["spent"] == record.spent
        assert len(decision_table(record)) == len(record.decisions)
    plot(record).savefig(tmp_path / "plot.png")
    assert len(plot(folded(events[:1])).axes) == 2


def test_what_is_not_a_run_is_refused(small_run, tmp_path):
    (tmp_path / "log.csv").write_text("step,loss\n")
    (tmp_path / "study.json").write_text('{"format": "dabo-study", "vers')
    for name, message in {"no": "no file", "log.csv": "no rows", "study.json": "damaged"}.items():
        with pytest.raises(DaboError, match=message):
            write_report(tmp_path / name, tmp_path / "page.html")
    small_run().save(tmp_path / "a")
    small_run().save(tmp_path / "b")
    with pytest.raises(DaboError, match=r"several experiments.*'a', 'b'"):
        decision_table(tmp_path)


def figures_of(source, tmp_path):
    return write_report(source, tmp_path / "page.html")


def test_the_winners_checkpoint_is_one_that_exists(small_run, tmp_path):
    events = small_run()
    for step in (2, 3, 4):
        events.add("checkpoint", 8, trial=0, step=step, name=f"checkpoint_{step}")
    folder = events.save(tmp_path / "run")
    assert figures_of(folder, tmp_path)["winner"]["checkpoint"] is None
    for step in (2, 4, 3):  # each has a better value than the one before
        (path := folder / f"folder_0/checkpoint_{step}").mkdir(parents=True)
        found = figures_of(folder, tmp_path)["winner"]["checkpoint"]
        assert found == {"path": str(path), "step": step}
    found = figures_of(folder.as_uri(), tmp_path)["winner"]["checkpoint"]
    assert found["path"] == path.as_uri()


def test_the_command_for_more_budget_adds_it(small_run, tmp_path):
    folder = small_run(budget=9).save(tmp_path / "it's a run")
    exec(figures_of(folder, tmp_path)["more_budget"]["command"], {"dabo": dabo})
    assert read_record(folder).settings.budget == 18
    assert figures_of(folder, tmp_path)["more_budget"]["command"] is None  # it is to go on

    used_up = small_run()
    used_up.end(3, 8, "never started", "it was stopped")
    for name, events in {
        "no sample left": used_up,
        "on the clock": small_run(deadline=1007.0),
        "endless, with no budget": small_run(samples=None),
    }.items():
        command = figures_of(events.save(tmp_path / name), tmp_path)["more_budget"]["command"]
        assert command.startswith(f"DABOScheduler(budget=9, warm_start='{tmp_path / name}')")


def test_the_closing_summary_answers_and_claims_no_saving(small_run, markup, tmp_path):
    events = small_run(metric=f"{markup}\x1b[2J")
    text = summarise(folded(events), str(tmp_path / "new/run"))
    labels = [line[2:10].strip() for line in text.splitlines()[1:]]
    assert labels == ["Winner", "Config", "Trials", "Compute", "Next", "Run", "Report"]
    assert "9 seconds. On as many samples, ASHA would take about 11 (an estimate)" in text
    assert "saved" not in text and "\x1b" not in text
    text = summarise(folded(small_run(budget=9)), str(tmp_path / "new/run"))
    assert "9 steps in 9 seconds, of a budget of 9." in text and "ASHA" not in text


def test_a_fault_in_the_closing_summary_costs_no_results(small_run, tmp_path):
    with pytest.warns(UserWarning, match="closing summary failed"):
        text = summarise(folded(small_run()), "run", model=tmp_path / "moved")
    assert text == "DABO finished"


@pytest.mark.parametrize("steps", [[1, 2, 3], [0, 100, 200], [0.25, 0.5, 1 / 1.3]])
def test_a_table_of_runs_is_reported_in_its_own_steps(steps, tmp_path, capsys):
    curves = {"slow": [3, 2.5], "good": [2, 0.5, 1], "wild": [9, "nan"]}
    rows = [
        f"{name},{len(curve) / 10},{step},{value},{step}"
        for name, curve in curves.items()
        for step, value in zip(steps, curve, strict=False)
    ]
    (tmp_path / "log.csv").write_text("\n".join(["run,lr,epoch,miss,other", *rows]))
    options = ["--metric", "miss", "--mode", "min", "--out", str(tmp_path), "--json"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["report", str(tmp_path / "log.csv"), *options])
    figures = json.loads(capsys.readouterr().out)
    winner = figures["winner"]
    assert (winner["trial"], winner["value"], winner["exact_config"]) == ("good", 0.5, {"lr": 0.3})
    assert winner["step"] == pytest.approx(steps[1])
    assert figures["trials"] == {"finished": 1, "killed": 1, "diverged": 1}
    assert (figures["decisions"], figures["asha_estimate"]) == (0, None)
    assert 0 <= figures["more_budget"]["chance"] <= 1


def test_another_schedulers_experiment_is_reported(tmp_path):
    for index, length in enumerate([1, 4, 0]):
        (folder := tmp_path / f"asha/train_{index}").mkdir(parents=True)
        (folder / "params.json").write_text(json.dumps({"net": {"width": 8 << index}}))
        rows = [{"training_iteration": i, "loss": 1 / i} for i in range(1, length + 1)]
        (folder / "result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "error.txt").write_text("out of memory")
    figures = figures_of(tmp_path / "asha", tmp_path)
    assert figures["winner"]["exact_config"] == {"net": {"width": 16}}
    assert figures["trials"] == {"finished": 1, "killed": 1, "failed": 1}
    assert (figures["spent"], len(decision_table(tmp_path / "asha"))) == (5, 0)


def test_an_optuna_study_is_reported(tmp_path):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(3):
            trial.report(x - 1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x - 1 / 3

    storage, sampler = f"sqlite:///{tmp_path}/study.db", optuna.samplers.RandomSampler(0)
    study = optuna.create_study(storage=storage, direction="maximize", sampler=sampler)
    study.optimize(objective, n_trials=10)
    figures = figures_of(storage, tmp_path)
    assert figures["winner"]["exact_config"] == study.best_params
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert figures["trials"] == {"finished": 10 - len(pruned), "killed": len(pruned)}


@pytest.mark.filterwarnings("error:Glyph")
def test_a_plot_has_no_empty_boxes(small_run, tmp_path, monkeypatch):
    record = folded(small_run(metric="損失 ロス"))
    with monkeypatch.context() as bare, pytest.warns(UserWarning, match="no installed font"):
        bare.setattr("matplotlib.font_manager.findSystemFonts", list)
        figure = plot(record)
    assert figure.axes[0].get_ylabel() == r"\u640d\u5931 \u30ed\u30b9"
    if not any(get_font(path).get_char_index(ord("損")) for path in findSystemFonts()):
        pytest.skip("no Chinese font is installed")
    figure = plot(record)
    figure.savefig(tmp_path / "plot.png")
    assert figure.axes[0].get_ylabel() == "損失 ロス"
