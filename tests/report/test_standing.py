"""The baseline and the constraints, wherever a run is shown."""

import json
import math

import pytest

from dabo import Study
from dabo.report import forecast_gain, plot, summary, write_report
from dabo.report.sources import record_of
from dabo.report.status import Status


def said(study, tmp_path):
    figures = write_report(study, tmp_path / "page.html")
    json.dumps(figures, allow_nan=False)
    return figures, summary.sentences(figures), (tmp_path / "page.html").read_text()


def test_the_winner_is_feasible_and_is_compared_with_the_baseline(limited_study, tmp_path):
    study = limited_study(25)
    figures, lines, page = said(study, tmp_path)
    assert (figures["winner"]["trial"], figures["winner"]["lead"]) == ("trial 1", 0.25)
    assert figures["baseline"]["gain"] == 0.25
    assert lines["Baseline"] == "trial 0: best value 1. The winner is better by 0.25 (25%)."
    assert lines["Limits"] == "ms <= 25. The winner has ms 20."
    assert lines["Baseline"] in page and page.count("<em>infeasible</em>") == 2
    assert page.index("At its best it has ms 10") < page.index("nearest it has ms 30")
    status = str(Status.of(record_of(study)))
    assert lines["Baseline"] in status and lines["Limits"] in status
    figure = plot(study)
    assert lines["Baseline"] in figure.get_suptitle()
    assert "finished, infeasible (2)" in figure.axes[0].get_legend_handles_labels()[1]
    assert figure.axes[1].lines[0].get_ydata()[-1] == 0.75


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        ("ms <= 15", "trial 0: best value 1. The baseline is the winner: no trial has beaten it."),
        ("ms >= 15", "outside the constraints. The winner is better by 0.75 (75%)."),
    ],
)
def test_a_baseline_that_wins_or_is_infeasible(limited_study, tmp_path, constraint, text):
    assert text in said(limited_study(constraint), tmp_path)[1]["Baseline"]


def test_with_nothing_feasible_the_nearest_is_named(limited_study, tmp_path):
    study = limited_study(5)
    figures, lines, page = said(study, tmp_path)
    assert figures["winner"] is figures["baseline"]["gain"] is None
    assert figures["more_budget"]["gain"] is None
    assert lines["Winner"] == "none: no trial met the constraints"
    assert lines["Nearest"] == "trial 0, with ms 10 and value 1 at step 2."
    assert lines["Next"].endswith("None meets the constraints.")
    assert "Nothing: no trial met the constraints" in page and lines["Nearest"] in page
    assert "none that meets the constraints" in str(Status.of(record_of(study)))
    assert "No trial meets them" in plot(study).get_suptitle()


def test_a_metric_with_no_value_is_said_to_have_none(tmp_path):
    study = Study(candidates=[{"x": 0}], max_t=1, constraints=["ms <= 1", "mb <= 1"])
    study.tell(study.ask().trial, 1, 0.5, metrics={"ms": math.nan, "mb": 0})
    assert "no value of ms, mb 0" in said(study, tmp_path)[1]["Nearest"]


def test_more_budget_promises_nothing_of_trials_that_are_infeasible(scripted):
    def chance(limit):
        study = Study(candidates=[{"x": 1}, {"x": 0}], max_t=4, constraints=[f"ms <= {limit}"])
        for trial, steps in ((0, 4), (1, 1)):
            for step in range(1, steps + 1):
                study.tell(trial, step, 3 - step / 4, charge=True, metrics={"ms": 10 + 20 * trial})
        knows = scripted(lambda config, share: 3 - share * (2 - config["x"]))
        return forecast_gain(study, model=knows).chance

    assert chance(40) > 0.99 and chance(20) == 0
