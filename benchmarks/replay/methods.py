"""The methods that can be replayed, and one replay of one of them."""

import hashlib
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dabo
from dabo._history.settings import length_rule
from dabo._models.dapfn.loading import load_network
from dabo._storage.weights import bundled_path
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, Trace, Tuner, simulate
from dabo.errors import DaboError
from dabo.policy import policy_named


class Peer(NamedTuple):
    label: str
    library: str
    module: str
    factory: str
    weights: str | None = None
    """The kind of our own bundled network that it uses, if any."""


PEERS = {
    "random": Peer("Random search", "ray", "ray_tune", "RandomOrder"),
    "asha": Peer("Ray ASHA", "ray", "ray_tune", "asha"),
    "median": Peer("Ray median rule", "ray", "ray_tune", "median_rule"),
    "tpe-median": Peer("Optuna TPE + median", "optuna", "optuna", "median"),
    "tpe-hyperband": Peer("Optuna TPE + Hyperband", "optuna", "optuna", "hyperband"),
    "tpe-halving": Peer(
        "Optuna TPE + successive halving", "optuna", "optuna", "successive_halving"
    ),
    "random-median": Peer("Optuna random + median", "optuna", "optuna", "random_median"),
    "random-dalce": Peer("Optuna random + DA-LCE", "optuna", "optuna", "random_dalce", "cd-pfn"),
    "tpe-dalce": Peer("Optuna TPE + DA-LCE", "optuna", "optuna", "dalce", "cd-pfn"),
    "optuna-dabo": Peer("Optuna DABOSampler + DABOPruner", "optuna", "optuna", "pair", "da-pfn"),
    "asha-cqr": Peer("Syne Tune ASHA-CQR", "syne-tune", "syne_tune", "AshaCqr"),
}
NAMES = ("dabo", *PEERS)


@dataclass(frozen=True, eq=False)
class Method:
    """A peer by name, or "dabo" with `options` for its scheduler."""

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
        """A peer's library version; for our own methods their options, weights and source."""
        if self.name in PEERS:
            version, kind = _installed_version(self.name), PEERS[self.name].weights
            return f"{self.name} {version}" + (_digest(bundled_path(kind)) if kind else "")
        options = dict(self.options)
        weights = Path(options.pop("model", None) or bundled_path("da-pfn"))
        return f"dabo {sorted(options.items())} {_digest(weights)}"

    def start(self, table: Table, seed: int, setup: Setup) -> Tuner:
        if self.name in PEERS:
            peer = PEERS[self.name]
            module = import_module(f"dabo.benchmarks.baselines.{peer.module}")
            tuner: Tuner = getattr(module, peer.factory)(table, seed)
            return tuner
        terms: dict[str, Any] = {"mode": table.mode, "max_t": table.max_t, "seed": seed}
        if table.length_key:
            terms["length_of"] = length_rule(table.length_key)
        return SimulatedBackend(table.rows, setup, **terms | dict(self.options))


def parse_methods(text: str, **options: Any) -> list[Method]:
    """Methods from names with commas between them. `options` go to DABO's scheduler."""
    if "policy" in options:
        policy_named(options["policy"])
    if "model" in options:
        load_network(options["model"])  # A bad file is refused before any worker starts.
    names = dict.fromkeys(name.strip().lower() for name in text.split(","))
    return [Method(name, options if name == "dabo" else {}) for name in names]


def engine_sources() -> list[Path]:
    """Every file whose code a replay of ours can run: the method's, and the simulation's."""
    package = Path(dabo.__file__).parent
    folders = (*package.glob("_*/"), Path(__file__).parent, Path(__file__).parents[1] / "data")
    return sorted([*package.glob("*.py"), *(p for each in folders for p in each.rglob("*.py"))])


def _digest(weights: Path) -> str:
    """Of the weights and the method's source, so that a change to either is measured afresh."""
    digest = hashlib.sha256()
    for path in [weights, *engine_sources()]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _installed_version(name: str) -> str:
    try:
        return metadata.version(PEERS[name].library)
    except metadata.PackageNotFoundError:
        library = PEERS[name].library
        raise DaboError(
            f"{name} needs {library}: pip install {library}, or install DABO with its peers extra"
        ) from None


def task_seed(table: Table, seed: int) -> int:
    """Tasks in a suite share their configurations, so each needs random numbers of its own."""
    return zlib.crc32(f"{table.name} {seed}".encode()) >> 1


def drawn(table: Table, seed: int, setup: Setup) -> tuple[Table, int]:
    """The pool of a replay, and the seed of its method."""
    seed = task_seed(table, seed)
    if setup.pool is not None:
        table = replace(table, ends_only=setup.ends_only)
        table = table.sample(setup.pool, np.random.default_rng([seed, setup.pool]))
    return table, seed


def replay(table: Table, method: Method, seed: int, setup: Setup) -> Trace:
    """Replay one method once, in this process."""
    table, seed = drawn(table, seed, setup)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DABO: ")  # advice on a trainable, which a table has not
        return simulate(table, method.start(table, seed, setup), setup)
