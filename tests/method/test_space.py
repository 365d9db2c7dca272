import json
import math
import random
import threading
import warnings

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from ray import tune
from ray.tune.search.sample import Quantized
from scipy.stats import ks_2samp

from dabo._space.derived import follows_from_config
from dabo._space.literals import from_json, to_json
from dabo._space.space import Space
from dabo.errors import DaboError
from dabo.study import Study

NUMERIC = {
    "uniform": tune.uniform(-1, 3),
    "log": tune.loguniform(1e-5, 1),
    "quniform": tune.quniform(0, 1, 0.25),
    "qlog": tune.qloguniform(0.5, 8, 0.5),
    "int": tune.randint(-2, 3),
    "logint": tune.lograndint(1, 9),
    "qint": tune.qrandint(3, 20, 5),
    "qlogint": tune.qlograndint(8, 64, 8),
    "normal": tune.randn(2, 3),
    "qnormal": tune.qrandn(0, 1, 0.5),
    "choice": tune.choice([64, 16, 32]),
}
NESTED = {
    "optimizer": tune.choice(
        [{"name": "sgd", "momentum": tune.uniform(0, 1)}, {"name": "adam", "betas": (0.9, 0.99)}]
    ),
    "layers": [tune.randint(1, 4), 10],
    "activation": tune.choice([math.tanh, math.erf, None]),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", NUMERIC)
def test_samples_follow_rays_distribution(name, rng):
    space = Space({"x": NUMERIC[name]})
    ours = [space.sample(rng)["x"] for _ in range(3000)]
    rays = NUMERIC[name].sample(size=3000, random_state=1)
    # Older Rays round a plain draw, which halves the weight of the two end values.
    if name not in ("qint", "qlogint") or hasattr(Quantized, "_grid_index"):
        assert ks_2samp(ours, rays).statistic < 0.05
    assert type(ours[0]) is type(NUMERIC[name].sample())
    if space.size:
        assert set(ours) == set(rays)
        assert space.size == len(set(rays))


@pytest.mark.parametrize("name", ["uniform", "log", "quniform", "qlog", "logint"])
def test_samples_are_tunes_own_from_the_same_generator(name):
    space, ours, tunes = Space({"x": NUMERIC[name]}), *map(np.random.default_rng, (5, 5))
    expected = [NUMERIC[name].sample(random_state=tunes) for _ in range(50)]
    assert [space.sample(ours)["x"] for _ in range(50)] == pytest.approx(expected)


def test_quantised_values_are_exact_on_every_ray(rng):
    space = Space({"tenths": tune.quniform(0, 0.3, 0.1), "whole": tune.quniform(1, 3, 1)})
    configs = [space.sample(rng) for _ in range(100)]
    assert {config["tenths"] for config in configs} == {0, 0.1, 0.2, 0.3}
    assert {config["whole"] for config in configs} == {1, 2, 3}
    assert Space({"x": tune.qrandint(3, 7, 5)}).sample(rng) == {"x": 5}


def test_constants_are_neither_copied_nor_evaluated(rng):
    constants = {"lock": threading.Lock(), "mode": {"eval": "1 / 0"}}
    space = Space(constants | {"same": tune.sample_from(lambda config: config["lock"])})
    config = space.perturb(space.sample(rng), rng, 0.1)
    assert config == constants | {"same": constants["lock"]}


def test_perturbing_stays_valid_and_moves_every_key(rng):
    space = Space(NUMERIC)
    walk = [space.sample(rng)]
    for _ in range(300):
        walk.append(space.perturb(walk[-1], rng, 0.1))
    for name, domain in NUMERIC.items():
        assert all(domain.is_valid(config[name]) for config in walk)
        assert len({config[name] for config in walk}) > 2
    assert space.perturb(walk[-1], rng, 0) == pytest.approx(walk[-1])


def test_strength_is_the_deviation_on_the_unit_scale(rng):
    space = Space({"lr": tune.loguniform(1e-10, 1)})
    decades = [math.log10(space.perturb({"lr": 1e-5}, rng, 0.05)["lr"]) for _ in range(2000)]
    assert np.mean(decades) == pytest.approx(-5, abs=0.05)
    assert np.std(decades) == pytest.approx(0.5, abs=0.03)


def test_perturbing_mostly_keeps_the_branch(rng):
    space = Space(NESTED)
    start = {"optimizer": {"name": "sgd", "momentum": 0.5}, "layers": [2, 10], "activation": None}
    moved = [space.perturb(start, rng, 0.05)["optimizer"] for _ in range(400)]
    momenta = [optimizer["momentum"] for optimizer in moved if optimizer["name"] == "sgd"]
    assert 360 < len(momenta) < 400
    assert 0 < np.median(np.abs(np.array(momenta) - 0.5)) < 0.05


def test_foreign_configurations_are_made_valid(rng):
    config = Space(NUMERIC | NESTED).perturb(
        {"log": -3, "int": 99, "choice": 30, "uniform": "x", "layers": 7, "extra": 1}, rng, 0
    )
    assert config.keys() == (NUMERIC | NESTED).keys()
    assert (config["log"], config["int"], config["choice"]) == (1e-5, 2, 32)
    assert config["layers"][1] == 10


def test_functions_resolve_in_any_order_and_either_form(rng):
    space = Space(
        {
            "d": tune.sample_from(lambda config: config["c"] + config["net"]["sizes"][1]),
            "c": tune.sample_from(lambda spec: spec.config.net.a * 2),
            "net": {
                "a": tune.randint(1, 9),
                "sizes": [3, tune.sample_from(lambda config: config["net"]["sizes"][0] + 1)],
            },
            "copy": tune.sample_from(lambda config: config["net"]),
            "inner": tune.sample_from(lambda config: tune.randint(0, config.get("c"))),
        }
    )
    config = space.sample(rng)
    for _ in range(50):
        assert config["d"] == config["net"]["a"] * 2 + 4
        assert type(config["copy"]) is dict
        assert config["copy"] == config["net"]
        assert 0 <= config["inner"] < config["c"]
        config = space.perturb(config, rng, 0.1)


def test_functions_are_seeded_and_leave_global_state_alone():
    space = Space({"x": tune.sample_from(lambda: np.random.rand() + random.random())})
    before = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    draws = [space.sample(np.random.default_rng(seed))["x"] for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
    assert before == (
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
    )


def test_a_random_function_mostly_keeps_its_value_when_perturbed(rng):
    space = Space({"x": tune.sample_from(lambda _: np.random.rand())})
    kept = sum(space.perturb({"x": 0.5}, rng, 0.1)["x"] == 0.5 for _ in range(200))
    assert 140 < kept < 180


def test_grid_gives_each_cell_once(rng):
    inner = {"depth": tune.grid_search([1, 2])}
    space = Space({"a": tune.grid_search(["x", inner]), "b": [tune.grid_search([3, 4])]})
    cells = [(config["a"], config["b"][0]) for config in space.grid()]
    assert cells == [(a, b) for a in ("x", {"depth": 1}, {"depth": 2}) for b in (3, 4)]
    assert space.size == 6
    assert Space(NESTED).grid() == []
    assert [c["a"] for c in Space({"a": tune.grid_search([1]), **NESTED}).grid(rng)] == [1]


def test_size():
    assert Space({"a": tune.choice("xyx"), "b": tune.randint(0, 5), "c": [1, 2]}).size == 10
    assert Space(NESTED).size is None


def test_a_stored_space_samples_the_same():
    space = Space(NUMERIC | NESTED | {"grid": tune.grid_search([np.int64(1), 2])})
    loaded = Space.from_json(json.loads(json.dumps(space.to_json(), allow_nan=False)))
    assert loaded.sample(np.random.default_rng(3)) == space.sample(np.random.default_rng(3))
    assert loaded.grid() == space.grid()


@pytest.mark.parametrize("domain", [tune.sample_from(lambda _: 1), tune.choice([lambda: 1])])
def test_a_space_with_lambdas_must_be_passed_again(domain, rng):
    space = Space({"x": domain})
    with pytest.raises(DaboError, match="pass space="):
        Space.from_json(space.to_json())
    config = space.sample(rng)
    assert from_json(to_json(config), space.objects()) == config


@pytest.mark.parametrize(
    "root",
    [
        {"type": "constant", "value": 3},
        {"type": "dict", "parts": [["x", {"type": "cauchy"}]]},
        {"type": "dict", "parts": [["x", {"type": "normal", "mean": 0, "deviation": -1}]]},
    ],
)
def test_a_damaged_stored_space_is_refused(root):
    with pytest.raises(DaboError, match="damaged"):
        Space.from_json({"version": 1, "root": root})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ([1, 2], "must be a dict"),
        ({"a": {"b": tune.uniform(2, 1)}}, "'a/b' runs from 2 to 1"),
        ({"a": tune.randint(3, 3)}, "no integer"),
        ({"a": tune.choice([])}, "nothing to choose"),
        ({"a": {"grid_search": 3}}, "grid_search needs"),
        ({"a": tune.sample_from(lambda config: config["typo"])}, "'a' failed.*typo"),
        ({"a": tune.sample_from(lambda c: c.b), "b": tune.sample_from(lambda c: c.a)}, "circle"),
    ],
)
def test_wrong_spaces_get_a_clear_error(spec, message, rng):
    with pytest.raises(DaboError, match=message):
        Space(spec).sample(rng)


@pytest.mark.parametrize(
    ("distribution", "values"),
    [
        (IntDistribution(-1, 2), [-1, 0, 1, 2]),
        (IntDistribution(3, 9, step=2), [3, 5, 7, 9]),
        (IntDistribution(-8, 8, step=8), [-8, 0, 8]),
        (FloatDistribution(-0.2, 0.1, step=0.1), [-0.2, -0.1, 0.0, 0.1]),
        (FloatDistribution(0.15, 0.35, step=0.1), [0.15, 0.25, 0.35]),
        (FloatDistribution(0, 2, step=1), [0.0, 1.0, 2.0]),
        (CategoricalDistribution([None, "a", 2]), [None, "a", 2]),
    ],
)
def test_optunas_discrete_distributions_give_their_values_evenly(distribution, values, rng):
    space = Space.from_json(json.loads(json.dumps(Space({"x": distribution}).to_json())))
    configs = [space.sample(rng) for _ in range(600)]
    moved = [space.perturb(config, rng, 0.2) for config in configs]
    assert space.size == len(values)
    for drawn in (configs, moved):
        texts = [repr(config["x"]) for config in drawn]
        assert set(texts) == set(map(repr, values))
        assert min(map(texts.count, set(texts))) > 0.8 * 600 / len(values)
    assert [space.perturb(config, rng, 0) for config in configs] == configs


def test_a_study_of_optunas_distributions_is_saved_and_loaded(tmp_path):
    space = {"lr": FloatDistribution(1e-6, 1, log=True), "n": IntDistribution(1, 1000, log=True)}
    study = Study(space, max_t=3, seed=0)
    study.save(tmp_path / "study.json")
    configs = [study.ask().config for _ in range(40)]
    assert Study.load(tmp_path / "study.json").ask().config == configs[0]
    assert all(1e-6 <= config["lr"] <= 1 and config["n"] in range(1, 1001) for config in configs)
    assert np.median([config["lr"] for config in configs]) < 0.1


def test_a_range_written_as_a_tuple_is_pointed_out_if_nothing_varies():
    with pytest.warns(UserWarning, match="nothing in the space varies: 'train/lr'"):
        Study({"name": "a", "train": {"lr": (1e-4, 1e-1)}})
    with warnings.catch_warnings(action="error"):
        Study({"betas": (0.9, 0.99), "lr": tune.uniform(0, 1)})
        Study({"lr": 0.1})


def test_a_function_is_judged_without_being_called():
    values, rng = iter([1]), np.random.default_rng(0)
    following = [lambda c: c["a"] * 2, lambda spec: [spec.config.w for _ in range(2)]]
    drawing = [lambda: 1, lambda _: values.__next__(), lambda c: c["a"] + next(values), len]
    drawing += [lambda c: np.random.randint(c["a"]), lambda c: rng.integers(c["a"])]
    assert all(map(follows_from_config, following))
    assert not any(map(follows_from_config, drawing))
    assert list(values) == [1]
