"""The methods that can be replayed, and one replay of one of them."""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dabo
from dabo.benchmarks.simulation import Setup, Trace, Tuner, simulate
from dabo.benchmarks.table import Table
from dabo.errors import DaboError


class Peer(NamedTuple):
    label: str
    library: str
    module: str
    factory: str


PEERS = {
    "random": Peer("Random search", "ray", "ray_tune", "RandomOrder"),
    "asha": Peer("Ray ASHA", "ray", "ray_tune", "asha"),
    "median": Peer("Ray median rule", "ray", "ray_tune", "median_rule"),
    "tpe-median": Peer("Optuna TPE + median", "optuna", "optuna", "median"),
    "tpe-hyperband": Peer("Optuna TPE + Hyperband", "optuna", "optuna", "hyperband"),
    "tpe-halving": Peer(
        "Optuna TPE + successive halving", "optuna", "optuna", "successive_halving"
    ),
    "asha-cqr": Peer("Syne Tune ASHA-CQR", "syne-tune", "syne_tune", "AshaCqr"),
}
NAMES = ("dabo", *PEERS)


@dataclass(frozen=True, eq=False)
class Method:
    """A peer by name, or "dabo" with `options` for its `Study`."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    title: str | None = None

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise DaboError(f"unknown method {self.name!r}: choose from {', '.join(NAMES)}")

    @property
    def label(self) -> str:
        return self.title or (PEERS[self.name].label if self.name in PEERS else "DABO")

    @cached_property
    def fingerprint(self) -> str:
        """A peer's library version; for DABO its options, weights and source."""
        if self.name in PEERS:
            return f"{self.name} {_installed_version(self.name)}"
        options = dict(self.options)
        package = Path(dabo.__file__).parent
        model = options.pop("model", None)
        weights = [Path(model)] if model else sorted(package.glob("weights/*"))
        digest = hashlib.sha256(repr(sorted(options.items())).encode())
        for path in [*weights, *sorted(package.glob("*.py"))]:
            digest.update(path.read_bytes())
        return f"dabo {digest.hexdigest()}"

    def start(self, table: Table, seed: int, budget: int | None) -> Tuner:
        if self.name in PEERS:
            peer = PEERS[self.name]
            module = import_module(f"dabo.benchmarks.peers.{peer.module}")
            tuner: Tuner = getattr(module, peer.factory)(table, seed)
            return tuner
        from dabo.benchmarks.study_tuner import StudyTuner

        return StudyTuner(table, seed, budget, **self.options)


def parse_methods(text: str, **options: Any) -> list[Method]:
    """Methods from names with commas between them. `options` go to DABO's `Study`."""
    names = dict.fromkeys(name.strip().lower() for name in text.split(","))
    return [Method(name, options if name == "dabo" else {}) for name in names]


def _installed_version(name: str) -> str:
    try:
        return metadata.version(PEERS[name].library)
    except metadata.PackageNotFoundError:
        raise DaboError(
            f"{name} needs {PEERS[name].library}: pip install 'dabo-tune[peers]'"
        ) from None


def task_seed(table: Table, seed: int) -> int:
    """Tasks in a suite share their configurations, so each needs random numbers of its own."""
    return zlib.crc32(f"{table.name} {seed}".encode()) >> 1


def replay(table: Table, method: Method, seed: int, setup: Setup) -> Trace:
    """Replay one method once, in this process."""
    seed = task_seed(table, seed)
    if setup.pool is not None:
        table = table.sample(setup.pool, np.random.default_rng([seed, setup.pool]))
    return simulate(table, method.start(table, seed, setup.budget), setup)


def replay_study(
    table: Table, seed: int = 0, *, budget: int = 1000, workers: int = 1, **options: Any
) -> np.ndarray:
    """Regret after each step of a `Study` with these keyword arguments."""
    trace = replay(table, Method("dabo", options), seed, Setup(budget, workers))
    return trace.regret_over(budget)
