import math
import statistics

import numpy as np
import pytest
import torch

from dabo._models.dapfn.difficulty import (
    EPSILON,
    Descriptor,
    Difficulty,
    config_features,
    curve_features,
    dtw_distance,
    hardness,
    task_features,
)
from dabo._models.dapfn.history import History
from dabo.policy import POLICIES


def textbook_dtw(first, second):
    table = np.full((len(first) + 1, len(second) + 1), math.inf)
    table[0, 0] = 0
    for i, a in enumerate(first):
        for j, b in enumerate(second):
            table[i + 1, j + 1] = abs(a - b) + min(table[i, j], table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


def landscape(roughness, factor=1.0, offset=0.0):
    generator = torch.Generator().manual_seed(0)
    configs = torch.rand(1, 120, 2, generator=generator) - 0.5
    floors = configs[:, :100].sum(-1) + roughness * torch.randn(1, 100, generator=generator)
    times = torch.arange(1, 11) / 10
    values = (floors[..., None] + 0.3 / (10 * times)).double() * factor + offset
    return History.observe(configs, values, torch.full((1, 100), 6), times)


def test_dtw_matches_the_textbook_recursion():
    pairs = torch.randn(2, 20, 7, generator=torch.Generator().manual_seed(0))
    expected = [textbook_dtw(a.tolist(), b.tolist()) for a, b in zip(*pairs, strict=True)]
    assert dtw_distance(*pairs).tolist() == pytest.approx(expected, abs=1e-4)


def test_curve_features_read_only_the_observed_prefix():
    seen = [5.0, 4.0, 3.0, 2.0, 1.0]
    slope, volatility, saturation = curve_features(torch.tensor([*seen, -99]), torch.tensor(5))
    assert slope == pytest.approx((1 - 5) / 5)
    assert volatility == pytest.approx(statistics.pstdev(seen) / 3)
    assert saturation == pytest.approx(1 / 4)


def test_one_point_has_no_dynamics():
    assert curve_features(torch.tensor([2.0, 7.0]), torch.tensor(1)).tolist() == [0, 0, 0]


def test_config_features_use_the_ten_nearest_others():
    places, values = np.arange(13.0) ** 1.1, np.arange(13.0) ** 2
    distances = torch.tensor(abs(places[:, None] - places))[None]
    spread, ruggedness = config_features(distances, torch.tensor(values)[None])[0, 0]
    near = values[1:11]
    assert spread == pytest.approx(near.std())
    assert ruggedness == pytest.approx(np.mean(abs(near - near.mean()) / (places[1:11] + EPSILON)))


def test_task_features():
    sketches = [[3.0, 2.0, 1.0], [3.0, 3.0, 3.0], [4.0, 2.0, 2.0]]
    found = task_features(torch.tensor([sketches]), torch.tensor([[-1.0, 0.0, 4.0]]))[0]
    warps = [textbook_dtw(sketches[i], sketches[j]) for i, j in ((0, 1), (0, 2), (1, 2))]
    assert found.tolist() == pytest.approx([2, np.mean(warps) / 3, statistics.pstdev([-1, 0, 4])])


def test_difficulty_ignores_unit_and_offset():
    plain, moved = Difficulty.of(landscape(0.2)), Difficulty.of(landscape(0.2, 1e6, -4e6))
    for level in ("task", "config", "curve"):
        assert torch.allclose(getattr(plain, level), getattr(moved, level), atol=1e-3)


def test_the_descriptor_has_192_numbers_whose_norms_are_the_hardness():
    difficulty = Difficulty.of(landscape(0.2))
    descriptor = Descriptor()(difficulty)
    assert descriptor.shape == (1, 120, 192)
    task, config, curve = (part.norm(dim=-1) for part in descriptor.chunk(3, -1))
    assert torch.allclose(task, hardness(difficulty.task).expand(1, 120), atol=1e-4)
    assert torch.allclose(config, hardness(difficulty.config), atol=1e-4)
    assert (curve[:, :100] >= 1 - 1e-4).all()
    assert (curve[:, 100:] == 0).all()


@pytest.mark.parametrize("policy", ["default", "paper"])
def test_a_rougher_landscape_gets_a_shorter_horizon(policy):
    smooth, rough = (
        POLICIES[policy]
        .horizons(hardness(Difficulty.of(history).config).numpy(), np.random.default_rng(0))
        .mean()
        for history in (landscape(0), landscape(2))
    )
    assert rough < 0.97 * smooth
