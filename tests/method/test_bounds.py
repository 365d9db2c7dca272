import math

import pytest

from dabo import DaboError, Study


def quoted(study):
    """Every threshold and forecast that the study has given, and some that it would give."""
    figures = [(d.threshold, *d.forecast) for d in study.decisions if d.forecast]
    figures += [map(study.forecast(trial).quantile, (0, 1)) for trial in range(8)]
    return [value for each in figures for value in each]


def new_study(toy, **options):
    return Study(**{"max_t": 10, "budget": 40, "candidates": toy.pool(32), "seed": 0} | options)


@pytest.mark.parametrize("log_scale", [None, False])
def test_a_loss_is_never_asked_to_pass_zero(toy, log_scale):
    study = new_study(toy, log_scale=log_scale)
    toy.run(study)
    assert min(quoted(study)) >= 0


def test_a_score_stays_between_zero_and_one_even_once_it_is_perfect(toy):
    study = new_study(toy, mode="max")
    toy.run(study, lambda config, step: round(1 - toy.loss(config, step / 10), 1))
    assert study.best.value == 1
    assert 0 <= min(quoted(study)) <= max(quoted(study)) <= 1


def test_given_bounds_hold_and_are_saved(toy, tmp_path):
    study = new_study(toy, mode="max", bounds=(20, 100))
    toy.run(study, lambda config, step: 100 - 80 * toy.loss(config, step / 10))
    study.save(tmp_path / "study.json")
    figures = quoted(Study.load(tmp_path / "study.json"))
    assert 20 <= min(figures) <= max(figures) <= 100


@pytest.mark.filterwarnings("error")
def test_an_inferred_bound_is_given_up_at_the_first_value_beyond_it(toy):
    study = new_study(toy)
    for step, value in enumerate([0.9, 0.5, 0.1], 1):
        study.tell(0, step, value)
    assert study.forecast(0).quantile(0) >= 0
    study.tell(0, 4, -0.3)
    assert study.forecast(0).median < -0.3


def test_an_infinite_bound_keeps_one_from_being_inferred(toy):
    study = new_study(toy, bounds=(-math.inf, None))
    for step, value in enumerate([0.9, 0.5, 0.1], 1):
        study.tell(0, step, value)
    assert study.forecast(0).median < 0


def test_a_value_beyond_a_given_bound_drops_it_with_one_warning(toy):
    study = new_study(toy, bounds=(0.5, 2))
    with pytest.warns(UserWarning, match="beyond its bound of 0.5") as caught:
        toy.run(study)
    assert len(caught) == 1
    assert study.best.value < 0.5
    assert max(quoted(study)) <= 2


@pytest.mark.parametrize("bounds", [(1, 0), (0,), "01", (0, math.nan), ("0", 1), 1])
def test_wrong_bounds_are_refused(toy, bounds):
    with pytest.raises(DaboError, match=r"bounds must be \(low, high\)"):
        new_study(toy, bounds=bounds)


def test_a_loss_over_decades_is_forecast_by_its_ratios(toy):
    study = new_study(toy, max_t=20)

    def loss(trial, step):
        return 10 ** (-6 * study.trials[trial].config["rate"] * step / 20)

    ranked = sorted(range(32), key=lambda trial: loss(trial, 20))
    for trial in ranked[1:12]:
        for step in range(1, 21):
            study.tell(trial, step, loss(trial, step))
    for step in range(1, 19):
        study.tell(ranked[0], step, loss(ranked[0], step))
    assert 1 / 3 < study.forecast(ranked[0]).median / loss(ranked[0], 20) < 3


def test_a_flat_start_leaves_room_for_a_real_fall(toy):
    study = new_study(toy, max_t=40)
    for trial in range(8):
        for step in range(1, 5):
            study.tell(trial, step, 2.3 + 1e-6 * math.sin(7 * trial + 3 * step))
    assert study.forecast(0).quantile(0.001) < 2
