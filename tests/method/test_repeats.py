from collections import Counter

import numpy as np
import pytest
from ray import tune

from dabo import DaboError, Study

SPACE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}
FOLDS = [(0.1, 0.65), (0.4, 0.8), (0.5, 0.75), (0.9, 0.8), (0.45, 0.75)]
"""Each one's floor and optimum."""


def on_fold(config, step):
    floor, centre = FOLDS[config["fold"]]
    return floor + (config["x"] - centre) ** 2 + 0.5**step


def folded(**options):
    return Study(SPACE, max_t=6, seed=0, repeat={"fold": range(5)}, **options)


@pytest.mark.parametrize("budget", [40, 150, None])
def test_the_winner_has_a_whole_mean_and_few_others_do(toy, budget):
    study = folded(budget=budget)
    while jobs := toy.run(study, on_fold, jobs=1):
        if best := study.best:
            own = [on_fold(best.config | {"fold": fold}, 6) for fold in range(5)]
            assert best.value == pytest.approx(np.mean(own)) and set(best.config) == {"x", "y"}
        assert jobs[0].config["fold"] in range(5)
    assert study.best and study.spent == (budget or study.spent)
    repeats = Counter(trial.first for trial in study.trials if trial.reports)
    assert sum(count == 5 for count in repeats.values()) <= len(repeats) / 2
    assert budget == 40 or 0.6 < study.best.config["x"] < 0.9


def test_several_workers_and_a_saved_study(toy, tmp_path):
    study = folded(budget=100, baseline={"x": 0.1, "y": 0.5})
    while jobs := list(filter(None, [study.ask() for _ in range(3)])):
        study.save(tmp_path / "study.json")
        study = Study.load(tmp_path / "study.json")
        for job in jobs:
            for step in range(job.start + 1, job.stop + 1):
                study.tell(job.trial, step, on_fold(job.config, step))
    ran = [(trial.first, trial.config["fold"]) for trial in study.trials if trial.reports]
    assert len(ran) == len(set(ran)) and study.spent == 100
    whole = np.mean([on_fold({"x": 0.1, "fold": fold}, 6) for fold in range(5)])
    assert study.baseline.value == pytest.approx(whole) and study.best.value < whole


def test_a_configuration_that_diverges_on_one_seed_cannot_win(toy):
    pool = [{"net": {"x": x}} for x in (0, 1, 2)]
    study = Study(None, "max", 2, 18, pool, seed=0, repeat={"net/seed": ["a", "b", "c"]})

    def value(config, step):
        broken = config["net"] == {"x": 2, "seed": "c"} and step == 2
        return np.nan if broken else config["net"]["x"] + step

    toy.run(study, value)
    assert (study.best.config, study.best.value) == (pool[1], 3)


@pytest.mark.parametrize(
    ("repeat", "message"),
    [
        (3, "one key"),
        ({"a": [0], "b": [0]}, "one key"),
        ({"seed": [0, 0]}, "all different"),
        ({"seed": range(10**12)}, "from 1 to 1,000"),
        ({"seed": [[0]]}, "numbers or text"),
        ({"x": [0, 1]}, "take that key out"),
    ],
)
def test_a_bad_repeat_is_refused(repeat, message):
    with pytest.raises(DaboError, match=message):
        Study(SPACE, repeat=repeat)


def test_a_budget_too_small_for_one_mean_is_pointed_out():
    with pytest.warns(UserWarning, match="none can win"):
        folded(budget=20).ask()
