"""Methods side by side on one suite: the table and plot that `replay` and `bench` share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dabo.benchmarks.replay.runner import Traces
from dabo.benchmarks.replay.scores import estimate, ranks, regret_curves

Regrets = dict[str, np.ndarray]
"""[task, seed, step] by method label."""


def regrets_of(traces: Mapping[str, Traces], steps: int) -> Regrets:
    return {label: regret_curves(replays, steps) for label, replays in traces.items()}


def comparison_rows(suite: str, traces: Mapping[str, Traces], steps: int) -> list[dict[str, Any]]:
    regrets = regrets_of(traces, steps)
    ranked = ranks(regrets)
    early = max(steps // 4, 1)
    return [
        {
            "Suite": suite,
            "Method": label,
            "Replays": regret.shape[0] * regret.shape[1],
            f"At {early} steps": estimate(regret[..., early - 1]),
            "Final": estimate(regret[..., -1]),
            "Area": estimate(regret.mean(axis=-1)),
            "Mean rank": estimate(ranked[label].mean(axis=-1)),
            "Thinking, s": float(np.mean([t.thinking for seeds in traces[label] for t in seeds])),
        }
        for label, regret in regrets.items()
    ]
