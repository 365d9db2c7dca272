"""Earlier runs for a batch of tasks, with a likeness that runs from the same to reversed.

A relative begins as one of its task's kin, whichever prior drew those. Its optimum is moved, some
of its keys are lost, its time is warped, and its curves are dealt out by another landscape. Some
stand for a smaller model, which favours the settings that learn fastest.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dabo._models.dapfn.hindsight import lessons_of
from dabo._models.dapfn.history import Memory
from dabo._models.dapfn.memory import Lessons, Surrogates
from dabo._models.dapfn.network import DAPFN
from dabo._models.dapfn.recall import TIMES
from dabo._models.dapfn.tokens import normal_rank
from dabo.training.priors.halving import ranks, successive_halving
from dabo.training.priors.landscapes import Landscape, blend, standardise
from dabo.training.priors.tasks import Tasks
from dabo.training.rng import BatchRng

MOST_RUNS = 8
PROBES = 48
"""Fewer than a search asks about: reading the runs is most of a batch's cost."""
SMALLER_SHARE = 0.3
"""Of the tasks, those whose earlier runs are of a smaller model. Half of them say so."""


class Relatives(NamedTuple):
    """What `lessons_of` reads. The runs of each task follow one another."""

    configs: Tensor
    curves: Tensor
    lengths: Tensor
    moved: Tensor


def draw_kin(rng: BatchRng) -> list[int]:
    """How many trials each earlier run has."""
    return [8 * rng.count(2, 10)] * rng.count(1, MOST_RUNS)


def with_relatives(
    tasks: Tasks, kin: list[int], times: Tensor, started: int, rng: BatchRng
) -> tuple[Tasks, Relatives]:
    """The rows of the `kin` become earlier runs. Those that the runs speak for come first."""
    pool, runs = tasks.configs.shape[1] - sum(kin), len(kin)
    configs, curves = (
        part[:, pool:].unflatten(1, (runs, -1)) for part in (tasks.configs, tasks.curves)
    )  # [tasks, runs, trials, ...]
    tasks = tasks.select(torch.arange(pool).expand(rng.tasks, -1))
    smaller = rng.flip(SMALLER_SHARE, (1,))
    configs = _moved(tasks, configs, smaller, rng)
    curves = _dealt(configs, curves, rng).flatten(0, 1)
    # A smaller model is as far at its end as this one is early on.
    reach = torch.where(smaller & rng.flip(0.6, (1,)), rng.uniform(0.1, 0.6, (1,)), 1)
    curves, lengths = _searched(curves, times, reach.repeat_interleave(runs, 0), rng)
    told = rng.uniform(shape=(1,)) < torch.where(smaller, 0.5, 0.05)
    moved = told.float().repeat_interleave(runs, 0)[:, 0]
    relatives = Relatives(configs.flatten(0, 1), curves, lengths, moved)

    favoured = standardise(_rough_hints(relatives, tasks.configs))
    favoured = favoured + rng.normal((pool,)) * rng.log_uniform(0.1, 3, (1,))
    order = ((ranks(favoured) >= 2 * started) + rng.uniform(shape=(pool,))).argsort(1)
    return tasks.select(order), relatives


def recalled(network: DAPFN, relatives: Relatives, configs: Tensor) -> Memory:
    lessons = lessons_of(network, *relatives, PROBES)
    with torch.autocast(configs.device.type, enabled=False):
        return Surrogates(lessons).memory(configs)


def likeness(memory: Memory, curves: Tensor) -> Tensor:
    """[tasks, runs]: the correlation of each earlier run's hints with the trials' results."""
    results = normal_rank(curves.nan_to_num(1e30, 1e30, 1e30).amin(-1))[..., None]
    return (standardise(memory.hints[..., 0].mT) * standardise(results)).mean(1)


def _rough_hints(relatives: Relatives, configs: Tensor) -> Tensor:
    """[tasks, pool]: from how far the runs' trials got, and their values there."""
    latest = relatives.curves.gather(-1, relatives.lengths[..., None] - 1)[..., 0]
    places = ranks(latest.nan_to_num(torch.inf)) / latest.shape[1]
    scores = normal_rank(places - relatives.lengths) * (1 - relatives.moved[:, None])
    scores = scores[..., None].expand(-1, -1, 2)
    sizes = torch.ones(len(scores))
    lessons = Lessons(relatives.configs, scores, sizes, sizes, sizes)
    return Surrogates(lessons).memory(configs).hints[..., 0].mean(1)


def _dealt(configs: Tensor, curves: Tensor, rng: BatchRng) -> Tensor:
    """Each run's curves, given to its configurations by a mix of their ranks and another field."""
    runs = configs.shape[1]
    alike = _likeness(runs, rng)  # [tasks, runs, 1]
    # Earlier runs are often more like each other than like the new one.
    shared, own = Landscape(rng, configs.flatten(1, 2)).fields(1 + runs).split([1, runs], -1)
    other = blend(shared, own, rng.uniform() * rng.flip(0.7)).unflatten(1, (runs, -1))
    other = other.diagonal(dim1=1, dim2=3).mT  # each run's field at its own trials
    other = torch.where(rng.flip(0.3), rng.normal(other.shape[1:]), other)
    bests = curves.nan_to_num(1e30, 1e30, 1e30).amin(-1)
    wanted = blend(normal_rank(bests), other, alike).argsort(-1).argsort(-1)
    foreign = rng.uniform(shape=(runs, 1)) > 0.3 + 0.7 * alike.abs()
    curves = torch.where(foreign[..., None], curves.roll(1, 0), curves)
    rows = torch.where(foreign, bests.roll(1, 0), bests).argsort(-1).gather(-1, wanted)
    rows = torch.where(alike < 1, rows, torch.arange(rows.shape[-1]))
    return curves.gather(2, rows[..., None].expand_as(curves))


def _likeness(runs: int, rng: BatchRng) -> Tensor:
    each = (runs, 1)
    related = 1 - rng.flip(0.4) * rng.log_uniform(0.02, 0.6) * rng.uniform(0.4, 1.2, each)
    kind = torch.where(rng.flip(0.5), rng.uniform(), rng.uniform(shape=each))
    return torch.where(kind < 0.08, -related, torch.where(kind < 0.22, 0, related))


def _moved(tasks: Tasks, configs: Tensor, smaller: Tensor, rng: BatchRng) -> Tensor:
    """[tasks, runs, trials, columns]"""
    runs, columns = configs.shape[1], configs.shape[-1]
    shift = rng.normal((1, 1, columns)) * rng.uniform(shape=(1, 1, 1))
    shift = (shift + rng.normal((runs, 1, columns))) * rng.log_uniform(0.005, 0.2, (1, 1, 1))
    # The key that sets the pace is the one that most lowers the first value.
    pace = -(tasks.configs * normal_rank(tasks.curves[..., 0].nan_to_num(1e30))[..., None]).sum(1)
    pace = pace.sign() * (pace.abs() == pace.abs().amax(1, keepdim=True))
    shift = shift + (smaller * pace * rng.uniform(0.05, 0.45, (1,)))[:, None, None]
    lost = rng.uniform(shape=(runs, 1, columns)) < rng.uniform(-1.5, 0.5, (1, 1, 1))
    return (configs + shift).clamp(-0.5, 0.5) * (tasks.configs != 0).any(1)[:, None, None] * ~lost


def _searched(curves: Tensor, times: Tensor, reach: Tensor, rng: BatchRng) -> tuple[Tensor, Tensor]:
    """What a search would have left of whole `curves` [runs, trials, points], and its lengths."""
    each = BatchRng(len(curves), rng.generator)
    shares = reach * TIMES ** (each.normal((1,)) * each.uniform(0, 0.4, (1,))).exp()
    points = torch.searchsorted(times, shares - 1e-6).clamp(max=len(times) - 1)[:, None]
    kept = curves.gather(-1, points.expand(-1, curves.shape[1], -1))
    lengths = successive_halving(kept.nan_to_num(1e30, 1e30, 1e30), each)
    # A trial's first report may already cover several of these times.
    lengths = lengths.maximum((points == 0).sum(-1)).clamp(min=1)
    finished = torch.arange(curves.shape[1]) < each.log_uniform(0.8, 6, (1,))
    return kept, lengths.masked_fill(finished | each.flip(0.1, (1,)), len(TIMES))
