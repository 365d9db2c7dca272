import enum
import functools
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dabo._space.literals import Placeholder, from_json, objects_in, to_json, token
from dabo.errors import DaboError


class Augment:
    def __init__(self, strength):
        self.strength = strength


def through_text(value, live=None):
    return from_json(json.loads(json.dumps(to_json(value), allow_nan=False)), live)


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.5, None, True, "x"], "b": {"c": (1, (2, 3))}},
        {1: "int key", (2, 3): "tuple key", None: 0},
        {"$tuple": "looks like a tag"},
        [np.float32(0.1), np.int64(3), np.bool_(True), np.float64("inf")],
        [math.nan, -math.inf, b"\x00\xff", Path("data/train"), {}, (), 10**30],
        [json.JSONDecoder, json.dumps, math.tanh, enum.FlagBoundary.STRICT],
    ],
)
def test_values_come_back_with_their_types(value):
    assert repr(through_text(value)) == repr(value)


def test_other_objects_become_placeholders_that_keep_their_token():
    value = Augment(0.5)
    loaded = through_text(value)
    assert loaded == Placeholder(token(value))
    assert token(loaded) == token(value)
    assert to_json(loaded) == to_json(value)


def test_live_objects_are_matched_by_token():
    stored = to_json({"augment": Augment(0.5), "weights": [np.arange(3)]})
    augment, weights = Augment(0.5), np.arange(3)
    loaded = from_json(stored, objects_in([{"a": augment, "b": Augment(0.9)}, (weights,)]))
    assert loaded["augment"] is augment
    assert loaded["weights"][0] is weights


def test_reading_imports_nothing():
    assert from_json({"$object": "antigravity:fly"}) == Placeholder("antigravity:fly")
    assert "antigravity" not in sys.modules
    assert from_json({"$object": "os:environ"}) == Placeholder("os:environ")


def test_different_objects_get_different_tokens():
    loop = Augment(None)
    loop.strength = loop
    values = [lambda x: x + 1, lambda x: x + 2, Augment(1), Augment(2), loop, np.ones(3)]
    values += [np.zeros(3), functools.partial(max, 1), functools.partial(max, 2)]
    values += [lambda x, k=k: x * k for k in (1, 2)] + ["a" * 500, "a" * 501]
    assert len(set(map(token, values))) == len(values)


def test_tokens_are_the_same_in_every_process():
    script = (
        "from dabo._space.literals import token\n"
        "class A:\n def __init__(self): self.names = {'a', 'b', 'c'}; self.inner = object()\n"
        "print([token(v) for v in (A, A(), lambda x: x in {'p', 'q'}, A().__init__, iter([]))])"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second


@pytest.mark.parametrize("data", [{"$what": 1}, {"$numpy": ["object", 1]}, {"$object": 3}])
def test_damaged_values_are_refused(data):
    with pytest.raises(DaboError, match="damaged"):
        from_json(data)
