"""The published benchmarks: what they run on, with how many seeds, and where they are written."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures, figures_json, figures_text
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.runner import Runner, Traces
from dabo.benchmarks.replay.simulation import BUDGET, Setup
from dabo.benchmarks.suites import Suites
from dabo.errors import DaboError

SECTIONS = (
    "regret",
    "one_line",
    "everyday",
    "long_searches",
    "open_space",
    "optuna_pair",
    "costs",
    "resumes",
    "winners",
    "transfer",
    "fronts",
    "chances",
    "calibration",
    "extrapolation",
    "stopping",
    "survival",
    "advice",
    "ranges",
    "speed",
)
DEFAULT_PEERS = ("random", "median", "asha", "tpe-hyperband", "tpe-halving", "asha-cqr")
CHEAP_PEERS = ("random", "asha")
MOST_SEEDS = 30
_CHEAP_SEEDS = 10


@dataclass(frozen=True)
class Bench:
    suites: Suites
    runner: Runner
    out: Path
    unseen: Suites = field(default_factory=dict)
    """Sources of the corpus that no network was trained on."""
    peers: Sequence[str] = DEFAULT_PEERS
    budget: int = BUDGET
    replays: int = 36
    """For each suite: its tasks get as many seeds as that takes, up to MOST_SEEDS."""
    peer_replays: int = 100
    slow_replays: int = 3
    """Replays for each suite of ASHA-CQR, which takes a minute or two for each."""
    forecasts: int = 1000
    model: Path | None = None
    extra: Path | None = None
    """A folder with `arlbench_seeds.parquet` and `lcbench_finals.parquet`."""
    ablation: Path | None = None
    """A folder of networks trained at equal compute, each with some parts left out."""

    @property
    def options(self) -> dict[str, Any]:
        """For a `Study` with the weights under test."""
        return {"model": self.model.resolve()} if self.model else {}

    @property
    def dabo(self) -> Method:
        return Method("dabo", self.options)

    def seeds_for(self, tables: Sequence[Table], method: Method) -> int:
        replays = self.peer_replays if method.name in self.peers else self.replays
        fewest = _CHEAP_SEEDS if method.name in CHEAP_PEERS else 1
        return min(max(math.ceil(replays / len(tables)), fewest), MOST_SEEDS)

    def replay(
        self, suites: Suites, methods: Sequence[Method], setup: Setup | None = None
    ) -> dict[str, dict[str, Traces]]:
        return self.runner.compare(suites, methods, setup or Setup(self.budget), self.seeds_for)

    def ablated(self, files: Mapping[str, str]) -> dict[str, Path]:
        """The path of each named network in the ablation folder, or none without a folder."""
        if self.ablation is None:
            return {}
        paths = {
            arm: self.ablation.resolve() / f"{name}.safetensors" for arm, name in files.items()
        }
        return {arm: path for arm, path in paths.items() if path.is_file()}


def parse_sections(text: str | None) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")] if text else list(SECTIONS)
    if unknown := [name for name in names if name not in SECTIONS]:
        raise DaboError(f"unknown section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    return names


def run_sections(bench: Bench, names: Sequence[str]) -> Iterator[Figures]:
    """Measure each section, and write its tables as soon as it ends."""
    bench.out.mkdir(parents=True, exist_ok=True)
    for name in names:
        measured = import_module(f"dabo.benchmarks.sections.{name}").measure(bench)
        figures = {title: rows for title, rows in measured.items() if rows}
        if figures:
            (bench.out / f"{name}.json").write_text(figures_json(figures), "utf-8")
            (bench.out / f"{name}.md").write_text(figures_text(figures), "utf-8")
            yield figures
