"""What the declared winner is worth: on other seeds, on test data, and as a mean over repeats."""

from typing import Any

import numpy as np
import optuna
import pandas as pd

from dabo.benchmarks.baselines.optuna import PrunedStudy
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.extra import SeededTask, finals_of, read_seeded, regret_of
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import first_at, paired_ratio
from dabo.benchmarks.replay.simulation import Setup, Tuner, simulate
from dabo.study import Study

FULL_TRIALS, POOL, REPEATS = 20, 150, 5
REPEATED_CONFIGS = 10
"""The budget with repeats trains all five of so many configurations."""
PEERS = {"ASHA": "asha", "TPE with halving": "tpe-halving"}


def measure(bench: Bench) -> Figures:
    def replayed(work: Any, tasks: list[Any], replays: int) -> pd.DataFrame:
        calls = {n: (tasks[n % len(tasks)], n, bench.options) for n in range(replays * bool(tasks))}
        found = dict(in_parallel(work, calls, bench.runner.jobs, "Replaying"))
        return pd.DataFrame([found[n] for n in calls])

    seeded, figures = read_seeded(bench.extra), {}
    tables = [t for t in bench.suites.get("LCBench", []) if not t.tuning][: bench.replays]
    tests = [(t, finals_of(bench.extra, t, "final_test_cross_entropy")) for t in tables]
    frames = {
        "Other seeds of ARLBench": replayed(trained_again, seeded, 4 * bench.replays),
        "LCBench's test loss": replayed(
            tested, [t for t in tests if t[1] is not None], bench.replays
        ),
    }
    figures["retrained"] = [_row(name, frame) for name, frame in frames.items() if len(frame)]
    if seeded:
        again = frames["Other seeds of ARLBench"]
        kinds = again.groupby(np.where(again.noise > again.noise.median(), "noisy", "quiet"))
        figures["retrained-coverage"] = [
            {"Tasks": kind, "Inside the 90% interval": own.held.mean()} for kind, own in kinds
        ]
        figures["repeats"] = _repeat_rows(replayed(repeated, seeded, bench.replays))
    return figures


def trained_again(task: SeededTask, seed: int, options: dict[str, Any]) -> dict[str, float]:
    task, used = task.pool(POOL, seed), seed % task.losses.shape[1]
    others, table = np.delete(task.losses, used, 1), task.table(task.losses[:, used])
    found, backend = _declared(table, regret_of(others.min(2).mean(1)), seed, options, "best")
    best = backend.state.winner
    assert best and best.retrained
    outcomes, scores = others[best.trial, :, best.step - 1], others.min(2)
    held = (best.retrained.quantile(0.05) <= outcomes) & (outcomes <= best.retrained.quantile(0.95))
    noise = np.median(scores.std(1)) / (np.median(scores.mean(1)) - scores.mean(1).min() + 1e-12)
    return found | {"held": held.mean(), "noise": noise}


def tested(task: tuple[Table, np.ndarray], seed: int, options: dict[str, Any]) -> dict[str, float]:
    """A test score is of the last epoch, so that is the step that counts."""
    return _declared(task[0], regret_of(task[1]), seed, options, "last")[0]


def _declared(
    table: Table, regret: np.ndarray, seed: int, options: dict[str, Any], score: str
) -> tuple[dict[str, float], SimulatedBackend]:
    setup = Setup(FULL_TRIALS * table.max_t, checkpoint_every=int(score == "best"))
    terms: dict[str, Any] = {"mode": table.mode, "max_t": table.max_t, "seed": seed}
    backend = SimulatedBackend(table.rows, setup, **terms | options)
    simulate(table, backend, setup)
    best = backend.state.winner
    assert best
    found = {"DABO": regret[table.configs.index(best.config)]}
    for label, name in PEERS.items():
        steps = _steps(table, Method(name).start(table, seed, setup), setup)
        shown = [table.sign * row.curve[:n] for row, n in zip(table.rows, steps, strict=True)]
        counted = (own if score == "best" else own[-1:] for own in shown)
        found[label] = regret[np.argmin([np.fmin.reduce(own, initial=np.inf) for own in counted])]
    return found, backend


def _steps(table: Table, tuner: Tuner, setup: Setup) -> np.ndarray:
    return np.bincount(simulate(table, tuner, setup).rows, minlength=len(table.rows))


def _row(name: str, frame: pd.DataFrame) -> dict[str, Any]:
    ratios = {
        f"/ {peer}": paired_ratio(frame["DABO"].to_numpy(), frame[peer].to_numpy())
        for peer in PEERS
    }
    return {"Judged by": name, "Replays": len(frame), "Regret": frame["DABO"].mean(), **ratios}


class _WilcoxonStudy(PrunedStudy):
    """A table's steps are its seeds here, and a trial is worth their mean."""

    def __init__(self, table: Table, seed: int) -> None:
        super().__init__(table, seed, optuna.pruners.WilcoxonPruner())

    def returned(self, trial: optuna.Trial, value: float) -> float:
        return float(np.mean([*self._study.trials[trial.number].intermediate_values.values()]))


def repeated(task: SeededTask, seed: int, options: dict[str, Any]) -> dict[str, np.ndarray]:
    """The regret of the best whole mean so far, after each step."""
    task = task.pool(POOL, seed)
    losses = np.roll(task.losses, seed, 1)[:, :REPEATS]
    regret, length = regret_of(losses.min(2).mean(1)), losses.shape[-1]
    budget = REPEATED_CONFIGS * REPEATS * length

    def of_peer(table: Table, tuner: Tuner, cost: int) -> np.ndarray:
        rows = simulate(table, tuner, Setup(budget // cost)).rows
        whole = pd.Series(rows).groupby(rows).cumcount() == table.max_t - 1
        reached = np.minimum.accumulate(np.where(whole, regret[rows], 1))
        return np.r_[np.ones(cost - 1), reached.repeat(cost)][:budget]

    def of_dabo(steps: int) -> np.ndarray:
        repeat, ours = {"seed": range(REPEATS)}, []
        study = Study(None, "min", length, steps, task.configs, seed, repeat=repeat, **options)
        while job := study.ask():
            row = study.trials[job.trial].first
            for step in range(job.start + 1, job.stop + 1):
                study.tell(job.trial, step, float(losses[row, job.config["seed"], step - 1]))
                ours.append(regret[study.trials[study.best.trial].first] if study.best else 1)
        return np.pad(np.array(ours), (0, budget - len(ours)), "edge")

    means, seeds = task.table(losses.mean(1)), task.table(losses.min(2))
    return {
        "DABO": of_dabo(budget),
        "DABO, with a third of the budget": of_dabo(budget // 3),
        "ASHA on the mean of all five": of_peer(
            means, Method("asha").start(means, seed, Setup()), REPEATS
        ),
        "TPE with WilcoxonPruner": of_peer(seeds, _WilcoxonStudy(seeds, seed), length),
    }


def _repeat_rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    curves = {method: np.stack(frame[method]) for method in frame}
    target = curves["ASHA on the mean of all five"][:, -1].mean()
    return [
        {
            "Method": method,
            "Replays": len(own),
            "Final": own[:, -1].mean(),
            "Area": own.mean(),
            "Budget to ASHA's final": first_at(target, own.mean(0)) / own.shape[1],
        }
        for method, own in curves.items()
    ]
