"""The search space of commit 2ab1925, as its JSON and as Tune's pickles hold it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from dabo._space.encoding import flatten
from dabo._space.space import Space

DATA = Path(__file__).parent / "data"
STORED = json.loads((DATA / "study.json").read_text())["space"]


def test_a_stored_space_is_written_as_it_was_and_gives_the_samples_it_gave():
    space = Space.from_json(STORED)
    assert space.to_json() == STORED
    for seed, then in enumerate(json.loads((DATA / "expected.json").read_text())["space"]):
        now = space.sample(np.random.default_rng(seed))
        # A normal value now takes another of the generator's numbers.
        assert flatten(now | {"shift": 0}) == pytest.approx(flatten(then | {"shift": 0}))


def test_a_pickled_space_becomes_todays():
    space = pickle.loads((DATA / "space.pkl").read_bytes())
    assert type(space) is Space
    space = pickle.loads(pickle.dumps(space))
    assert space.to_json()["root"]["parts"][:-1] == STORED["root"]["parts"]
    config = space.sample(np.random.default_rng(0))
    assert config["count"] == len(config)
