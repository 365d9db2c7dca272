"""The standard library's code and prose, as windows of letters or as words."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from dabo.training.collect.dense.knobs import pick
from dabo.training.collect.text import source_files

ALPHABET = " abcdefghijklmnopqrstuvwxyz_.,()=:'\"#0"
UNKNOWN, VOCABULARY, CONTEXT = len(ALPHABET), 40, 16
PROSE = "pydoc_data"
PRETRAINING = ("asyncio", "logging", "multiprocessing", "importlib")
CODE = ("email", "xml", "http", "unittest", "urllib", "argparse", "tarfile", "_pydecimal")


@cache
def _text(package: str) -> str:
    text = " ".join(source_files(package)).lower()
    text = re.sub(r"\\n'\s+'", " ", text)  # some versions keep the prose as one literal a line
    return " ".join(re.sub(r"\d", "0", text).split())


@cache
def _windows(package: str) -> np.ndarray:
    codes = {letter: code for code, letter in enumerate(ALPHABET)}
    tokens = np.array([codes.get(letter, UNKNOWN) for letter in _text(package)])
    return tokens[: len(tokens) - len(tokens) % (CONTEXT + 1)].reshape(-1, CONTEXT + 1)


def windows(packages: Sequence[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """At most [count, CONTEXT + 1], in random order."""
    return rng.permutation(np.concatenate([_windows(package) for package in packages]))[:count]


def draw_windows(rng: np.random.Generator, sizes: Sequence[int]) -> np.ndarray:
    return windows([pick((*CODE, PROSE, PROSE, PROSE), rng)], pick(sizes, rng), rng)


def words(packages: Sequence[str], vocabulary: int) -> list[np.ndarray]:
    """Each package's words, as ranks among the commonest. The others are left out."""
    found = [re.findall(r"[a-z]{2,}", _text(package)) for package in packages]
    common = Counter(word for own in found for word in own).most_common(vocabulary)
    ranks = {word: rank for rank, (word, _) in enumerate(common)}
    return [np.array([ranks[word] for word in own if word in ranks]) for own in found]
