"""The base models that families fine-tune, adapt or distil. Each process trains them once."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.dense import images, texts
from dabo.training.collect.dense.knobs import fixed
from dabo.training.collect.dense.models import TokenModel
from dabo.training.collect.dense.task import LabelledData, Task
from dabo.training.collect.space import Config

LANGUAGE = {"width": 24, "depth": 1, "activation": "gelu"}
VISION = {"width": 8}
LANGUAGE_KNOBS = {name: fixed(value) for name, value in LANGUAGE.items()}
VISION_KNOBS = {name: fixed(value) for name, value in VISION.items()}
UPDATES = 1200
RECIPE = {"lr": 0.012, "warmup": 0.05, "schedule": "cosine", "weight_decay": 0.05, "epochs": 1}


def train_one(
    config: Config, updates: int, build: Callable[[Task], tuple[nn.Module, LabelledData]]
) -> nn.Module:
    """A cohort of one, on the CPU. It leaves the recorded task's random numbers as they were."""
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        whole = RECIPE | {"batch_size": 32} | config
        task = Task([whole], "val_loss", 32 * updates, np.random.default_rng(0))
        model, examples = build(task)
        list(task.fit(model, examples))
    return model.requires_grad_(False)


def outputs_of(model: nn.Module, inputs: np.ndarray) -> Tensor:
    """Of a cohort of one."""
    with torch.device("cpu"):
        given = torch.as_tensor(inputs)
        return model((given.float() if given.is_floating_point() else given)[None])[0]


def copy_weights(source: nn.Module, cohort: nn.Module) -> None:
    for original, copies in zip(source.parameters(), cohort.parameters(), strict=True):
        copies.detach().copy_(original.to(copies.device))


@cache
def language_base() -> nn.Module:
    def build(task: Task) -> tuple[nn.Module, LabelledData]:
        tokens = texts.windows(texts.PRETRAINING, 50_000, task.rng)
        model = TokenModel(task, texts.VOCABULARY, texts.CONTEXT)
        return model, LabelledData(task, 8, tokens[:, :-1], tokens[:, 1:])

    return train_one(LANGUAGE, UPDATES, build)


def language_model(task: Task) -> TokenModel:
    model = TokenModel(task, texts.VOCABULARY, texts.CONTEXT)
    copy_weights(language_base(), model)
    return model


@cache
def vision_backbone() -> nn.Module:
    def build(task: Task) -> tuple[nn.Module, LabelledData]:
        pictures, labels = images.glyphs(64, 12_000, task.rng)
        pictures = (pictures - pictures.mean()) / pictures.std()
        return images.ConvolutionalNetwork(task, 64), LabelledData(task, 8, pictures, labels)

    return train_one(VISION | {"augmentation": 0.5}, UPDATES, build).get_submodule("backbone")
