"""Runs many replays: from the cache where it can, and the rest in parallel on Ray."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dabo.benchmarks.data.table import Table
from dabo.benchmarks.replay.cache import load_trace, save_trace, trace_path
from dabo.benchmarks.replay.methods import Method, replay
from dabo.benchmarks.replay.simulation import Setup, Trace
from dabo.local_ray import start_ray
from dabo.training.progress import progress_bar

Key = TypeVar("Key")
Value = TypeVar("Value")
Traces = list[list[Trace]]
"""One method's replays: a list of seeds for each task."""


class Plan(NamedTuple):
    """One method on some tasks, with seeds 0 to `seeds - 1` for each."""

    tables: Sequence[Table]
    method: Method
    seeds: int
    setup: Setup = Setup()


class Request(NamedTuple):
    table: Table
    method: Method
    seed: int
    setup: Setup


@dataclass(frozen=True)
class Runner:
    cache: Path
    jobs: int | None = None
    """Replays at once. 1 runs them in this process; None takes every core."""

    def run(self, plans: Sequence[Plan]) -> list[Traces]:
        requests = [
            Request(table, plan.method, seed, plan.setup)
            for plan in plans
            for table in plan.tables
            for seed in range(plan.seeds)
        ]
        ordered = iter(self.traces(requests))
        return [[[next(ordered) for _ in range(p.seeds)] for _ in p.tables] for p in plans]

    def traces(self, requests: Sequence[Request]) -> list[Trace]:
        paths = [trace_path(self.cache, *request) for request in requests]
        traces = {path: trace for path in paths if (trace := load_trace(path))}
        missing = {
            p: request for p, request in zip(paths, requests, strict=True) if p not in traces
        }
        for path, trace in in_parallel(replay, missing, self.jobs, "Replaying"):
            save_trace(path, trace)
            traces[path] = trace
        return [traces[path] for path in paths]

    def compare(
        self,
        suites: Mapping[str, Sequence[Table]],
        methods: Sequence[Method],
        setup: Setup,
        seeds: Callable[[Sequence[Table], Method], int],
    ) -> dict[str, dict[str, Traces]]:
        """Every method on every suite: traces by suite, then by the method's label."""
        plans = [Plan(t, m, seeds(t, m), setup) for t in suites.values() for m in methods]
        traces = iter(self.run(plans))
        return {suite: {method.label: next(traces) for method in methods} for suite in suites}


def in_parallel(
    work: Callable[..., Value], calls: Mapping[Key, tuple[Any, ...]], jobs: int | None, title: str
) -> Iterator[tuple[Key, Value]]:
    """Each call's result as it ends, with a progress bar. `jobs` is as for `Runner`."""
    if calls:
        jobs = min(jobs or os.cpu_count() or 1, len(calls))
        here = ((key, work(*arguments)) for key, arguments in calls.items())
        with progress_bar(title, len(calls)) as advance:
            advance(0)
            for done, result in enumerate(here if jobs == 1 else _on_ray(work, calls, jobs), 1):
                yield result
                advance(done)


def _on_ray(
    work: Callable[..., Value], calls: Mapping[Key, tuple[Any, ...]], jobs: int
) -> Iterator[tuple[Key, Value]]:
    import ray

    with start_ray(num_cpus=jobs):
        # The first argument is large, and many calls share it.
        shared = {id(first): first for first, *_ in calls.values()}
        stored, remote = {key: ray.put(first) for key, first in shared.items()}, ray.remote(work)
        pending = {remote.remote(stored[id(call[0])], *call[1:]): k for k, call in calls.items()}
        while pending:
            (finished,), _ = ray.wait(list(pending))
            try:
                yield pending.pop(finished), ray.get(finished)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
