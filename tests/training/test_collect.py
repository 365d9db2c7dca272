import itertools
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from dabo.benchmarks.data.curve_tables import read_curve_table
from dabo.benchmarks.suites import read_suites
from dabo.training.collect import encoders, suites
from dabo.training.collect.everyday import finetuning
from dabo.training.collect.everyday.transformer import CONTEXT, CharacterModel
from dabo.training.collect.layers import CohortLinear
from dabo.training.collect.optimiser import CohortOptimiser
from dabo.training.collect.schedules import learning_rates
from dabo.training.collect.space import sample_config
from dabo.training.collect.suites import FAMILIES, SUITES
from dabo.training.data.corpus import read_corpus

CURVES = Path(__file__).parents[2] / "curves"
EVERYDAY = ("collect", "--suite=everyday", "--workers=0", "--runs=8")


def first_steps(family, steps=2):
    def make_task(kind, rng):
        train = family.make_task(kind, rng)
        return lambda configs: itertools.islice(train(configs), steps)

    return replace(family, make_task=make_task)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            family.name, marks=[pytest.mark.slow] if family.needs == "transformers" else []
        )
        for family in (*SUITES["everyday"], SUITES["scaling"][0])
    ],
)
def test_a_seed_fixes_a_familys_curves(name):
    family = first_steps(FAMILIES[name])
    if family.needs:
        pytest.importorskip(family.needs)
    first, again, other = (family.record(0, 3, seed) for seed in (0, 0, 1))
    assert np.isfinite(np.stack(first["curve"])).all()
    assert np.array_equal(np.stack(first["curve"]), np.stack(again["curve"]))
    assert not first["config"].equals(other["config"])


TORCH = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": partial(torch.optim.SGD, momentum=0.8),
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", TORCH)
def test_a_run_in_a_cohort_trains_as_under_torch_though_its_neighbour_diverges(name, batch):
    torch.manual_seed(0)
    cohort, alone, inputs = CohortLinear(2, 3, 2), nn.Linear(3, 2), torch.randn(6, 3)
    alone.load_state_dict({"weight": cohort.weight[0].T, "bias": cohort.bias[0, 0]})
    own = {"optimizer": name, "momentum": 0.8, "weight_decay": 0.1, "batch_size": batch}
    configs = [own | {"gradient_clip": 1.0}, {"optimizer": "lion", "gradient_clip": 9.0}]
    ours = CohortOptimiser(cohort, configs, np.tile([0.05, np.nan], (6, 1)))
    for example in inputs:
        ours.step(cohort(example.expand(2, 1, -1)).square().mean((1, 2)))
    theirs = TORCH[name](alone.parameters(), lr=0.05, weight_decay=0.1)
    for examples in inputs.split(batch):
        theirs.zero_grad()
        alone(examples).square().mean().backward()
        nn.utils.clip_grad_norm_(alone.parameters(), 1.0)
        theirs.step()
    torch.testing.assert_close(cohort.weight[0].T, alone.weight)
    assert cohort.weight[1].isnan().all()


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"warmup": 0.4}, [0.25, 1, 1, 1]),
        ({"schedule": "linear"}, [0.9, 0.55, 0.4, 0.1]),
        ({"schedule": "cooldown"}, [1, 1, 1, 0.5]),
        ({"schedule": "step"}, [1, 1, 0.1, 0.01]),
        ({"schedule": "one_cycle"}, [0.333, 0.891, 0.611, 0.05]),
    ],
)
def test_schedules(config, expected):
    rates = learning_rates(config | {"lr": 1.0}, 1000)
    assert rates[[100, 450, 600, 900]] == pytest.approx(expected, abs=0.01)


def test_the_language_model_cannot_see_ahead():
    torch.manual_seed(0)
    model = CharacterModel([{"width": 16, "init_scale": 1.0}] * 2, layers=2, norm_first=True)
    tokens = torch.randint(8, (2, 3, CONTEXT))
    changed = tokens.clone()
    changed[0, 1, 5] += 1
    moved = (model(tokens) != model(changed)).any(-1).view_as(tokens)
    assert moved.nonzero().tolist() == [[0, 1, position] for position in range(5, CONTEXT)]


def test_a_run_is_as_long_as_its_epochs():
    family = FAMILIES["autoencoder"]
    rng = np.random.default_rng(0)
    config = sample_config(family.space, rng) | {"epochs": 3}
    assert len(list(family.make_task("subspace", rng)([config]))) == 3


@pytest.mark.slow
def test_fine_tuning_starts_from_the_pretrained_model():
    pytest.importorskip("transformers")
    encoder, texts = encoders.load(encoders.MINILM), ["Close the loop.", "Parse a header"]
    tokenizer = encoders.load(encoders.MINILM, "AutoTokenizer")
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    model = finetuning.AdaptedLayer([{"rank": 2, "dropout": 0}], encoder.encoder.layer[-1], 2)
    model.head = nn.Identity()
    ours = model.eval()(encoders.encode_texts(texts, 24)[None])[0]
    torch.testing.assert_close(ours, encoder(**tokens).last_hidden_state[:, 0])


def test_a_recording_resumes_and_training_sees_only_its_tuning_tasks(dabo, tmp_path):
    options = (*EVERYDAY, "--out", tmp_path)
    assert dabo(*options, "--family=q_learning", "--tasks=1")["curves"] == 8
    (part,) = (tmp_path / "parts").iterdir()
    written = part.stat().st_mtime_ns
    assert dabo(*options, "--family=q_learning", "--family=shapes", "--tasks=2")["tasks"] == 4
    assert part.stat().st_mtime_ns == written
    tuning, reporting = read_curve_table(tmp_path / "q_learning.parquet")
    assert (tuning.tuning, reporting.tuning, len(reporting.rows)) == (True, False, 8)
    assert reporting.space == FAMILIES["q_learning"].space
    assert tuning.rows[0].curve == pytest.approx(pd.read_parquet(part)["curve"][0], rel=2e-5)
    assert [task.name for task in read_corpus([tmp_path])] == [tuning.name]
    assert "other settings" in dabo(*options, "--family=shapes", "--seed=1")


def test_bad_options_are_refused_before_anything_is_written(dabo, tmp_path, monkeypatch):
    monkeypatch.setattr(suites, "find_spec", lambda name: None)
    out = ("--out", tmp_path / "curves")
    assert "no family 'trees'" in dabo(*EVERYDAY, *out, "--family=trees")
    assert "dabo-tune[collect]" in dabo(*EVERYDAY, *out, "--family=boosting")
    assert "not --problems" in dabo(*EVERYDAY, *out, "--problems=2")
    assert "add --suite everyday" in dabo("collect", *out, "--tasks=2")
    assert not list(tmp_path.iterdir())


def test_the_numbered_problems_are_still_the_default(dabo, tmp_path):
    options = ("--problems=1", "--runs=8", "--steps=3", "--workers=0", "--out", tmp_path)
    assert dabo("collect", *options)["curves"] == 16
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert settings == {"runs": 8, "steps": 3, "seed": 0}


def test_the_scaling_suite_tunes_on_the_small_model_and_reports_on_the_large_one():
    suites = read_suites(CURVES / "scaling")
    assert len(suites) == 4
    for name, (small, large) in suites.items():
        assert (small.tuning, large.tuning) == (True, False)
        assert large.space == FAMILIES[name].space
        assert large.best_losses.min() < small.best_losses.min()
