"""The paper's three parts: none, each alone, and all, from networks of equal training compute."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.scores import Estimate, estimate, ratio, regret_curves
from dabo.errors import DaboError
from dabo.policy import POLICIES

BASELINE = "None (ifBO's rule on our plain network)"
DC_MFPI = replace(POLICIES["default"], plateau_push=0, plateau_greed=0)
ARMS = {
    BASELINE: ("plain", "mfpi-random"),
    "Diffusion prior": ("diffusion", "mfpi-random"),
    "DA-PFN": ("difficulty", "mfpi-random"),
    "DC-MFPI": ("plain", DC_MFPI),
    "All three": ("full", DC_MFPI),
}
"""The weights file and the policy of each arm. Those of one part alone may be left out."""


def measure(bench: Bench) -> Figures:
    weights = bench.ablated({arm: name for arm, (name, _) in ARMS.items()})
    if not weights:
        return {}
    if missing := [ARMS[arm][0] for arm in (BASELINE, "All three") if arm not in weights]:
        raise DaboError(f"the ablation needs {missing[0]}.safetensors in {bench.ablation}")
    arms = [Method("dabo", {"model": weights[arm], "policy": ARMS[arm][1]}, arm) for arm in weights]
    traces = bench.replay(bench.suites, arms)
    asha = bench.replay(bench.suites, [Method("asha")])

    def by_task(replays: Iterator[Any]) -> np.ndarray:
        """[task, 1, step] over all suites, so that each task counts once."""
        means = [regret_curves(suite, bench.budget).mean(axis=1) for suite in replays]
        return np.concatenate(means)[:, None]

    regrets = {arm: by_task(suite[arm] for suite in traces.values()) for arm in weights}
    # Ranking tasks by an arm's own regret would select that arm's bad luck.
    hardness = by_task(t for suite in asha.values() for t in suite.values()).mean(axis=(1, 2))
    hardest = np.argsort(-hardness)[: -(-len(hardness) // 3)]
    groups = {"all": np.arange(len(hardness)), "hardest third": hardest}
    return {
        "ablation": [
            {"Tasks": f"{group} ({len(chosen)})", "Parts": arm}
            | _against(regrets[arm][chosen], regrets[BASELINE][chosen])
            | {"Over DC-MFPI alone": _saved(regrets[arm][chosen], regrets["DC-MFPI"][chosen])}
            for group, chosen in groups.items()
            for arm in weights
        ]
    }


def _against(regret: np.ndarray, baseline: np.ndarray) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for title, steps in (("Final", slice(-1, None)), ("Area", slice(None))):
        row[title] = estimate(regret[..., steps].mean(axis=-1))
        row[f"{title}: share saved"] = _saved(regret[..., steps], baseline[..., steps])
    return row


def _saved(regret: np.ndarray, baseline: np.ndarray) -> Estimate:
    """The share of the baseline's area, with the error of the paired difference."""
    gain, whole = estimate((baseline - regret).mean(axis=-1)), float(baseline.mean())
    return Estimate(ratio(gain.mean, whole), ratio(gain.error, whole))
