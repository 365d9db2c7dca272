"""DABO against the peers on families of task that no network was trained on."""

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.sections.regret import compare


def measure(bench: Bench) -> Figures:
    return compare(bench, bench.unseen, "unseen") if bench.unseen else {}
