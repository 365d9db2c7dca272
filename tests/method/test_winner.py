"""What a trial is worth: which steps count, and how much of a report is luck."""

import numpy as np
import pytest
from ray import tune

from dabo import DaboError, Study
from dabo._history.events import Configured
from dabo._history.resolution import Resolution
from dabo.report import forecast_gain, summary, write_report

FOLDS = [(0.1, 0.2), (0.4, 0.9), (0.5, 0.85), (0.4, 0.9), (0.45, 0.9)]


def told(curves, mode="min", **options):
    pool, sign = [{"x": x} for x in range(len(curves))], 1 if mode == "min" else -1
    study = Study(None, mode, max(map(len, curves)), candidates=pool, seed=0, **options)
    sized = {"size": 1} if "objectives" in options else {}
    for trial, curve in enumerate(curves):
        for step, value in enumerate(curve, 1):
            study.tell(trial, step, sign * value, charge=True, metrics={"step2": 2 * step} | sized)
    return study


def test_with_last_only_a_finished_trial_wins():
    curves = [[0.1, 0.2, 0.9], [0.5, 0.5, 0.6], [0.0, 0.0]]
    assert told(curves).best.trial == 2
    best = told(curves, score="last").best
    assert (best.trial, best.step, best.value, best.metrics) == (1, 3, 0.6, {"step2": 6})
    unfinished = Study(candidates=[{"x": 0}], max_t=3, score="last")
    unfinished.tell(0, 1, 0.5)
    assert unfinished.best is None
    with pytest.raises(DaboError, match="score must be"):
        told(curves, score="mean")


@pytest.mark.parametrize("seed", range(3))
def test_a_running_mean_is_tuned_for_its_end(toy, seed):
    def mean_so_far(config, step):
        return np.mean([floor + (config["x"] - centre) ** 2 for floor, centre in FOLDS[:step]])

    study = Study({"x": tune.uniform(0, 1)}, max_t=5, budget=60, seed=seed, score="last")
    toy.run(study, mean_so_far)
    assert study.best.step == 5 and 0.6 < study.best.config["x"] < 0.9


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_spike_does_not_win_and_a_real_optimum_does(mode, noise):
    rng, steps = np.random.default_rng(0), np.arange(1, 21)
    steady, spiked = 0.45 + 0.5**steps, 0.5 + 0.5**steps - 0.2 * (steps == 12)
    overfitting = 0.35 + 0.04 * abs(steps - 6)
    steady, spiked, overfitting = (
        c + rng.normal(0, noise, 20) for c in (steady, spiked, overfitting)
    )
    assert told([spiked, steady], mode).best.trial == 1
    best = told([spiked, steady, overfitting], mode).best
    assert (best.trial, best.step) == (2, 6)


def test_retrained_holds_what_another_run_gives():
    rng, held, errors = np.random.default_rng(0), [], []
    for _ in range(60):
        truth = rng.uniform(0.4, 0.5, (6, 1)) + 0.6 ** np.arange(20)
        seeds, reports = rng.normal(0, 0.015, (6, 1)), rng.normal(0, 0.02, truth.shape)
        best = told(truth + seeds + reports).best
        again = truth[best.trial, best.step - 1] + rng.normal(0, np.hypot(0.015, 0.02), 50)
        held += [0.05 < best.retrained.cdf(value) < 0.95 for value in again]
        errors.append([again.mean() - value for value in (best.value, best.retrained.median)])
    assert 0.8 <= np.mean(held) <= 0.95
    shown, expected = np.mean(errors, 0)
    assert abs(expected) < shown / 2


def test_the_summary_leads_with_what_to_expect(tmp_path):
    noisy = 0.5 + np.random.default_rng(0).normal(0, 0.05, (4, 30))
    said = summary.sentences(write_report(told(noisy), tmp_path / "page.html"))
    assert "if trained again" in said["Winner"] and "best value" in said["Showed"]
    smooth = [1 / np.arange(1, 9) + gap for gap in (0, 1)]
    said = summary.sentences(write_report(told(smooth), tmp_path / "page.html"))
    assert said["Winner"] == "trial 0: best value 0.125 at step 8"


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (np.float32([91, 93, 94, 80, 97, 55]) / 100, 0.01),
        (np.sqrt(np.arange(2, 30)), 0),
        ([1, 2], 0),
    ],
)
def test_a_metrics_resolution(values, step):
    resolution = Resolution()
    for value in values:
        resolution.note(float(value))
    assert resolution.step == pytest.approx(step, rel=1e-4)


def test_no_gain_is_promised_that_the_metric_cannot_show(toy):
    study = Study(None, "max", 10, 60, toy.pool(100), seed=0)
    toy.run(study, lambda config, step: round(0.97 - toy.loss(config, step / 10) / 2, 2))
    rows = forecast_gain(study).gain / 0.01
    assert rows == pytest.approx(max(1, round(rows)))


def test_a_search_that_a_small_budget_cut_short_is_not_called_done(toy):
    study = Study(max_t=10, budget=20, candidates=toy.pool(64), seed=0)
    toy.run(study)
    assert not forecast_gain(study).done
    study.budget = None
    assert study.ask()


@pytest.mark.parametrize("max_t", [1, 10])
def test_a_search_that_ends_by_itself_has_found_one_of_the_best(toy, max_t):
    study = Study(max_t=max_t, candidates=toy.pool(64), seed=0)
    toy.run(study, lambda config, step: 0.1 + toy.loss(config, step / max_t))
    assert study.best.value < 0.1 + np.sort([toy.loss(each, 1) for each in toy.pool(64)])[4]


@pytest.mark.parametrize("length", [7, 10, 30])
@pytest.mark.parametrize("options", [{}, {"objectives": {"step2": "max"}}, {"repeat": {"s": [0]}}])
def test_a_spike_never_wins_in_any_kind_of_search(length, options):
    for place in (2, length // 2, length - 2):
        curves = np.random.default_rng(place).normal([[0.8], [0.5]], 0.01, (2, length))
        curves[0, place] = 0.1
        study = told(curves, **options)
        assert study.best.trial == 1 and min(point.value for point in study.front) > 0.4


def test_one_repeat_or_a_constant_objective_changes_no_winner():
    for seed in range(5):
        curves = np.random.default_rng(seed).normal(0.5 + 0.5 ** np.arange(12), 0.02, (6, 12))
        studies = [told(curves), told(curves, repeat={"s": [0]})]
        studies.append(told(curves, objectives={"size": "min"}))
        assert studies[0].front == studies[1].front == studies[2].front


def test_only_what_may_still_win_is_kept():
    study = told([[0.9, 0.5, 0.7, 0.8, 0.9], [0.9, 0.8, 0.7, 0.6, 0.6], [0.9, 0.6, 0.4]])
    assert study.record.scoreboard.steps_to_keep() == {(2, 3), (0, 2)}  # the lead may be a spike
    study.record.apply(Configured({"complete": True}))
    assert study.record.scoreboard.steps_to_keep() == {(2, 3)}


@pytest.mark.filterwarnings("error")
def test_the_noise_of_a_run_that_explodes_does_not_overflow():
    calm = [1 / step + 0.01 * (-1) ** step for step in range(1, 13)]
    best = told([[10.0 ** (200 + step % 2) for step in range(12)], calm]).best
    assert best.trial == 1 and 0 < best.retrained.median < 0.2
