"""Anytime regret when runs go one after another, in one random order, under each stop rule."""

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.plots import plot_curves
from dabo.benchmarks.replay.comparison import regrets_of
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.scores import estimate, first_at

NO_STOPPING = "No stopping"


def measure(bench: Bench) -> Figures:
    methods = [Method("random-dalce"), Method("random", title=NO_STOPPING), Method("random-median")]
    rows, curves = [], {}
    for suite, traces in bench.replay(bench.suites, methods).items():
        regrets = regrets_of(traces, bench.budget)
        shared = min(regret.shape[1] for regret in regrets.values())  # A seed draws the order.
        curves[suite] = {label: regret[:, :shared] for label, regret in regrets.items()}
        unstopped = curves[suite][NO_STOPPING].mean(axis=(0, 1))
        for label, regret in curves[suite].items():
            steps = first_at(unstopped[-1], regret.mean(axis=(0, 1)))
            rows.append(
                {
                    "Suite": suite,
                    "Stop rule": label,
                    "Replays": regret[..., 0].size,
                    "Final": estimate(regret[..., -1]),
                    "Area": estimate(regret.mean(axis=-1)),
                    "Steps to no stopping's final": steps,
                    "Times less compute": first_at(unstopped[-1], unstopped) / steps,
                }
            )
    plot_curves(bench.out / "stopping.png", curves, "Regret", log=True)
    return {"stopping": rows}
