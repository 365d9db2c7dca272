"""Families that start from a trained model: fine-tuning, adapters and distillation."""

import torch
from torch import Tensor, nn

from dabo.training.collect.dense import images, measures, pretrained, texts
from dabo.training.collect.dense.family import MOSTLY_ADAM, MOSTLY_SGD, family
from dabo.training.collect.dense.knobs import (
    DROPOUT,
    PERCEPTRON,
    SMOOTHING,
    TRANSFORMER,
    Knob,
    fixed,
)
from dabo.training.collect.dense.models import (
    BatchedPerceptron,
    Dropout,
    LowRank,
    TokenModel,
    linear,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task
from dabo.training.collect.dense.texts import CONTEXT, VOCABULARY
from dabo.training.collect.layers import CohortLinear
from dabo.training.collect.space import choice, logarithmic, uniform

TEXT = pretrained.LANGUAGE_KNOBS | {"dropout": Knob(uniform(0.0, 0.4), (0.0, 0.0, 0.1), 1.5)}
BACKBONE = {"backbone_lr_ratio": Knob(logarithmic(0.01, 2.0), (0.1, 1.0, 1.0), 1.5)}
DISTILLATION = {
    "temperature": Knob(logarithmic(0.5, 10.0), (1.0, 2.0, 4.0), 3.0),
    "teacher_weight": Knob(uniform(0.0, 1.0), (0.5, 0.9), 3.0),
}
LONGEST_PROMPT = 8
FINE_TUNING = {"optimisers": MOSTLY_ADAM, "reports": (10, 22), "batch": 4, "updates": 150}


@family(
    2e-3, measures.TOKENS, TEXT | {"init_scale": fixed(1.0)}, count=5, siblings=True, **FINE_TUNING
)
def domain_adaptation(task: Task) -> Reports:
    """All of the language model, on a little text of another kind."""
    tokens = texts.draw_windows(task.rng, (200, 400, 1000, 5000))
    examples = LabelledData(task, 32, tokens[:, :-1], tokens[:, 1:])
    return task.fit(pretrained.language_model(task), examples)


@family(
    6e-3,
    measures.TOKENS,
    TEXT
    | {
        "rank": Knob(choice(1, 2, 4, 8, 16), (4, 8), 4.0),
        "lora_alpha": Knob(logarithmic(1.0, 64.0), (8.0, 16.0), 3.0),
    },
    count=8,
    siblings=True,
    **FINE_TUNING,
)
def low_rank_adapters(task: Task) -> Reports:
    tokens = texts.draw_windows(task.rng, (250, 600, 5000))
    model, everywhere = pretrained.language_model(task).requires_grad_(False), task.pick(0, 1)
    for block in model.get_submodule("1.blocks").children():
        for name in ("project", "feed.2" if everywhere else "merge"):
            frozen = block.get_submodule(name)
            assert isinstance(frozen, CohortLinear)
            block.set_submodule(name, LowRank(task, frozen, *frozen.weight.shape[1:]))
    return task.fit(model, LabelledData(task, 32, tokens[:, :-1], tokens[:, 1:]))


class Prompted(nn.Module):
    """Learned vectors take the place of a window's first tokens. A new head predicts those
    after the longest prompt."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.embedding, self.body, _ = pretrained.language_model(task).requires_grad_(False)
        self.head = linear(task, task.most("width"), VOCABULARY, 0.3)
        start = torch.randn(task.runs, CONTEXT, task.most("width")) * task["init_scale"]
        self.prompt = nn.Parameter(start)
        self.prompted = (torch.arange(CONTEXT) < task["prompt_length"])[..., None]

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.embedding(tokens).unflatten(1, (-1, CONTEXT))
        states = self.body(self.prompt[:, None].where(self.prompted, states).flatten(1, 2))
        return self.head(states.unflatten(1, (-1, CONTEXT))[:, :, LONGEST_PROMPT:].flatten(1, 2))


@family(
    0.03,
    measures.TOKENS,
    TEXT | SMOOTHING | {"prompt_length": Knob(uniform(1, LONGEST_PROMPT), (4, 6, 8), 3.0)},
    count=4,
    held_out=True,
    siblings=True,
    **FINE_TUNING | {"updates": 200},
)
def prompt_tuning(task: Task) -> Reports:
    tokens = texts.draw_windows(task.rng, (200, 600, 5000))
    examples = LabelledData(task, 64, tokens[:, :-1], tokens[:, LONGEST_PROMPT + 1 :])
    return task.fit(Prompted(task), examples)


def _distil(task: Task, student: nn.Module, examples: LabelledData) -> Reports:
    """An example is an input, the teacher's logits and a label."""
    temperature, weight = task["temperature"], task["teacher_weight"].flatten()

    def loss() -> Tensor:
        inputs, taught, labels = examples.batch()
        logits = student(inputs)
        wanted = (taught.view_as(logits) / temperature).softmax(-1)
        soft = -(wanted * (logits / temperature).log_softmax(-1)).sum(2).mean(1)
        return task.loss(logits, labels).lerp(soft * temperature.flatten() ** 2, weight)

    inputs, _, labels = examples.validation
    return task.train(student, loss, lambda: task.measure(student(inputs), labels))


@family(
    0.02,
    measures.TOKENS,
    TRANSFORMER | DISTILLATION | {"width": fixed(8, 12, 16), "depth": fixed(1)},
    count=5,
    batch=4,
    optimisers=MOSTLY_ADAM,
    updates=250,
    reports=(15, 35),
)
def language_distillation(task: Task) -> Reports:
    tokens = texts.windows([task.pick(*texts.PRETRAINING)], task.pick(250, 800, 3000), task.rng)
    taught = pretrained.outputs_of(pretrained.language_base(), tokens[:, :-1])
    examples = LabelledData(task, 32, tokens[:, :-1], taught.view(len(tokens), -1), tokens[:, 1:])
    return _distil(task, TokenModel(task, VOCABULARY, CONTEXT), examples)


@family(8e-3, measures.CLASSES, PERCEPTRON | DROPOUT | DISTILLATION, count=5, batch=16, updates=300)
def image_distillation(task: Task) -> Reports:
    """A convolutional teacher that saw all the images, and a perceptron that sees some."""
    pictures, labels, classes = images.draw_images(task.rng, (4000,))
    teacher = pretrained.train_one(
        pretrained.VISION,
        300,
        lambda one: (
            images.ConvolutionalNetwork(one, classes),
            LabelledData(one, images.HELD_OUT, pictures, labels),
        ),
    )
    seen = slice(images.HELD_OUT + task.pick(400, 1500, 4000))
    taught = pretrained.outputs_of(teacher, pictures[seen])
    examples = LabelledData(task, images.HELD_OUT, pictures[seen], taught, labels[seen])
    return _distil(task, BatchedPerceptron(task, images.PIXELS, classes), examples)


@family(
    4e-3,
    measures.CLASSES,
    pretrained.VISION_KNOBS | BACKBONE | DROPOUT | SMOOTHING | images.AUGMENTATION,
    count=5,
    batch=8,
    updates=160,
    optimisers=(*MOSTLY_SGD, *MOSTLY_ADAM),
    reports=(10, 22),
    varied_lengths=1,
    siblings=True,
)
def image_finetuning(task: Task) -> Reports:
    *data, classes = images.draw_images(task.rng, (100, 300, 1000, 3000))
    model = images.ConvolutionalNetwork(task, classes)
    pretrained.copy_weights(pretrained.vision_backbone(), model.backbone)
    shares = {"backbone": task["backbone_lr_ratio"]}
    return task.fit(model, images.examples(task, *data), shares=shares)


@family(8e-3, measures.CLASSES, DROPOUT | SMOOTHING, count=6, batch=16, updates=400)
def linear_probe(task: Task) -> Reports:
    pictures, labels, classes = images.draw_images(task.rng, (150, 500, 3000))
    features = pretrained.outputs_of(pretrained.vision_backbone(), pictures)
    model = nn.Sequential(Dropout(task), linear(task, features.shape[1], classes, 0.3))
    return task.fit(model, LabelledData(task, images.HELD_OUT, features / features.std(), labels))


FAMILIES = [
    domain_adaptation,
    low_rank_adapters,
    prompt_tuning,
    language_distillation,
    image_distillation,
    image_finetuning,
    linear_probe,
]
