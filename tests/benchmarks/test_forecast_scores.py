import math

import numpy as np
import pytest

from dabo.benchmarks.baselines.power_laws import EXPONENTS, ensemble_forecasts, fit_power_law
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.sections.accuracy import Outcomes
from dabo.benchmarks.sections.calibration import draw_history, study_forecasts
from dabo.benchmarks.sections.curve_groups import difficulty_groups
from dabo.forecast import Forecast


def test_scores_match_figures_worked_out_by_hand():
    uniform = Forecast([0, 4], [1])
    assert Outcomes.of([uniform] * 4, [2, 0.1, 3.9, 8]).misses() == (0.25, 0.5)
    summary = Outcomes.of([uniform] * 4, [2, 1, 0.1, 8]).summary()
    assert summary == pytest.approx(
        {
            "Capped MAPE": (0 + 1 + 1 + 0.75) / 4,
            "MAPE": (0 + 1 + 19 + 0.75) / 4,
            "RMSE": math.sqrt((0 + 1 + 1.9**2 + 36) / 4),
            "Log-likelihood": (math.log(2 / 4) + math.log(1 / 4) + math.log(0.1 / 4) - 10) / 4,
            "90% coverage": 0.5,
        }
    )


def test_a_bare_number_has_no_coverage_or_likelihood():
    summary = Outcomes.of([1.0], [2.0]).summary()
    assert summary["Capped MAPE"] == 0.5
    assert math.isnan(summary["90% coverage"]) and math.isnan(summary["Log-likelihood"])


@pytest.mark.parametrize("gap", [2, -2])
def test_a_power_law_is_recovered(gap):
    curve = 3 + gap * np.arange(1, 101) ** -EXPONENTS[20]
    assert fit_power_law(curve[:5], 100) == pytest.approx(curve[-1])
    assert fit_power_law(curve[:1], 100) == curve[0]


def test_the_ensemble_beats_the_last_value_on_power_laws(make_table):
    table = make_table(20, 50)
    forecasts = ensemble_forecasts(table, dict.fromkeys(range(20), 6), seed=0)
    truths = [row.curve[-1] for row in table.rows]
    last = Outcomes.of([row.curve[5] for row in table.rows], truths)
    assert Outcomes.of(forecasts, truths).capped_mape < 0.5 * last.capped_mape


def test_smooth_progress_is_easy_and_noise_is_hard():
    rng = np.random.default_rng(0)
    fall = np.linspace(1, 0.2, 30)
    curves = [fall + rng.normal(0, 0.001, 30) for _ in range(5)]
    curves += [fall + rng.normal(0, 0.05, 30) for _ in range(5)]
    curves += [fall[::-1] + rng.normal(0, 0.1, 30) for _ in range(5)]
    assert difficulty_groups(curves).tolist() == ["easy"] * 5 + ["medium"] * 5 + ["hard"] * 5


def test_a_history_has_about_400_observations_of_mixed_lengths(make_table):
    lengths = list(draw_history(make_table(200, 50), np.random.default_rng(0)).values())
    assert 400 <= sum(lengths) < 450
    assert min(lengths) <= 2 and 25 < max(lengths) < 50


@pytest.mark.parametrize("forecaster", [study_forecasts, ensemble_forecasts])
def test_no_forecaster_sees_past_the_history(make_table, forecaster):
    table = make_table(6)
    rows = [Row(row.config, np.append(row.curve[:3], row.curve[3:] + 5)) for row in table.rows]
    history = dict.fromkeys(range(6), 3)
    same, changed = (forecaster(t, history, 0) for t in (table, Table.of("task", "min", rows)))
    assert [f.median for f in same] == [f.median for f in changed]
