"""Earlier runs for a batch of tasks, with a likeness that runs from the same to reversed.

A relative begins as one of its task's kin, whichever prior drew those. Its optimum is moved, some
of its keys are lost, its time is warped, and its results are mixed with another landscape's.
"""

from dataclasses import replace

import torch
from torch import Tensor

from dabo._models.dapfn.hindsight import lessons_of
from dabo._models.dapfn.memory import Lessons, Surrogates
from dabo._models.dapfn.network import DAPFN
from dabo._models.dapfn.recall import TIMES
from dabo._models.dapfn.tokens import normal_rank
from dabo.training.priors.halving import successive_halving
from dabo.training.priors.landscapes import Landscape, blend, standardise
from dabo.training.priors.tasks import Tasks
from dabo.training.rng import BatchRng

MOST_RUNS = 10
PROBES = 48
"""Fewer than a search asks about: reading the runs is most of a batch's cost."""


def draw_kin(rng: BatchRng) -> list[int]:
    """How many trials each earlier run has."""
    return [8 * rng.count(2, 10)] * rng.count(1, MOST_RUNS)


def with_relatives(
    tasks: Tasks, kin: list[int], times: Tensor, started: int, network: DAPFN, rng: BatchRng
) -> Tasks:
    """The rows of the `kin` become earlier runs. Those that the runs speak for come first."""
    pool, runs = tasks.configs.shape[1] - sum(kin), len(kin)
    configs, curves = (
        part[:, pool:].unflatten(1, (runs, -1)) for part in (tasks.configs, tasks.curves)
    )
    tasks = tasks.select(torch.arange(pool).expand(rng.tasks, -1))
    configs = _moved(tasks.configs, configs, rng).flatten(0, 1)
    lessons = lessons_of(network, configs, *_searched(curves.flatten(0, 1), times, rng), PROBES)
    memory = Surrogates(_estranged(lessons, runs, rng)).memory(tasks.configs)

    results = normal_rank(tasks.curves.nan_to_num(1e30, 1e30, 1e30).amin(-1))[..., None]
    truth = (standardise(memory.hints[..., 0].mT) * standardise(results)).mean(1)
    favoured = standardise(memory.hints[..., 0].mean(1))
    favoured = favoured + rng.normal((pool,)) * rng.log_uniform(0.1, 3, (1,))
    late = favoured.argsort(1).argsort(1) >= 2 * started
    order = (late + rng.uniform(shape=(pool,))).argsort(1)
    return replace(tasks, memory=memory, likeness=truth).select(order)


def _estranged(lessons: Lessons, runs: int, rng: BatchRng) -> Lessons:
    likeness = _likeness(runs, rng)  # [tasks, runs, 1]
    # Earlier runs are often more like each other than like the new one.
    probes = lessons.configs.unflatten(0, (-1, runs)).flatten(1, 2)
    shared, own = Landscape(rng, probes).fields(1 + runs).split([1, runs], -1)
    other = blend(shared, own, rng.uniform() * rng.flip(0.7)).unflatten(1, (runs, -1))
    other = other.diagonal(dim1=1, dim2=3).mT[..., None]  # each run's field at its own probes
    scores = lessons.scores.unflatten(0, (-1, runs))
    scores = blend(scores, other * scores.std(2, keepdim=True), likeness[..., None])
    precedents = lessons.precedents.unflatten(0, (-1, runs))
    foreign = rng.uniform(shape=(runs, 1)) > 0.2 + 0.75 * likeness.abs()
    precedents = torch.where(foreign[..., None], precedents.roll(1, 0), precedents)
    return replace(lessons, scores=scores.flatten(0, 1), precedents=precedents.flatten(0, 1))


def _likeness(runs: int, rng: BatchRng) -> Tensor:
    each = (runs, 1)
    related = 1 - rng.log_uniform(0.005, 0.6) * rng.uniform(0.4, 1.2, each)
    kind = torch.where(rng.flip(0.5), rng.uniform(), rng.uniform(shape=each))
    return torch.where(kind < 0.09, -related, torch.where(kind < 0.24, 0, related))


def _moved(pool: Tensor, configs: Tensor, rng: BatchRng) -> Tensor:
    """[tasks, runs, trials, columns]"""
    runs, columns = configs.shape[1], configs.shape[-1]
    shift = rng.normal((1, 1, columns)) * rng.uniform(shape=(1, 1, 1))
    shift = (shift + rng.normal((runs, 1, columns))) * rng.log_uniform(0.01, 0.25, (1, 1, 1))
    lost = rng.uniform(shape=(runs, 1, columns)) < rng.uniform(-1, 0.5, (1, 1, 1))
    return (configs + shift).clamp(-0.5, 0.5) * (pool != 0).any(1)[:, None, None] * ~lost


def _searched(curves: Tensor, times: Tensor, rng: BatchRng) -> tuple[Tensor, Tensor]:
    """What a search would have left of whole `curves` [runs, trials, points], and its lengths."""
    each = BatchRng(len(curves), rng.generator)
    lengths = successive_halving(curves.nan_to_num(1e30, 1e30, 1e30), each)
    finished = torch.arange(curves.shape[1]) < each.log_uniform(0.8, 6, (1,))
    lengths = lengths.masked_fill(finished | each.flip(0.1, (1,)), len(times))
    shares = TIMES ** (each.normal((1,)) * each.uniform(0, 0.4, (1,))).exp()
    points = torch.searchsorted(times, shares - 1e-6).clamp(max=len(times) - 1)[:, None]
    kept = curves.gather(-1, points.expand(-1, curves.shape[1], -1))
    return kept, (points < lengths[..., None]).sum(-1).clamp(min=1)
