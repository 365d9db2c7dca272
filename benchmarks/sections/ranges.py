"""Whether the report names the edge that an optimum lies beyond, and what widening then gains."""

from typing import Any

import numpy as np
import pandas as pd
from ray import tune

from dabo._space.space import Space
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.ranges import Bowl, Narrowed, cuts_of
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.sections.advice import spend
from dabo.report import content, summary
from dabo.report.sources import record_of
from dabo.report.space_advice import advise
from dabo.study import Study

FEW = 10
FRESH_TRIALS = 12
"""The budget of a narrow search, and of a fresh one on the wide space, in full trials."""
_POOLS = (8, 40)

Found = dict[str, Any]


def measure(bench: Bench) -> Figures:
    seeds, options, jobs = range(bench.replays), bench.options, bench.runner.jobs
    made_up = {(seed, far): (seed, far, options) for seed in seeds for far in (False, True)}
    cuts = [cut for tables in bench.suites.values() for t in tables for cut in cuts_of(t)]
    recorded = {index: (cut, index, options) for index, cut in enumerate(cuts)}
    found = [*in_parallel(edges_of_bowl, made_up, jobs, "Searching made-up tasks")]
    edges = [row for _, rows in found for row in rows]
    edges += [r for _, rows in in_parallel(edges_of_cut, recorded, jobs, "Replaying") for r in rows]
    calls = {seed: (seed, options) for seed in seeds}
    widened = pd.DataFrame([row for _, row in in_parallel(widening, calls, jobs, "Widening")])
    groups = pd.DataFrame(edges).groupby(["Tasks", "Trials"])
    return {"edges": [_edge_row(*group) for group in groups], "widening": _widening_rows(widened)}


def edges_of_bowl(seed: int, far: bool, options: dict[str, Any]) -> list[Found]:
    """A few samples, a small budget, and every argument at its default."""
    task = Bowl(seed, side := _side(seed) if far else None)
    space, rng, length = Space(task.space), np.random.default_rng(seed), task.max_t
    pool = [space.sample(rng) for _ in range(6 + seed // 4 % 4)]
    studies = [
        Study(max_t=length, candidates=pool, seed=seed, **options),
        Study(task.space, max_t=length, budget=3 * length, seed=seed, **options),
        Study(task.space, max_t=length, seed=seed, **options),
    ]
    return [_judged(play(study, task), "made up", task.key, side, True) for study in studies]


def edges_of_cut(cut: Narrowed, seed: int, options: dict[str, Any]) -> list[Found]:
    found = []
    for size in _POOLS:
        pool = cut.table.sample(size, np.random.default_rng(seed))
        spend(
            study := Study(None, pool.mode, pool.max_t, None, pool.configs, seed, **options), pool
        )
        found.append(_judged(study, "recorded", cut.key, cut.side, False))
    return found


def _side(seed: int) -> str:
    return ("high", "low")[seed % 2]


def play(study: Study, task: Bowl) -> Study:
    while job := study.ask():
        for step in range(job.start + 1, job.stop + 1):
            study.tell(job.trial, step, task.value(job.config, step))
    return study


def _judged(study: Study, tasks: str, key: str, side: str | None, all_known: bool) -> Found:
    """Unless `all_known`, another key's optimum may well lie beyond its range."""
    record = record_of(study)
    ranked = content.configurations(record, content.entries_of(record))
    edges = advise(record, ranked, None).figures()["edges"]
    judged = {name: own for name, own in edges.items() if all_known or name == key}
    return {
        "Tasks": tasks,
        "Trials": f"under {FEW}" if np.count_nonzero(record.steps) < FEW else f"{FEW} or more",
        "named": edges.get(key) == side if side else np.nan,
        "false": bool(judged.items() - {(key, side)}),
        "far": bool(side),
    }


def _edge_row(group: Any, found: pd.DataFrame) -> Found:
    far, inside = found[found.far], found[~found.far]
    return dict(zip(("Tasks", "Trials"), group, strict=True)) | {
        "Searches, beyond": len(far),
        "Edge named": far.named.astype(float).mean(),
        "Searches, inside": len(inside),
        "False edge, inside": inside.false.mean(),
        "False edge, beyond": far.false.mean(),
    }


def widening(seed: int, options: dict[str, Any]) -> Found:
    """Runs the report's own command, but with half of the fresh search's budget."""
    task = Bowl(seed, _side(seed))
    budget = FRESH_TRIALS * task.max_t
    study = play(Study(task.space, max_t=task.max_t, budget=budget, seed=seed, **options), task)
    record = record_of(study)
    figures = summary.figures_of(record, content.entries_of(record), None, None, **options)
    if (step := figures["next"])["action"] != "widen":
        return {}
    narrow, shown = task.regret(study), figures["winner"]["value"]
    exec(step["command"], {"study": study, "tune": tune})
    study.budget = budget + budget // 2
    widened = task.regret(play(study, task))
    study.budget = 2 * budget
    best = play(study, task).best
    assert best
    wide = eval(figures["space"]["next_space"], {"tune": tune})
    fresh = play(Study(wide, max_t=task.max_t, budget=budget, seed=seed, **options), task)
    regrets = {"narrow": narrow, "widened": widened, "fresh": task.regret(fresh)}
    return regrets | {"gain": (shown - best.value) / (step["gain"] or np.nan)}


def _widening_rows(found: pd.DataFrame) -> list[Found]:
    if "fresh" not in found:
        return []
    gaps = (found := found.dropna(subset="fresh")).widened - found.fresh
    return [
        {
            "Searches": len(found),
            "Narrow": found.narrow.mean(),
            "Widened, half the steps": found.widened.mean(),
            "Fresh": found.fresh.mean(),
            "Standard error of the gap": gaps.sem(),
            "Widened is no worse": (gaps <= 0).mean(),
            "Gain / forecast, median": found.gain.median(),
        }
    ]
