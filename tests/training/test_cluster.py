"""Work on real Ray, and what a death costs. Jobs are local functions, which Ray sends by value."""

import os
import shutil
import signal

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from dabo.errors import DaboError
from dabo.local_ray import start_ray
from dabo.training.pipeline.cluster import Cluster, part_paths
from dabo.training.pipeline.loop import Optimisation, rank_and_size, train

pytestmark = pytest.mark.slow

# Three batches, so that two workers get unequal numbers of them.
SETTINGS = Optimisation(steps=12, batches=3, average=0.9, muon=True, checkpoint_every=5)


@pytest.fixture(scope="module", autouse=True)
def _ray():
    # As on a Mac, Ray counts a GPU that a PyTorch without CUDA cannot use.
    with start_ray(2, num_gpus=int(not torch.backends.cuda.is_built())):
        yield


def regression_job(folder, dies_at=None):
    """Trains a small network, noting each step. The last worker dies once, at `dies_at`."""
    settings = SETTINGS

    class Regression:
        def draw(self, generator):
            return torch.randn(16, 32, generator=generator)

        def loss(self, network, inputs):
            with torch.autocast("cpu", enabled=False):
                return (network(inputs) - inputs.sin()).square().mean()

        def validate(self, network):
            return {}

    def job(on_step):
        rank, size = rank_and_size()

        def note(step):
            if rank == size - 1:
                with (folder / "steps").open("a") as steps:
                    print(size, step, file=steps)
                if step == dies_at and not (folder / "died").exists():
                    (folder / "died").touch()
                    os.kill(os.getpid(), signal.SIGKILL)

        torch.manual_seed(0)
        network = torch.nn.Linear(32, 32)
        network.unused = torch.nn.Parameter(torch.ones(2))
        train(network, Regression(), settings, folder, note)
        if rank == 0:
            save_file(network.state_dict(), folder / "result")

    return job


def test_two_workers_match_one_and_a_death_costs_one_interval(tmp_path):
    for workers, dies_at in ((0, None), (2, 8)):
        folder = tmp_path / str(workers)
        with Cluster(workers) as cluster:
            job = regression_job(folder, dies_at)
            cluster.train("test", job, SETTINGS.steps, SETTINGS.batches, folder)
    steps = [f"2 {step}" for step in (*range(1, 9), *range(6, 13))]
    assert (tmp_path / "2/steps").read_text().splitlines() == steps
    alone, together = load_file(tmp_path / "0/result"), load_file(tmp_path / "2/result")
    torch.testing.assert_close(together, alone, atol=2e-5, rtol=0)


def test_a_dead_actors_part_is_made_again_and_no_other(tmp_path):
    def make(number, path):
        with (tmp_path / "started").open("a") as started:
            print(number, file=started)
        if number == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        path.write_text(str(number))

    paths = part_paths(tmp_path, 5)
    with Cluster(2) as cluster:
        cluster.make_parts("test", lambda: make, paths)
    assert [path.read_text() for path in paths] == list("01234")
    assert sorted((tmp_path / "started").read_text().split()) == list("012234")


def test_bad_input_on_an_actor_comes_back_as_one_line(tmp_path):
    def maker():
        raise DaboError("the weights are damaged")

    with Cluster(1) as cluster, pytest.raises(DaboError) as raised:
        cluster.make_parts("test", maker, part_paths(tmp_path, 1))
    assert str(raised.value) == "the weights are damaged"


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a PyTorch without CUDA")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_gpu_that_pytorch_cannot_use_is_refused(tmp_path, workers):
    with pytest.raises(DaboError, match="pass --no-gpu"), Cluster(workers, gpu=True) as cluster:
        cluster.train("test", print, 1, 1, tmp_path)


@pytest.mark.parametrize("workers", [0, 1])
def test_no_gpu_hides_them_and_the_folder_may_have_a_space(tmp_path, workers):
    folder = tmp_path / "my runs #1"

    def job(on_step):
        (folder / "seen").write_text(os.environ["CUDA_VISIBLE_DEVICES"])

    with Cluster(workers, gpu=False) as cluster:
        cluster.train("test", job, 1, 1, folder)
    assert (folder / "seen").read_text() == ""


def test_more_workers_than_the_machine_has_is_refused(tmp_path):
    with Cluster(3) as cluster, pytest.raises(DaboError, match="3 workers need 3 CPUs"):
        cluster.make_parts("test", dict, part_paths(tmp_path, 3))


def test_shards_do_not_depend_on_the_number_of_actors(dabo, tiny_work, tmp_path):
    work = shutil.copytree(tiny_work, tmp_path / "work")
    shutil.rmtree(work / "task-diffusion-shards")
    dabo("train", "--recipe=tiny", "--stage=sampling", "--workers=2", "--out", work)
    for alone, together in zip(
        *(part_paths(folder / "task-diffusion-shards", 4) for folder in (tiny_work, work)),
        strict=True,
    ):
        assert alone.read_bytes() == together.read_bytes()


def test_collect_records_every_kind_of_workload_with_step_times(dabo, tmp_path):
    options = ("--runs=8", "--steps=4", "--out", tmp_path / "curves")
    assert dabo("collect", "--problems=10", "--workers=1", *options)["curves"] == 8 * 17
    rows = pd.read_parquet(part_paths(tmp_path / "curves", 10))
    kinds = set(rows["task"].str.split("_").str[0])
    assert {"mlp", "gru", "boosting", "search", "q"} <= kinds
    assert all(seconds[0] > 0 and len(seconds) == 4 for seconds in rows["seconds"])
    assert "other settings" in dabo("collect", "--seed=1", *options)
    corpus = ("--corpus", tmp_path / "curves", "--stage=corpus", "--out", tmp_path / "work")
    assert dabo("train", *corpus)["corpus"]["tasks"] > 10
