"""Families that learn a distribution, or to undo noise."""

import numpy as np
import torch
from sklearn import datasets
from sklearn.preprocessing import scale
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.dense import images
from dabo.training.collect.dense.family import MOSTLY_ADAM, family
from dabo.training.collect.dense.images import PIXELS
from dabo.training.collect.dense.knobs import DROPOUT, PERCEPTRON, Knob, fixed
from dabo.training.collect.dense.models import BatchedPerceptron
from dabo.training.collect.dense.task import LabelledData, Reports, Task, tensor
from dabo.training.collect.layers import squared_error
from dabo.training.collect.space import logarithmic, uniform

WIDE = PERCEPTRON | {"width": Knob(logarithmic(6, 32), (16, 24), 1.5)}


def _points(task: Task, count: int, dimensions: int) -> np.ndarray:
    """Clusters, or a curved sheet."""
    rng, seed = task.rng, int(task.rng.integers(2**31))
    if task.pick(True, False):
        centres = rng.normal(size=(task.pick(3, 6, 10), dimensions))
        points = centres[rng.integers(len(centres), size=count)]
    else:
        sheet = task.pick(datasets.make_moons, datasets.make_s_curve)(count, random_state=seed)[0]
        points = np.sin(sheet @ rng.normal(0, 0.8, (sheet.shape[1], dimensions)))
    return scale(points) + rng.normal(0, rng.uniform(0.04, 0.25), points.shape)


@family(
    0.02,
    ("val_mse",),
    WIDE
    | {
        "ema_rate": Knob(logarithmic(3e-3, 0.5), (0.0, 0.01, 0.03), 2.0),
        "noise_shift": Knob(uniform(-2.0, 2.0), (0.0,), 2.0),
    },
    count=14,
    batch=24,
    updates=400,
    optimisers=MOSTLY_ADAM,
    siblings=True,
    widths=(8, 32),
)
def diffusion(task: Task) -> Reports:
    """Predicts the noise in a point. `noise_shift` moves the levels that training draws."""
    dimensions = task.pick(2, 4, 8, 16)
    examples = LabelledData(task, 512, _points(task, 512 + task.pick(100, 5000), dimensions))
    model = BatchedPerceptron(task, dimensions + 2, dimensions, residual=True)

    def error(points: Tensor, noise: Tensor, levels: Tensor) -> Tensor:
        angles = levels.sigmoid() * torch.pi / 2
        noisy = angles.cos() * points + angles.sin() * noise
        return squared_error(model(torch.cat([noisy, levels / 2, angles], 2)), noise)

    def loss() -> Tensor:
        (points,) = examples.batch()
        levels = torch.randn_like(points[..., :1]) + task["noise_shift"]
        return error(points, torch.randn_like(points), levels)

    noises = [task.each(torch.randn(512, size)) for size in (dimensions, 1)]
    return task.train(model, loss, lambda: error(*examples.validation, *noises))


@family(
    0.01,
    ("val_mse", "val_psnr", "val_mae"),
    WIDE | DROPOUT | {"mask_rate": Knob(uniform(0.05, 0.9), (0.3, 0.5, 0.75), 4.0)},
    count=5,
    batch=8,
    updates=300,
)
def masked_autoencoder(task: Task) -> Reports:
    examples = LabelledData(task, 128, images.draw_images(task.rng)[0])
    model = BatchedPerceptron(task, PIXELS, PIXELS, residual=True)
    (asked,), shown = examples.validation, torch.rand(128, PIXELS) > task.pick(0.3, 0.5, 0.7)

    def loss() -> Tensor:
        (pictures,) = examples.batch()
        kept = torch.rand_like(pictures) > task["mask_rate"]
        return squared_error(model(pictures * kept), pictures)

    return task.train(model, loss, lambda: task.measure(model(asked * shown), asked))


@family(
    0.012,
    ("val_negative_log_likelihood",),
    PERCEPTRON
    | {
        "width": Knob(logarithmic(4, 32), (12, 16), 1.5),
        "depth": fixed(1),
        "couplings": Knob(uniform(2, 5), (3, 4), 2.0),
        "init_scale": Knob(logarithmic(0.05, 1.2), (0.3, 0.5)),
    },
    count=11,
    batch=32,
    updates=400,
    optimisers=(*MOSTLY_ADAM, "rmsprop"),
)
def normalising_flow(task: Task) -> Reports:
    half = task.pick(1, 2, 4)
    examples = LabelledData(task, 256, _points(task, 256 + task.pick(100, 400, 5000), 2 * half))
    model = nn.ModuleList(
        BatchedPerceptron(task, half, 2 * half) for _ in range(task.most("couplings"))
    )
    present = task.mask("couplings").split(1, 2)

    def surprise(points: Tensor) -> Tensor:
        (given, moved), volume = points.chunk(2, 2), torch.zeros(())
        for coupling, used in zip(model, present, strict=True):
            shift, stretch = (used * coupling(given)).chunk(2, 2)
            stretch = 2 * (stretch / 2).tanh()
            given, moved, volume = moved * stretch.exp() + shift, given, volume + stretch
        energy = (given.square() + moved.square()) / 2 - volume
        return energy.mean((1, 2)) / 2 + np.log(2 * np.pi) / 2

    return task.train(
        model, lambda: surprise(*examples.batch()), lambda: surprise(*examples.validation)
    )


@family(
    0.002,
    ("val_sliced_wasserstein",),
    PERCEPTRON
    | {
        "width": Knob(logarithmic(8, 32), (16, 24)),
        "depth": Knob(uniform(1, 2), (1, 2), 0.5),
        "critic_lr_ratio": Knob(logarithmic(0.2, 10.0), (1.0, 3.0), 4.0),
        "instance_noise": Knob(uniform(0.0, 0.8), (0.0, 0.1), 2.0),
        "one_minus_beta1": Knob(logarithmic(0.05, 1.0), (0.5,), 2.0),
    },
    count=5,
    batch=24,
    optimisers=("adam", "adam", "adamw", "rmsprop"),
)
def adversarial(task: Task) -> Reports:
    """A GAN, whose two players move at once."""
    dimensions = task.pick(2, 3, 6)
    examples = LabelledData(task, 512, _points(task, 5000, dimensions))
    maker, critic = BatchedPerceptron(task, 6, dimensions), BatchedPerceptron(task, dimensions, 1)
    directions = functional.normalize(tensor(task.rng.normal(size=(dimensions, 12))), dim=0)
    wanted = (examples.validation[0][:1] @ directions).sort(1).values

    def loss() -> Tensor:
        points = examples.batch()[0], maker(torch.randn(task.runs, task.batch, 6))
        real, made = (x + task["instance_noise"] * torch.randn_like(x) for x in points)
        judged_real, judged_made = critic(torch.cat([real, made.detach()], 1)).chunk(2, 1)
        frozen = {name: weights.detach() for name, weights in critic.named_parameters()}
        fooling = torch.func.functional_call(critic, frozen, made)
        return functional.softplus(torch.cat([-judged_real, judged_made, -fooling], 2)).mean((1, 2))

    def validate() -> Tensor:
        made = maker(torch.randn(task.runs, 512, 6)) @ directions
        return (made.sort(1).values - wanted).abs().mean((1, 2))

    players = nn.ModuleDict({"maker": maker, "critic": critic})
    return task.train(players, loss, validate, {"critic": task["critic_lr_ratio"]})


FAMILIES = [diffusion, masked_autoencoder, normalising_flow, adversarial]
