import math

import numpy as np
import pytest

from dabo._scheduling.restarts import RestartDetector


def resumes_until_caught(curve, *, loads, extra=lambda step: {}, trials=40):
    """Each trial runs 4 steps, is paused, and runs 3 more."""
    detector = RestartDetector("training_iteration")
    for trial in range(trials):
        steps = [1, 2, 3, 4, *([5, 6, 7] if loads else [1, 2, 3])]
        for iteration, step in enumerate(steps, start=1):
            result = {"training_iteration": iteration, **extra(step)}
            if detector.observe(trial, curve(trial, step), result, False):
                return trial + 1
            if iteration == 4:
                detector.paused(trial)
    return None


@pytest.mark.parametrize("seed", range(10))
def test_a_noisy_curve_that_starts_over_is_caught(seed):
    rng = np.random.default_rng(seed)

    def curve(trial, step):
        return math.exp(-step / 3) + rng.normal(0, 0.02)

    assert resumes_until_caught(curve, loads=False) <= 4
    assert resumes_until_caught(curve, loads=True) is None


@pytest.mark.parametrize("seed", range(10))
def test_noise_plateaus_and_constants_are_not_taken_for_restarts(seed):
    rng = np.random.default_rng(seed)
    for curve in (
        lambda trial, step: rng.normal(),
        lambda trial, step: float(trial),
        lambda trial, step: rng.integers(9, 12) / 100,
    ):
        extra = lambda step: {"steps_per_epoch": 100, "epoch": step // 3}  # noqa: E731
        assert resumes_until_caught(curve, loads=True, extra=extra) is None


def test_a_count_that_falls_back_to_its_first_value_is_no_restart():
    def successes(trial, step):
        return [0, -1, -2, -1, 0, -3, -4][step - 1]

    detector = RestartDetector("training_iteration")
    for trial in range(6):
        for step in range(1, 8):
            assert not detector.observe(trial, successes(trial, step), {}, False)
            if step == 4 and trial == 3:
                detector.paused(trial)
