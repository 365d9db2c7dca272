import json

import numpy as np
import pandas as pd
import pytest
import torch

from dabo._models.cdpfn.proxy import dynamics
from dabo.training.data.corpus import read_corpus
from dabo.training.pipeline.loop import Optimisation, train
from dabo.training.priors.diffusion import curve_model, task_model
from dabo.training.priors.diffusion.conditions import TaskUNet
from dabo.training.priors.diffusion.process import Denoising, cosine, linear, sample
from dabo.training.priors.diffusion.shapes import from_shapes, to_shapes
from dabo.training.priors.diffusion.task_model import DiffusionPrior
from dabo.training.priors.diffusion.unet import UNet, UNetConfig
from dabo.training.priors.real import RealPrior
from dabo.training.priors.tasks import resample
from dabo.training.rng import seeded


def test_shapes_lose_nothing():
    curves = torch.rand(8, 50, generator=seeded(0)).cumsum(1) * torch.logspace(-4, 0, 8)[:, None]
    torch.testing.assert_close(from_shapes(*to_shapes(curves)), curves, atol=1e-4, rtol=0)


def test_the_linear_schedule_is_ddpms():
    kept = (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)
    found = linear(torch.arange(1, 1001) / 1000).cos().square()
    torch.testing.assert_close(found, kept, atol=2e-3, rtol=0)


@pytest.mark.parametrize("schedule", [cosine, linear])
def test_the_sampler_recovers_a_gaussian_from_its_exact_velocity(schedule):
    class Exact:
        position = torch.zeros(())

        def tokenise(self, conditions):
            return conditions

        def __call__(self, noisy, time, tokens):
            angle = schedule(time)[:, None]
            cos, sin = angle.cos(), angle.sin()
            clean = 2 + 0.25 * cos / (0.25 * cos**2 + sin**2) * (noisy - 2 * cos)
            return (cos * noisy - clean) / sin

    noise = torch.randn(200, 50, generator=seeded(0))
    drawn = sample(Exact(), schedule, noise, noise, steps=50)
    torch.testing.assert_close(drawn, 2 + 0.5 * noise, atol=0.06, rtol=0)


@pytest.mark.parametrize(("channels", "patch"), [((8,), 5), ((8, 16), 7), ((8, 8, 8, 8), 1)])
def test_every_group_of_conditions_reaches_the_output_by_cross_attention(channels, patch):
    torch.manual_seed(0)
    unet = UNet(UNetConfig(50, (4, 3, 5), channels, patch))
    for parameter in unet.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    torch.nn.init.zeros_(unet.summarise[0].weight)  # shuts the other way in
    joined = torch.randn(2, 12, requires_grad=True)
    output = unet(torch.randn(2, 50), torch.rand(2), unet.tokenise(joined))
    assert output.shape == (2, 50)
    output.square().sum().backward()
    assert (joined.grad != 0).all()


def test_asking_for_a_harder_curve_gives_a_harder_one_and_no_copy(sample_tasks, tmp_path):
    examples = curve_model.draw_examples(RealPrior(sample_tasks), 100, seeded(0))
    torch.manual_seed(0)
    unet = UNet(curve_model.network_config((32,), 14))
    train(unet, Denoising(linear, examples, examples, 64), Optimisation(400, 5e-3), tmp_path)
    easy, hard = (
        curve_model.draw_curves(unet, torch.tensor([[0.0, level, level]] * 200), 12, seeded(1))
        for level in (-1, 1)
    )
    assert (dynamics(hard)[:, 2] > dynamics(easy)[:, 2]).float().mean() > 0.9
    torch.testing.assert_close(hard.median(1).values.abs(), torch.ones(200))
    shapes = to_shapes(hard.abs().log())[0]
    assert torch.cdist(shapes, examples.shapes[:, :50]).min() > 1


def test_the_mixture_is_sized_by_bic_and_draws_what_it_saw():
    centres = torch.tensor([[-3.0, 0, 0], [3, 1, 0]]).repeat(200, 1)
    points = centres + 0.3 * torch.randn(400, 3, generator=seeded(0))
    mixture = curve_model.fit_mixture(points, seed=0)
    drawn = curve_model.draw_proxies(mixture, 4000, seeded(1))
    assert len(mixture["weights"]) == 2
    torch.testing.assert_close(drawn.T.cov(), points.T.cov(), atol=0.05, rtol=0.1)


def test_new_tasks_follow_what_a_hyperparameter_did_in_the_real_ones(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(1, 13)
    rows = [
        (task, json.dumps({"lr": lr, "idle": idle}), "min", (1 + task) * (0.2 + lr + 1 / time))
        for task in range(2)
        for lr, idle in rng.random((100, 2))
    ]
    pd.DataFrame(rows, columns=["task", "config", "mode", "curve"]).to_parquet(
        tmp_path / "t.parquet"
    )
    real = RealPrior(read_corpus([tmp_path]))
    templates = task_model.Templates(real)
    torch.manual_seed(0)
    unet = TaskUNet(templates.network_config((24,), 14))
    examples = templates.examples(20, seeded(0))
    train(unet, Denoising(cosine, examples, examples, 64), Optimisation(150, 1e-2), tmp_path / "w")

    tasks = templates.compose(unet, 8, 64, 4, seeded(1))
    links = [torch.cat([t.configs.T, t.curves.mean(1)[None]]).corrcoef()[-1, :2] for t in tasks]
    link = dict(zip(real.keys[0], torch.stack(links).mean(0).tolist(), strict=True))
    assert link["lr"] > 0.6 and abs(link["idle"]) < 0.2
    # A family shares its configurations, and no more.
    assert torch.equal(tasks[0].configs, tasks[1].configs)
    assert not torch.equal(tasks[0].curves, tasks[1].curves)
    assert not torch.equal(tasks[0].configs, tasks[task_model.FAMILY].configs)


def test_denser_times_keep_noise_but_add_none_to_a_smooth_curve():
    times = torch.arange(1, 201) / 200
    noisy = resample(torch.randn(500, 20, generator=seeded(0)), times, seeded(1))
    smooth = resample(1 / torch.arange(1.0, 21)[None], times, seeded(1))
    assert noisy.std() == pytest.approx(1, abs=0.12)
    assert (smooth.diff() < 0).all()


@pytest.mark.parametrize("points", [2, 50, 80])
def test_both_priors_keep_the_contract_of_tasks(tiny_work, sample_tasks, points):
    shards = sorted(tiny_work.glob("task-diffusion-shards/*.parquet"))
    times = torch.arange(1, points + 1) / points
    for prior in (DiffusionPrior(shards), RealPrior(sample_tasks)):
        tasks, again = (prior.draw(6, 20, times, seeded(points)) for _ in range(2))
        assert tasks.curves.shape == (6, 20, points) and tasks.configs.shape[:2] == (6, 20)
        assert tasks.configs.abs().max() <= 0.5 and not tasks.curves.isinf().any()
        assert (tasks.curves.isnan().int().diff() >= 0).all()
        torch.testing.assert_close(tasks.curves, again.curves, equal_nan=True)
