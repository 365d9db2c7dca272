"""Counting slots, and keeping them all busy on real Ray."""

import pytest
from ray import tune
from ray.tune import PlacementGroupFactory as Shape

from dabo import DABOScheduler
from dabo.schedulers.tune._run import slots as slots_module
from dabo.schedulers.tune._run.slots import Slots, capacity

NODE = {"CPU": 6, "GPU": 2}


@pytest.mark.parametrize(
    ("shape", "nodes", "expected"),
    [
        (Shape([{"CPU": 1}]), 2, 12),
        (Shape([{"CPU": 4}]), 2, 2),
        (Shape([{"CPU": 0.1}]), 1, 60),
        (Shape([{"GPU": 0.4}]), 1, 4),
        (Shape([{"CPU": 2, "GPU": 0.25}]), 1, 3),
        (Shape([{"CPU": 2}, {"CPU": 2}]), 2, 3),
        (Shape([{"CPU": 2}, {"CPU": 2}], strategy="STRICT_PACK"), 2, 2),
        (Shape([{"CPU": 1}, {"CPU": 1}], strategy="STRICT_SPREAD"), 1, 0),
        (Shape([{"GPU": 1}, {"GPU": 1}], strategy="STRICT_SPREAD"), 3, 3),
        (Shape([{}, {"GPU": 1}]), 1, 2),
        (Shape([{"TPU": 1}]), 1, 0),
    ],
)
def test_capacity(shape, nodes, expected):
    assert capacity(shape, [NODE] * nodes) == expected


def room_for(slots, shape, busy=()):
    slots.refresh()
    return next(n for n in range(99) if not slots.has_room([*busy, *[shape] * n], [shape]))


def test_limits_mixed_shapes_and_demand_for_an_autoscaler():
    cpu, gpu = Shape([{"CPU": 1}]), Shape([{"CPU": 1, "GPU": 1}])
    assert room_for(Slots(None, may_grow=False, nodes=lambda: [NODE]), cpu) == 6
    assert room_for(Slots(None, may_grow=False, nodes=lambda: [NODE]), cpu, [gpu, gpu]) == 4
    assert room_for(Slots(3, may_grow=True, nodes=lambda: [NODE]), cpu) == 3
    assert room_for(Slots(None, may_grow=True, nodes=lambda: [NODE]), cpu) == 7
    assert room_for(Slots(None, may_grow=True, nodes=lambda: [{"CPU": 0}]), gpu) == 1


def test_an_autoscaler_that_answers_sees_demand_for_32_nodes_within_four_rounds(monkeypatch):
    monkeypatch.setattr(slots_module, "_REFRESH_SECONDS", 0)
    nodes, gpu, sizes = [{"CPU": 0}], Shape([{"GPU": 2}]), []
    slots = Slots(None, may_grow=True, nodes=lambda: list(nodes))
    for _ in range(4):
        sizes.append(room_for(slots, gpu))
        nodes[1:] = [NODE] * sizes[-1]
    assert sizes == [1, 4, 16, 64]
    slots.refresh()
    monkeypatch.setattr(slots_module, "_GROWING_SECONDS", 0)
    assert room_for(slots, gpu) == 65


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resources", "slots"),
    [
        pytest.param({"cpu": 0.25, "gpu": 0.3}, 3, id="fractional GPU"),
        pytest.param(Shape([{"CPU": 0.5}, {"CPU": 0.5}]), 2, id="placement group"),
    ],
)
def test_every_slot_is_kept_busy(lab, resources, slots):
    placed = []

    class CountPlaced(tune.Callback):
        def on_trial_result(self, iteration, trials, **info):
            placed.append(sum(trial.status in ("RUNNING", "PENDING") for trial in trials))

    scheduler = DABOScheduler(max_t=6, budget=72, seed=0)
    options = {"resources_per_trial": resources, "callbacks": [CountPlaced()], "num_samples": 40}
    run = lab.run(lab.function(seconds=lambda config: 0.3), scheduler, **options)
    run.assert_nothing_wasted_or_lost()
    assert min(placed[:48]) == slots
    assert lab.most_at_once() == slots
