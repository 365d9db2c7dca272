import shutil

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dabo import Study
from dabo._storage.weights import bundled_path
from dabo.cli.train import train
from dabo.errors import DaboError
from dabo.extrapolation import extrapolate
from dabo.training.data.labels import LABELS
from dabo.training.pipeline.models import PIPELINES
from dabo.training.pipeline.recipe import load_recipe

TINY = ("train", "--recipe=tiny", "--workers=0")


@pytest.fixture
def work(tiny_work, tmp_path):
    return shutil.copytree(tiny_work, tmp_path / "work")


def test_the_weights_serve_a_study_and_extrapolate(tiny_work):
    pool, model = [{"x": x} for x in range(9)], tiny_work / "da-pfn.safetensors"
    study = Study(mode="min", max_t=5, budget=20, candidates=pool, seed=0, model=model)
    while job := study.ask():
        for step in range(job.start + 1, job.stop + 1):
            study.tell(job.trial, step, job.config["x"] + 1 / step)
    assert study.spent == 20
    own = extrapolate([3, 2, 1.5], 9, "min", model=tiny_work / "cd-pfn.safetensors")
    assert own.median != extrapolate([3, 2, 1.5], 9, "min").median


def test_shards_carry_labels_and_training_logs_to_tensorboard(tiny_work):
    shard = pd.read_parquet(tiny_work / "task-diffusion-shards/part-00000.parquet")
    assert len(shard) == 64 and shard[list(LABELS)].notna().all(axis=None)
    tags = EventAccumulator(str(tiny_work / "da-pfn")).Reload().Tags()["scalars"]
    assert {"loss", "validation/best"} <= set(tags)


def test_one_stage_makes_only_what_is_missing(dabo, work):
    kept, lost = sorted(work.glob("task-diffusion-shards/*.parquet"))[:2]
    before, written = lost.read_bytes(), kept.stat().st_mtime_ns
    lost.unlink()
    assert "lacks the sampling stage" in dabo(*TINY, "--out", work, "--stage=forecaster")
    assert list(dabo(*TINY, "--out", work, "--stage=sampling")) == ["sampling"]
    assert lost.read_bytes() == before and kept.stat().st_mtime_ns == written


def test_a_folder_never_mixes_two_runs(dabo, work, curve_rows, tmp_path):
    curve_rows().to_parquet(tmp_path / "other.parquet")
    for change in (f"--corpus={tmp_path / 'other.parquet'}", "--set=sampling.steps=2"):
        assert "other settings or data" in dabo(*TINY, "--out", work, change)
    shutil.rmtree(work / "da-pfn")
    assert "from another run" in dabo(*TINY, "--out", work)


@pytest.mark.parametrize("model", PIPELINES)
def test_adapting_starts_from_the_bundled_weights(dabo, curve_rows, tmp_path, model):
    curve_rows(runs=9, steps=3).to_parquet(tmp_path / "mine.parquet")
    options = [f"--corpus={tmp_path}", f"--out={tmp_path / 'work'}", f"--model={model}"]
    short = [f"--set=forecaster.optimisation.{one}" for one in ("steps=4", "learning_rate=0.001")]
    short += ["--set=diffusion={cuts: 4, optimisation: {steps: 2}}", "--set=sampling.shards=1"]
    result = dabo(*TINY, *options, *short, "--init=bundled")
    adapted, bundled = load_file(result["forecaster"]["path"]), load_file(bundled_path(model))
    moved = torch.stack([(adapted[name] - bundled[name]).abs().max() for name in bundled])
    assert 0 < moved.max() < 0.02


def test_bad_starting_weights_are_refused_before_any_work(dabo, tmp_path):
    cut = tmp_path / "cut.safetensors"
    cut.write_bytes(bundled_path("da-pfn").read_bytes()[:5000])
    for init, cause in ((cut, "damaged"), (bundled_path("cd-pfn"), "holds cd-pfn weights")):
        assert cause in dabo(*TINY, "--out", tmp_path / "work", "--init", init)
    assert not (tmp_path / "work").exists()


def test_a_damaged_checkpoint_or_shard_is_named(dabo, work):
    (work / "da-pfn.safetensors").unlink()
    (work / "da-pfn/state.safetensors").write_bytes(b"junk")
    assert "cannot resume from" in dabo(*TINY, "--out", work)
    (work / "task-diffusion-shards/part-00001.parquet").write_bytes(b"junk")
    assert "part-00001.parquet cannot be read" in dabo(*TINY, "--out", work)


def test_the_paper_recipe_has_the_papers_sizes():
    section = load_recipe("paper").da_pfn
    sampling, network = section.sampling, section.forecaster.network
    assert (sampling.shards * sampling.groups, sampling.curves, sampling.steps) == (2000, 500, 50)
    assert (network.layers, network.width, network.heads, network.bins) == (6, 512, 8, 1000)
    default = load_recipe("default").da_pfn.sampling
    assert default.shards * default.groups * default.curves == 1_000_000


def test_a_recipe_file_changes_its_base(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: adapt\nda-pfn: {sampling: {shards: 3}}")
    change = "forecaster.optimisation.learning_rate=1e-4"
    section = load_recipe(str(tmp_path / "mine.yaml"), "da-pfn", [change]).da_pfn
    assert (section.sampling.shards, section.sampling.curves) == (3, 250)
    assert section.forecaster.optimisation.learning_rate == 1e-4


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("huge", "sampling.steps=1", "one of adapt, .*default, .*tiny"),
        ("tiny", "sampling.step=1", "sampling.step: no such setting"),
        ("tiny", "forecaster.optimisation.step=1", "no such setting"),
        ("tiny", "forecaster.optimisation.steps=0", "start at 1"),
        ("tiny", "forecaster.network.heads=5", "multiple of"),
        ("tiny", "forecaster.shares={diffusion: 0, parametric: 0, real: 0}", "one share"),
        ("tiny", "sampling.steps", "KEY=VALUE"),
        ("tiny", "sampling.steps=[", "not valid YAML"),
    ],
)
def test_a_bad_recipe_names_its_fault(name, change, cause):
    with pytest.raises(DaboError, match=cause):
        load_recipe(name, "da-pfn", [change])


def test_another_forecaster_shares_the_shards(dabo, work):
    options = ["--name=cd-diffusion", "--set=forecaster.optimisation.steps=1"]
    result = dabo(*TINY, "--out", work, *options)
    assert result["forecaster"]["path"].endswith("cd-diffusion.safetensors")


@pytest.mark.parametrize("name", ["corpus", "task-diffusion", "curve-diffusion-shards", "../up"])
def test_weights_cannot_take_a_stage_s_name(name):
    with pytest.raises(DaboError, match="no stage uses"):
        train(name=name)
