import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor

from dabo.benchmarks.data.curve_tables import read_curve_table
from dabo.training.collect.dense import measures, pretrained, trees
from dabo.training.collect.dense.families import FAMILIES as DENSE
from dabo.training.collect.dense.models import BatchedPerceptron
from dabo.training.collect.dense.quality import learns
from dabo.training.collect.dense.task import Task
from dabo.training.collect.space import sample_config
from dabo.training.collect.suites import FAMILIES, SUITES
from dabo.training.data.corpus import read_corpus

CURVES = Path(__file__).parents[2] / "curves" / "dense"
HELD_OUT = {
    *("prompt_tuning", "mixer", "recurrent_forecasting"),
    *("click_prediction", "graph_regression", "q_network"),
}


def task_of(configs):
    return Task(configs, "val_loss", 1, np.random.default_rng(0))


@pytest.fixture(scope="module")
def brief_pretraining():
    train_one = pretrained.train_one
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pretrained, "train_one", lambda config, _, build: train_one(config, 1, build))
        yield
    pretrained.language_base.cache_clear()
    pretrained.vision_backbone.cache_clear()


@pytest.mark.slow
@pytest.mark.parametrize("family", DENSE, ids=lambda family: family.name)
def test_every_family_trains_its_runs_apart(family, brief_pretraining):
    if family.needs:
        pytest.importorskip(family.needs)
    torch.manual_seed(0)
    plan, rng = family.plan(3, seed=0), np.random.default_rng(0)
    config = plan.constants | sample_config(plan.space, rng) | {"epochs": 2}
    configs = [config | {"lr": rate} for rate in (family.lr, np.nan)]
    *_, (sound, diverged) = family.train(Task(configs, plan.metric, 1, rng))
    assert sound.isfinite()
    assert diverged.isnan()


def test_a_seed_fixes_the_curves_and_each_run_has_its_own_length():
    family = replace(FAMILIES["logistic_regression"], updates=1, varied_lengths=1)
    first, again, other = (family.record(0, 8, seed) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first, again)
    assert not first["config"].equals(other["config"])
    epochs = [json.loads(config)["epochs"] for config in first["config"]]
    assert list(map(len, first["curve"])) == epochs
    assert len(set(epochs)) > 1


def test_a_narrow_shallow_run_uses_only_its_part_of_the_cohorts_network():
    torch.manual_seed(0)
    shapes = [{"width": 2, "depth": 1}, {"width": 6, "depth": 3}]
    model = BatchedPerceptron(task_of([shape | {"epochs": 1} for shape in shapes]), 4, 3)
    inputs = torch.randn(2, 5, 4)
    expected = (inputs[0] @ model.first[0].weight[0, :, :2]).relu() @ model.head.weight[0, :2]
    torch.testing.assert_close(model(inputs)[0], expected)


def test_each_runs_tree_is_the_one_that_scikit_learn_grows():
    rng = np.random.default_rng(0)
    bins = rng.integers(trees.BINS, size=(trees.HELD_OUT + 300, 3))
    seen = bins[trees.HELD_OUT :]
    targets = np.sin(seen / 3).sum(1) + rng.normal(0, 0.1, len(seen))
    plain = {name: knob.usual[-1] for name, knob in trees.KNOBS.items()} | {"l2_penalty": 1e-6}
    task = task_of([plain | {"epochs": 1, "depth": depth} for depth in (1, 3)])
    slopes = task.each(-torch.tensor(targets).float())
    grown = trees.grow_tree(task, torch.tensor(bins), slopes, torch.ones_like(slopes))
    for ours, depth in zip(grown[:, trees.HELD_OUT :], (1, 3), strict=True):
        theirs = DecisionTreeRegressor(max_depth=depth).fit(seen, targets).predict(seen)
        assert ours.numpy() == pytest.approx(theirs, abs=1e-4)


def test_the_metrics_agree_with_scikit_learns():
    torch.manual_seed(0)
    logits, labels = torch.randn(50, 2), torch.randint(2, (50,))
    said = logits.argmax(1)
    expected = {
        "val_auc": metrics.roc_auc_score(labels, logits[:, 1] - logits[:, 0]),
        "val_f1": metrics.f1_score(labels, said, average="macro"),
        "val_ndcg": metrics.ndcg_score(np.eye(2)[labels], logits),
    }
    ours = {name: measures.MEASURES[name](logits[None], labels[None]).item() for name in expected}
    assert ours == pytest.approx(expected)


def test_a_task_is_kept_only_if_its_runs_learn_and_enough_survive():
    noise, fall = np.random.default_rng(0).normal(1, 0.02, (20, 30)), np.linspace(0, -0.5, 30)
    diverged = noise + fall
    diverged[3:, 10:] = np.nan

    def kept(curves, mode):
        return learns(pd.DataFrame({"curve": list(curves), "mode": mode}))

    assert kept(noise + fall, "min")
    assert kept(noise - fall, "max")
    assert not kept(noise + fall, "max")
    assert not kept(noise, "min")
    assert not kept(diverged, "min")


@pytest.mark.slow
def test_a_recording_gives_training_only_tuning_tasks(dabo, tmp_path):
    options = "--family=boosted_regressor", "--tasks=3", "--runs=8", "--workers=0"
    assert dabo("collect", "--suite=dense", *options, "--out", tmp_path)["curves"] == 24
    family = FAMILIES["boosted_regressor"]
    tables = read_curve_table(tmp_path / "boosted_regressor.parquet")
    assert [table.tuning for table in tables] == [True, True, False]
    assert [task.name for task in read_corpus([tmp_path])] == family.tasks[:2]


def test_replay_gives_each_committed_task_its_own_space():
    family = FAMILIES["adversarial"]
    tables = read_curve_table(CURVES / "adversarial.parquet")
    assert [table.space for table in tables] == [family.plan(n, 0).space for n in range(5)]


def test_no_two_families_share_a_name():
    assert len(FAMILIES) == sum(map(len, SUITES.values()))


def test_the_committed_index_is_what_the_families_declare():
    index = json.loads((CURVES / "suites.json").read_text())
    assert list(index) == [family.name for family in DENSE]
    assert {name for name, entry in index.items() if entry["held_out"]} == HELD_OUT
    for name, entry in index.items():
        assert entry == FAMILIES[name].describe(list(entry["spaces"]), seed=0)
        assert all(3 <= len(space) <= 12 for space in entry["spaces"].values())
        for small, large in entry["size_pairs"]:
            assert entry["constants"][small]["width"] < entry["constants"][large]["width"]
            assert (small in entry["tuning_tasks"]) == (large in entry["tuning_tasks"])


def test_the_committed_tasks_are_dense_and_only_tuning_tasks_have_a_curve_to_train_on():
    for name, entry in json.loads((CURVES / "suites.json").read_text()).items():
        table = pq.read_table(CURVES / f"{name}.parquet", columns=["task", "curve"])
        tasks = table["task"].to_numpy()
        assert pd.Series(tasks).value_counts().to_dict() == dict.fromkeys(entry["spaces"], 300)
        assert set(tasks[table["curve"].is_valid().to_numpy()]) == set(entry["tuning_tasks"])
        assert not (entry["held_out"] and entry["tuning_tasks"])
