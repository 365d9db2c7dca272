"""Published pretrained models, and what their frozen layers make of texts and images."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dabo.errors import DaboError
from dabo.training.collect.text import docstrings, source_files

MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-18"
_CHUNK = 128


@cache
def load(name: str, loader: str = "AutoModel") -> Any:
    """With one of the loaders in `transformers`."""
    import transformers

    try:
        with torch.device("cpu"), torch.random.fork_rng(devices=[]):
            loaded = getattr(transformers, loader).from_pretrained(name)
    except OSError as error:
        reason = str(error).partition("\n")[0]
        raise DaboError(f"cannot load the pretrained model {name}: {reason}") from None
    return loaded.eval().requires_grad_(False) if isinstance(loaded, torch.nn.Module) else loaded


def labelled_lines(
    kind: str, packages: Sequence[str], count: int, rng: np.random.Generator
) -> tuple[list[str], np.ndarray]:
    """At most `count` lines of one kind, and which package each is from."""
    lines = [(line, at) for at, package in enumerate(packages) for line in _lines(kind, package)]
    texts, labels = zip(*(lines[row] for row in rng.permutation(len(lines))[:count]), strict=True)
    return list(texts), np.array(labels)


def _lines(kind: str, package: str) -> list[str]:
    if kind == "docstrings":
        return sorted({text.splitlines()[0] for text in docstrings(package)})
    lines = {line.strip() for source in source_files(package) for line in source.splitlines()}
    opening = {"comments": "# ", "signatures": "def ", "code": "self."}[kind]
    return sorted(line for line in lines if line.startswith(opening) and len(line) > 20)


def encode_texts(texts: list[str], tokens: int) -> Tensor:
    """What enters MiniLM's last attention projection at the first token: [texts, 2, width]."""
    encoder, tokenizer = load(MINILM), load(MINILM, "AutoTokenizer")
    seen: list[Tensor] = []

    def keep(_: Any, inputs: Sequence[Tensor]) -> None:
        seen.append(torch.stack([states[:, 0] for states in inputs], 1))

    projection = encoder.encoder.layer[-1].attention.output
    with torch.device("cpu"), projection.register_forward_pre_hook(keep):
        given = tokenizer(
            texts, padding=True, truncation=True, max_length=tokens, return_tensors="pt"
        )
        for at in range(0, len(texts), _CHUNK):
            encoder(**{key: values[at : at + _CHUNK] for key, values in given.items()})
    return torch.cat(seen)


def encode_images(images: np.ndarray) -> Tensor:
    """ResNet-18's pooled features of grey [images, side, side], enlarged to 32 pixels."""
    with torch.device("cpu"):
        enlarged = functional.interpolate(torch.tensor(images).float()[:, None], 32, mode="bicubic")
        parts = enlarged.expand(-1, 3, -1, -1).split(_CHUNK)
        return torch.cat([load(RESNET)(part).pooler_output.flatten(1) for part in parts])
