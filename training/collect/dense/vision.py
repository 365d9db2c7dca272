"""Families that train image models from scratch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.dense import images, measures
from dabo.training.collect.dense.family import MOSTLY_ADAM, MOSTLY_SGD, family
from dabo.training.collect.dense.images import AUGMENTATION, HELD_OUT, PIXELS, Augment
from dabo.training.collect.dense.knobs import (
    ACTIVATION,
    DROPOUT,
    PERCEPTRON,
    SMOOTHING,
    TRANSFORMER,
    Knob,
    fixed,
)
from dabo.training.collect.dense.models import (
    Apply,
    BatchedPerceptron,
    DepthGate,
    Dropout,
    Masked,
    activation,
    linear,
    patch_transformer,
    pooled,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task
from dabo.training.collect.layers import normalise
from dabo.training.collect.space import logarithmic, uniform

REGULARISERS = DROPOUT | SMOOTHING | AUGMENTATION
PATCH, PATCHES = 4, 9


@family(
    0.012,
    measures.CLASSES,
    REGULARISERS | {"width": fixed(3, 4, 6)},
    count=5,
    batch=8,
    updates=280,
    optimisers=MOSTLY_SGD,
    siblings=True,
    widths=(2, 8),
    reports=(15, 35),
)
def convolutional_network(task: Task) -> Reports:
    *data, classes = images.draw_images(task.rng)
    return task.fit(images.ConvolutionalNetwork(task, classes), images.examples(task, *data))


@family(
    8e-3,
    measures.CLASSES,
    REGULARISERS | TRANSFORMER,
    count=5,
    batch=8,
    updates=200,
    optimisers=MOSTLY_ADAM,
    varied_lengths=1,
    widths=(8, 24),
    reports=(12, 28),
)
def vision_transformer(task: Task) -> Reports:
    *data, classes = images.draw_images(task.rng)
    body = patch_transformer(task, PATCHES, PATCH**2, classes)
    model = nn.Sequential(Augment(task), images.as_patches(PATCH), body)
    return task.fit(model, images.examples(task, *data))


class MixerBlock(nn.Module):
    def __init__(self, task: Task, layer: int) -> None:
        super().__init__()
        self.width = width = task.most("width")
        self.across, self.within = (
            nn.Sequential(linear(task, size, inner), activation(task), linear(task, inner, size))
            for size, inner in ((PATCHES, 16), (width, 2 * width))
        )
        self.branch = nn.Sequential(Dropout(task), DepthGate(task, layer))

    def forward(self, states: Tensor) -> Tensor:
        turned = normalise(states).unflatten(1, (-1, PATCHES)).mT.flatten(1, 2)
        mixed = self.across(turned).unflatten(1, (-1, self.width)).mT.flatten(1, 2)
        states = states + self.branch(mixed)
        return states + self.branch(self.within(normalise(states)))


@family(
    0.012,
    measures.CLASSES,
    REGULARISERS | ACTIVATION | {"width": fixed(12, 16), "depth": TRANSFORMER["depth"]},
    count=4,
    batch=8,
    updates=220,
    varied_lengths=1,
    widths=(8, 24),
    held_out=True,
    reports=(12, 28),
)
def mixer(task: Task) -> Reports:
    *data, classes = images.draw_images(task.rng)
    width = task.most("width")
    model = nn.Sequential(
        Augment(task),
        images.as_patches(PATCH),
        Apply(lambda patches: patches.reshape(task.runs, -1, PATCH**2)),
        linear(task, PATCH**2, width),
        *(MixerBlock(task, layer) for layer in range(task.most("depth"))),
        Apply(normalise),
        pooled(PATCHES),
        linear(task, width, classes),
    )
    return task.fit(model, images.examples(task, *data))


CONTRAST = PERCEPTRON | {
    "width": Knob(logarithmic(8, 32), (16, 24)),
    "temperature": Knob(logarithmic(0.02, 2.0), (0.1, 0.2, 0.5), 5.0),
    "batch_size": fixed(16),
}


def _similarities(task: Task, left: Tensor, right: Tensor) -> Tensor:
    left, right = (functional.normalize(side, dim=2) for side in (left, right))
    return left / task["temperature"] @ right.mT


@family(
    8e-3,
    ("val_accuracy", "val_error"),
    CONTRAST | {"augmentation": Knob(uniform(0.1, 1.5), (0.6, 1.0), 4.0)},
    count=5,
    batch=16,
    updates=250,
    reports=(15, 35),
)
def contrastive(task: Task) -> Reports:
    """SimCLR. It is judged by the labels of each validation image's nearest neighbours."""
    pictures, labels, classes = images.draw_images(task.rng, (1000, 4000))
    examples = LabelledData(task, HELD_OUT, pictures, labels)
    model = nn.Sequential(Augment(task), BatchedPerceptron(task, PIXELS, 16))
    known, named = (values[:400] for values in examples.training)
    votes = (named[:, None] == torch.arange(classes)).float()
    matches = task.each(torch.arange(task.batch))

    def loss() -> Tensor:
        batch, _ = examples.batch()
        return task.loss(_similarities(task, model(batch), model(batch)), matches)

    def validate() -> Tensor:
        asked, true = examples.validation
        left, right = (functional.normalize(model(x), dim=2) for x in (asked, task.each(known)))
        return task.measure((20 * left @ right.mT).softmax(-1) @ votes, true)

    return task.train(model, loss, validate)


@family(
    0.02,
    ("val_psnr", "val_psnr", "val_mse"),
    {
        "width": Knob(logarithmic(8, 48), (24, 32), 2.0),
        "frequency": Knob(logarithmic(0.5, 40.0), (4.0, 8.0), 5.0),
    },
    count=8,
    batch=64,
    optimisers=(*MOSTLY_ADAM, "rmsprop"),
    siblings=True,
    widths=(12, 64),
)
def neural_field(task: Task) -> Reports:
    """A network of sines learns the colour at each place of a photograph."""
    side, stride, width = task.pick(32, 48), task.pick(1, 2, 4), task.most("width")
    top, left = task.rng.integers(0, np.array([427, 640]) - side * stride)
    crop = images.photographs()[task.pick(0, 1), top::stride, left::stride][:side, :side]
    places = np.mgrid[:side, :side].reshape(2, -1).T / (side / 2) - 1
    order = task.rng.permutation(side * side)
    colours = (crop - crop.mean((0, 1))) / (4 * crop.std((0, 1)).mean())
    model = nn.Sequential(
        linear(task, 2, width),
        Apply(lambda states: (task["frequency"] * states).sin()),
        Masked(task, "width"),
        linear(task, width, width),
        Apply(torch.sin),
        Masked(task, "width"),
        linear(task, width, 3, 0.3),
    )
    return task.fit(model, LabelledData(task, 256, places[order], colours.reshape(-1, 3)[order]))


FAMILIES = [
    convolutional_network,
    vision_transformer,
    mixer,
    contrastive,
    neural_field,
]
