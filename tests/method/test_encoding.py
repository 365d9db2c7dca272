import math

import numpy as np
import pytest

from dabo._space.encoding import MOST_LEVELS, Encoder, flatten
from dabo._space.literals import from_json, to_json


def column(values, unseen=None):
    encoder = Encoder([{"x": value} for value in values])
    return encoder.encode([{"x": value} for value in unseen or values])


def test_numbers_become_ranks_whatever_their_scale():
    encoded = column([1e-2, 1e-5, 10, np.float32(1)])
    assert encoded.dtype == np.float32
    assert encoded[:, 0].tolist() == [-0.125, -0.375, 0.375, 0.125]


def test_unseen_numbers_are_interpolated_and_bounded():
    assert column([0, 10], [5, 2.5, -99, 99, None])[:, 0].tolist() == [0, -0.125, -0.5, 0.5, 0]


def test_categories_are_centred_one_hot():
    np.testing.assert_allclose(column(["a", "b", "c"]), np.eye(3) / 2 - 1 / 6, atol=1e-7)
    assert column([False, True]).tolist() == [[-0.25], [0.25]]
    assert column(["a", "b", "c"], ["new"]).tolist() == [[0, 0, 0]]


def test_nesting_is_flattened_and_constants_are_dropped():
    configs = [{"model": {"sizes": [n, 8], "kind": "mlp"}, "data": np.ones(9)} for n in (4, 16)]
    assert Encoder(configs).keys == ["model/sizes/0"]
    assert flatten({"a": {"b": (1, None)}, "c": math.nan, 3: True}) == {"a/b/0": 1, "3": "True"}


def test_none_nan_and_missing_are_alike():
    encoder = Encoder([{"x": 1}, {"x": 2}, {"x": None}])
    encoded = encoder.encode([{"x": None}, {"x": math.nan}, {}, {"x": 1}])
    assert encoded.tolist() == [[0, -0.25]] * 3 + [[-0.25, 0.25]]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5, "auto", None, math.inf, True],
        [[], [64], [64, 64], {"wide": 1}],
        [int, float, math.tanh, np.ones(2), np.zeros(2), lambda x: x],
        [list(range(100)), list(range(1, 101))],
    ],
)
def test_any_mix_of_values_is_told_apart_and_survives_json(values):
    encoded = column(values)
    assert np.abs(encoded).max() <= 0.5
    assert len(np.unique(encoded, axis=0)) == len(values)
    np.testing.assert_array_equal(column(values, from_json(to_json(values))), encoded)


def test_conditional_keys_do_not_repeat_their_parent():
    configs = [{"optimizer": "adam", "beta": b, "eps": b / 9} for b in (0.8, 0.9)]
    configs += [{"optimizer": "sgd", "momentum": m} for m in (0.5, 0.9)]
    assert Encoder(configs).keys == ["beta", "eps", "momentum", "optimizer"]


def test_many_categories_get_few_columns():
    encoded = column([f"net{i % 96}" for i in range(500)])
    assert encoded.shape == (500, MOST_LEVELS)
    np.testing.assert_array_equal(encoded[0], encoded[96])
    assert len(np.unique(encoded, axis=0)) > 90


def test_identifiers_are_dropped():
    configs = [{"name": f"run{i}", "seed": 7 * i, "lr": i / 9} for i in range(200)]
    encoder = Encoder(configs)
    assert encoder.keys == ["lr"]
    assert encoder.covers({"name": "another", "seed": -1, "lr": 1})


def test_covers_says_when_to_refit():
    pool = [{"lr": 1, "act": "relu", "fixed": 3}, {"lr": 5, "act": "tanh", "fixed": 3}]
    encoder = Encoder(pool)
    assert all(map(encoder.covers, [*pool, pool[0] | {"lr": 2}]))
    for change in ({"lr": 6}, {"lr": None}, {"act": "gelu"}, {"act": 1}, {"fixed": 4}, {"new": 1}):
        assert not encoder.covers(pool[0] | change)


def test_the_order_of_the_pool_and_of_its_keys_does_not_matter():
    pool = [{"a": i, "b": "xyz"[i % 3]} for i in range(6)]
    turned = [dict(reversed(config.items())) for config in reversed(pool)]
    np.testing.assert_array_equal(Encoder(pool).encode(pool), Encoder(turned).encode(pool))


def test_empty_pools_have_no_columns():
    assert Encoder([]).encode([{"a": 1}]).shape == (1, 0)
    assert Encoder([{"a": 1}, {"a": 2}]).encode([]).shape == (0, 1)
