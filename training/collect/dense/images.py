"""Small grey images, their augmentation, and a convolutional network for them."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from sklearn.datasets import load_digits, load_sample_images
from torch import Tensor, nn

from dabo.training.collect.dense.knobs import Knob, pick
from dabo.training.collect.dense.models import Apply, Dropout, linear
from dabo.training.collect.dense.task import LabelledData, Task
from dabo.training.collect.layers import CohortConvolution
from dabo.training.collect.space import uniform

SIDE, PIXELS, HELD_OUT = 12, 144, 320
AUGMENTATION = {"augmentation": Knob(uniform(0.0, 1.0), (0.0, 0.0, 0.3, 0.6), 1.5)}


@cache
def photographs() -> np.ndarray:
    """[2, rows, columns, 3], from 0 to 1."""
    return np.array(load_sample_images().images) / 255


def _warped(originals: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Each under its own random affine map, on the common canvas."""
    count, side, _ = originals.shape
    grid = np.mgrid[:SIDE, :SIDE].reshape(2, -1) - (SIDE - 1) / 2
    maps = np.eye(2) + rng.normal(0, 0.12 * strength, (count, 2, 2))
    places = maps @ grid + rng.normal(0, 0.8 * strength, (count, 2, 1))
    rows, columns = (places * side / 10 + (side - 1) / 2).transpose(1, 0, 2)
    which = np.arange(count)[:, None].repeat(PIXELS, 1)
    return ndimage.map_coordinates(originals, [which, rows, columns], order=1)


def glyphs(classes: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An invented alphabet of three curved strokes a letter."""
    along = np.linspace(0, 1, 12)[:, None]
    start, bend, end = rng.uniform(0.5, 8.5, (3, classes, 3, 1, 2))
    ink = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
    pixels = np.mgrid[:10, :10].reshape(2, -1).T
    distances = np.square(ink.reshape(classes, -1, 1, 2) - pixels).sum(-1).min(1)
    labels = rng.integers(classes, size=count)
    letters = np.exp(-distances / 0.7).reshape(classes, 10, 10)
    return _warped(letters[labels], rng.uniform(0.6, 1.3), rng), labels


def _digits(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    images, labels = load_digits(return_X_y=True)
    order = rng.permutation(len(labels))
    rows = np.concatenate([order[:HELD_OUT], np.resize(order[HELD_OUT:], count - HELD_OUT)])
    return _warped(images[rows].reshape(-1, 8, 8) / 16, rng.uniform(0, 1.2), rng), labels[rows]


def _scenes(classes: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Crops of a photograph. The class is the place that they are taken near."""
    photograph = ndimage.uniform_filter(photographs()[0].mean(-1), 4)[::4, ::4]
    reach, labels = int(rng.integers(3, 7)), rng.integers(classes, size=count)
    places = rng.integers(0, np.array(photograph.shape) - SIDE - reach, (classes, 2))
    rows, columns = (places[labels] + rng.integers(reach, size=(count, 2))).T
    crops = np.lib.stride_tricks.sliding_window_view(photograph, (SIDE, SIDE))[rows, columns]
    return crops.reshape(count, -1), labels


def draw_images(
    rng: np.random.Generator, sizes: tuple[int, ...] = (300, 800, 2000, 6000)
) -> tuple[np.ndarray, np.ndarray, int]:
    """[examples, PIXELS], their labels and the number of classes. Some labels may be wrong."""
    kind = pick(("digits", "digits", "glyphs", "glyphs", "scenes"), rng)
    count, classes = HELD_OUT + pick(sizes, rng), pick((8, 16, 24), rng)
    if kind == "digits":
        (images, labels), classes = _digits(count, rng), 10
    else:
        images, labels = (glyphs if kind == "glyphs" else _scenes)(classes, count, rng)
    images = (images - images.mean()) / images.std()
    images += rng.normal(0, pick((0.05, 0.2, 0.4, 0.7), rng), images.shape)
    wrong = rng.random(count) < pick((0, 0, 0, 0.05, 0.25), rng)
    wrong[:HELD_OUT] = False
    return images, np.where(wrong, rng.integers(classes, size=count), labels), classes


def examples(task: Task, *arrays: np.ndarray) -> LabelledData:
    """With a part of the held-out images, for a model whose validation would outweigh training."""
    return LabelledData(task, 128, *(values[HELD_OUT - 128 :] for values in arrays))


def as_patches(side: int) -> nn.Module:
    """Reorders the pixels so that those of a square patch lie together."""
    across = SIDE // side
    order = torch.arange(PIXELS).view(across, side, across, side).transpose(1, 2).flatten()
    return Apply(lambda images: images[..., order])


class Augment(nn.Module):
    """In training, shifts a share of the images by a pixel, and adds noise."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.strength = task["augmentation"] if task.most("augmentation") else None
        pixels = torch.arange(PIXELS).view(SIDE, SIDE)
        moves = [(down, right) for down in (0, -1, 1) for right in (0, -1, 1)]
        self.shifts = torch.stack([pixels.roll(move, (0, 1)).flatten() for move in moves])

    def forward(self, images: Tensor) -> Tensor:
        if not self.training or self.strength is None:
            return images
        shape = images.shape[:2]
        moves = torch.randint(len(self.shifts), shape) * (torch.rand(shape) < self.strength[:, 0])
        shifted = images.gather(2, self.shifts[moves])
        return shifted.addcmul(torch.randn_like(shifted), self.strength, value=0.5)


class ConvolutionalNetwork(nn.Module):
    def __init__(self, task: Task, classes: int) -> None:
        super().__init__()
        width = task.most("width")
        self.features = 16 * 2 * width
        self.backbone = nn.Sequential(
            Apply(lambda images: images[..., None]),
            CohortConvolution(task.runs, 1, width, SIDE, stride=1),
            CohortConvolution(task.runs, width, 2 * width, SIDE - 2, stride=2),
            nn.Flatten(2),
        )
        self.augment = Augment(task)
        self.head = nn.Sequential(Dropout(task), linear(task, self.features, classes, 0.5))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(self.augment(images)))
