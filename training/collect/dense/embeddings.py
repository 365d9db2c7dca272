"""Families that learn embeddings: recommenders, word vectors and knowledge graphs."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from dabo.training.collect.dense import measures, texts
from dabo.training.collect.dense.family import MOSTLY_ADAM, family
from dabo.training.collect.dense.knobs import DROPOUT, PERCEPTRON, SMOOTHING, TRANSFORMER, Knob
from dabo.training.collect.dense.models import (
    BatchedPerceptron,
    Dropout,
    Embedding,
    Masked,
    TokenModel,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task, tensor
from dabo.training.collect.space import logarithmic, uniform

HELD_OUT = 400
SPARSE = ("adam", "adam", "adamw", "adamw", "adagrad", "adagrad", "rmsprop")
FACTORS = {
    "embedding_size": Knob(logarithmic(2, 24), (8, 16), 4.0),
    "l2_penalty": Knob(logarithmic(1e-5, 0.3), (0.0, 1e-3, 0.01), 3.0),
    "dropout": Knob(uniform(0.0, 0.5), (0.0,), 0.7),
}
NEGATIVES = {"negatives": Knob(logarithmic(1, 8), (1, 4), 3.0)}


class Factors(nn.Module):
    """Scores items against the product of a query's embeddings."""

    def __init__(self, task: Task, queries: tuple[int, ...], items: int) -> None:
        super().__init__()
        size, scale = task.most("embedding_size"), 0.25 * len(queries)
        self.queries = nn.ModuleList(Embedding(task, count, size, scale) for count in queries)
        self.items, self.weight = Embedding(task, items, size, 0.25), task["l2_penalty"].flatten()
        self.kept = nn.Sequential(Masked(task, "embedding_size"), Dropout(task))

    def ask(self, queries: Tensor) -> Tensor:
        first, *others = (table(queries[..., at]) for at, table in enumerate(self.queries))
        return self.kept(first * others[0] if others else first)

    def forward(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """[runs, batch, items] of scores, and each run's penalty."""
        asked, offered = self.ask(queries), self.items(items).unflatten(1, items.shape[1:])
        size = asked.square().sum(2).mean(1) + offered.square().sum(3).mean((1, 2))
        return (asked[:, :, None] * offered).sum(3), self.weight * size


def _tastes(task: Task, rows: int, columns: int) -> np.ndarray:
    """A matrix of low rank and unit variance."""
    rank = task.pick(2, 3, 6)
    left = task.rng.normal(size=(rows, rank)) * task.rng.uniform(0.7, 1) ** np.arange(rank)
    matrix = left @ task.rng.normal(size=(rank, columns))
    return matrix / matrix.std()


def _favourites(task: Task, logits: np.ndarray, count: int) -> np.ndarray:
    """Distinct cells, the higher the likelier, as [count, axes] in random order."""
    best = (logits + task.rng.gumbel(size=logits.shape)).ravel().argsort()[-count:]
    return np.stack(np.unravel_index(task.rng.permutation(best), logits.shape), 1)


def _rank(task: Task, cells: np.ndarray, shape: tuple[int, ...], loss_name: str) -> Reports:
    """Learns to put a cell's last index above random ones, given its others."""
    examples = LabelledData(task, HELD_OUT, cells[:, :-1], cells[:, -1])
    model, used = Factors(task, shape[:-1], shape[-1]), task.mask("negatives")

    def loss() -> Tensor:
        queries, items = examples.batch()
        others = torch.randint(shape[-1], (*items.shape, used.shape[2]))
        scores, penalty = model(queries, torch.cat([items[..., None], others], 2))
        true, false = scores[..., :1], scores[..., 1:]
        if loss_name == "logistic":
            each = functional.softplus(-true) / task["negatives"] + functional.softplus(false)
        elif loss_name == "hinge":
            each = (task["margin"] + false - true).relu() / task["negatives"]
        else:
            each = functional.softplus(false - true) / task["negatives"]
        return (each * used).sum(2).mean(1) + penalty

    trained = np.zeros(shape)
    if loss_name != "logistic":  # a word may follow another again, but a cell is chosen only once
        trained[*cells[HELD_OUT:].T] = 1
    known, (queries, items) = tensor(1e6 * trained[*cells[:HELD_OUT, :-1].T]), examples.validation
    return task.train(
        model, loss, lambda: task.measure(model.ask(queries) @ model.items.table.mT - known, items)
    )


@family(
    0.03,
    ("val_rmse", "val_rmse", "val_mae"),
    FACTORS,
    count=8,
    batch=64,
    optimisers=SPARSE,
    siblings=True,
)
def matrix_factorisation(task: Task) -> Reports:
    users, items = task.pick(80, 140), task.pick(60, 90)
    cells = _favourites(task, np.zeros((users, items)), int(users * items * task.pick(0.4, 0.7)))
    ratings = _tastes(task, users, items)[*cells.T, None]
    ratings += task.rng.normal(0, task.pick(0.1, 0.3, 0.6), ratings.shape)
    examples = LabelledData(task, HELD_OUT, cells[:, :1], cells[:, 1:], ratings)
    model = Factors(task, (users,), items)

    def loss() -> Tensor:
        *cell, wanted = examples.batch()
        scores, penalty = model(*cell)
        return task.loss(scores, wanted) + penalty

    *asked, given = examples.validation
    return task.train(model, loss, lambda: task.measure(model(*asked)[0], given))


@family(
    0.03, measures.RANKS, FACTORS | NEGATIVES, count=5, batch=64, updates=400, optimisers=SPARSE
)
def pairwise_ranking(task: Task) -> Reports:
    """Bayesian personalised ranking, from which items users chose."""
    shape = task.pick(80, 150), task.pick(100, 160)
    logits = task.pick(1.5, 3) * _tastes(task, *shape) + task.rng.normal(0, 0.5, shape[1])
    cells = _favourites(task, logits, HELD_OUT + shape[0] * task.pick(10, 20))
    return _rank(task, cells, shape, "pairwise")


@family(0.03, measures.RANKS, FACTORS | NEGATIVES, count=5, batch=64, optimisers=SPARSE)
def word_vectors(task: Task) -> Reports:
    """Skip-gram with negative sampling."""
    (words,) = texts.words([task.pick(texts.PROSE, *texts.CODE)], 160)
    gaps = range(1, task.pick(2, 3))
    pairs = np.concatenate([np.stack([words[:-gap], words[gap:]], 1) for gap in gaps])
    cells = task.rng.permutation(pairs)[: task.pick(2500, 50_000)]
    return _rank(task, cells, (160, 160), "logistic")


@family(
    0.07,
    measures.RANKS,
    FACTORS | NEGATIVES | {"margin": Knob(logarithmic(0.1, 10.0), (1.0,), 3.0)},
    count=5,
    batch=64,
    optimisers=SPARSE,
)
def knowledge_graph(task: Task) -> Reports:
    """DistMult: which entity a head and a relation lead to."""
    entities, relations, rank = task.pick(60, 100), task.pick(3, 8), task.pick(3, 6)
    heads, tails = task.rng.normal(size=(2, entities, rank))
    kinds = task.rng.normal(0.5, 0.7, (relations, rank))
    logits = np.einsum("hk,rk,tk->hrt", heads, kinds, tails)
    logits = 3 * logits / logits.std(2, keepdims=True)
    cells = _favourites(task, logits, HELD_OUT + entities * relations * task.pick(2, 5))
    return _rank(task, cells, logits.shape, "hinge")


@family(
    0.015,
    (*measures.RANKS, "val_loss"),
    TRANSFORMER | SMOOTHING,
    batch=6,
    updates=280,
    optimisers=MOSTLY_ADAM,
    reports=(15, 35),
)
def next_item(task: Task) -> Reports:
    """A transformer predicts a session's next item, which the last two make likely."""
    items, count = 64, 64 + task.pick(150, 600, 5000)
    last, earlier = (task.rng.uniform(1, 2.5) * _tastes(task, items, items) for _ in range(2))
    chosen = list(task.rng.integers(items, size=(2, count)))
    for _ in range(7):
        logits = last[chosen[-1]] + earlier[chosen[-2]] / 2
        chosen.append((logits + task.rng.gumbel(size=logits.shape)).argmax(1))
    sessions = np.stack(chosen, 1)
    examples = LabelledData(task, 64, sessions[:, :-1], sessions[:, 1:])
    return task.fit(TokenModel(task, items, context=8), examples)


class DeepFactorisationMachine(nn.Module):
    def __init__(self, task: Task, fields: int, values: int) -> None:
        super().__init__()
        size = task.most("embedding_size")
        table = Embedding(task, fields * values, size, 0.1)
        self.embedding = nn.Sequential(table, Masked(task, "embedding_size"))
        self.deep = BatchedPerceptron(task, fields * size, 1)

    def forward(self, rows: Tensor) -> Tensor:
        vectors = self.embedding(rows).unflatten(1, rows.shape[1:])
        pairs = (vectors.sum(2).square() - vectors.square().sum(2)).sum(2, keepdim=True) / 2
        return functional.pad(pairs + self.deep(vectors.flatten(2)), (1, 0))


@family(
    0.01,
    ("val_auc", "val_loss"),
    PERCEPTRON | DROPOUT | {"embedding_size": Knob(logarithmic(2, 12), (4, 8), 3.0)},
    count=4,
    batch=32,
    updates=280,
    optimisers=SPARSE,
    varied_lengths=0.5,
    held_out=True,
    reports=(15, 35),
)
def click_prediction(task: Task) -> Reports:
    fields, values, count = task.pick(4, 6), task.pick(15, 40), 1000 + task.pick(2000, 6000, 30_000)
    popularity = 1 / np.arange(1, values + 1)
    rows = task.rng.choice(values, (count, fields), p=popularity / popularity.sum())
    logits = task.rng.normal(0, 0.5, (fields, values))[np.arange(fields), rows].sum(1) - 1
    for field in range(fields - 1):
        logits += 0.7 * _tastes(task, values, values)[rows[:, field], rows[:, field + 1]]
    clicks = task.rng.random(count) < expit(logits)
    examples = LabelledData(task, 600, rows + values * np.arange(fields), clicks)
    return task.fit(DeepFactorisationMachine(task, fields, values), examples)


FAMILIES = [
    matrix_factorisation,
    pairwise_ranking,
    word_vectors,
    knowledge_graph,
    next_item,
    click_prediction,
]
