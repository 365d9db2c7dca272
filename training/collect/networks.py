"""Feed-forward and recurrent classifiers, tuned over narrow and very wide optimiser ranges."""

import itertools
import math
from collections.abc import Iterator
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.data import Split, draw_classification
from dabo.training.collect.space import Config, Domain, choice, logarithmic, uniform

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU}
CELLS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
COSINE_STEPS = 50


class NetworkWorkload:
    """The optimiser's search space and the training loop, which both kinds of network share."""

    modes = MappingProxyType({"val_loss": "min", "val_accuracy": "max"})

    def __init__(self, data: Split, rng: np.random.Generator, examples_per_step: int) -> None:
        self.data = data
        self.examples_per_step = examples_per_step
        self.optimiser = str(rng.choice(["sgd", "adam"]))
        self.wide = bool(rng.random() < 0.4)
        self.cosine = bool(rng.random() < 0.5)

    def build(self, config: Config) -> nn.Module:
        raise NotImplementedError

    def optimiser_space(self, scale: float = 1) -> dict[str, Domain]:
        typical_rate = scale * (0.03 if self.optimiser == "sgd" else 0.003)
        reach = 1000 if self.wide else 25
        space = {
            "lr": logarithmic(typical_rate / reach, typical_rate * reach),
            "one_minus_momentum": logarithmic(0.01, 0.9),
            "weight_decay": logarithmic(1e-6, 3.0 if self.wide else 0.05),
        }
        adam = {"one_minus_beta2": logarithmic(1e-4, 0.5), "eps": logarithmic(1e-9, 10.0)}
        return space | adam if self.optimiser == "adam" and self.wide else space

    def build_optimiser(self, model: nn.Module, config: Config) -> torch.optim.Optimizer:
        shared = {"lr": config["lr"], "weight_decay": config["weight_decay"], "fused": True}
        momentum = 1 - config["one_minus_momentum"]
        if self.optimiser == "sgd":
            return torch.optim.SGD(model.parameters(), momentum=momentum, **shared)
        betas = (momentum, 1 - config.get("one_minus_beta2", 0.001))
        eps = config.get("eps", 1e-8)
        return torch.optim.Adam(model.parameters(), betas=betas, eps=eps, **shared)

    def train(self, config: Config, seed: int) -> Iterator[list[float]]:
        torch.manual_seed(seed)
        model = self.build(config)
        optimiser = self.build_optimiser(model, config)
        inputs, labels = map(torch.from_numpy, (self.data.train_inputs, self.data.train_labels))
        for step in itertools.count():
            if self.cosine:
                decay = (1 + math.cos(math.pi * min(step / COSINE_STEPS, 1))) / 2
                optimiser.param_groups[0]["lr"] = config["lr"] * decay
            model.train()
            updates = max(1, round(self.examples_per_step / config["batch_size"]))
            for rows in torch.randint(len(labels), (updates, config["batch_size"])):
                optimiser.zero_grad()
                functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
                optimiser.step()
            yield self.validate(model)

    @torch.no_grad()
    def validate(self, model: nn.Module) -> list[float]:
        logits = model.eval()(torch.from_numpy(self.data.valid_inputs))
        labels = torch.from_numpy(self.data.valid_labels)
        accuracy = (logits.argmax(1) == labels).float().mean().item()
        return [functional.cross_entropy(logits, labels).item(), accuracy]


class Perceptron(NetworkWorkload):
    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(draw_classification(rng), rng, examples_per_step=256)
        self.name = f"mlp_{self.data.name}_{self.optimiser}"
        self.space = self.optimiser_space() | {
            "batch_size": logarithmic(24, 256),
            "layers": uniform(1, 3),
            "width": logarithmic(12, 96),
            "dropout": uniform(0.0, 0.7),
            "activation": choice(*(ACTIVATIONS if rng.random() < 0.4 else ["relu"])),
        }

    def build(self, config: Config) -> nn.Module:
        widths = [self.data.train_inputs.shape[1]] + [config["width"]] * config["layers"]
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise(widths):
            layers += [nn.Linear(before, after), ACTIVATIONS[config["activation"]]()]
        head = nn.Linear(widths[-1], self.data.classes)
        return nn.Sequential(*layers, nn.Dropout(config["dropout"]), head)


class Reader(nn.Module):
    def __init__(self, cell: str, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, 8)
        self.recur = CELLS[cell](8, width, batch_first=True)
        self.classify = nn.Linear(width, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.classify(self.recur(self.embed(tokens))[0].mean(1))


class Recurrent(NetworkWorkload):
    """Tells the sign of a short sequence in which each token carries a hidden score."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.vocabulary = int(rng.choice([20, 60, 200]))
        tokens = rng.integers(self.vocabulary, size=(300 + int(rng.choice([600, 4000])), 5))
        scores = rng.normal(size=self.vocabulary)[tokens].sum(1)
        scores += rng.uniform(0.5, 2.0) * rng.normal(size=len(scores))
        labels = (scores > np.median(scores)).astype(np.int64)
        data = Split("tokens", tokens[300:], labels[300:], tokens[:300], labels[:300])
        super().__init__(data, rng, examples_per_step=192)
        self.wide = bool(rng.random() < 0.7)
        self.cell = str(rng.choice(list(CELLS)))
        self.name = f"{self.cell}_{self.optimiser}"
        sizes = {"batch_size": choice(64), "width": logarithmic(8, 24)}
        self.space = self.optimiser_space(5) | sizes  # embeddings need larger steps

    def build(self, config: Config) -> nn.Module:
        return Reader(self.cell, self.vocabulary, config["width"])
