import json
from pathlib import Path
from typing import Any

import typer

from dabo.benchmarks.live import race, scale, switching

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def show(figures: Any) -> None:
    print(json.dumps(figures, indent=2))


@app.command("race")
def run_race(
    example: Path,
    seconds: float = 60,
    seeds: int = 5,
    workers: int = 1,
    first_seed: int = 0,
    searcher: bool = True,
    choosing: bool = True,
) -> None:
    """DABO against ASHA on one of examples/, on real Ray with equal wall-clock time."""
    rivals = ["dabo_choosing"] * choosing + ["dabo"] * searcher
    show(race.measure(example, seconds, range(first_seed, first_seed + seeds), workers, rivals))


@app.command("switching")
def run_switching(reuse_actors: bool = False, budget: int = 300, workers: int = 2) -> None:
    """The share of a run with 2-second steps that goes to pausing and resuming."""
    show(switching.measure(reuse_actors, budget, workers))


@app.command("scale")
def run_scale(trials: int = 2000, reports: int = 100_000, workers: int = 64) -> None:
    """The scheduler's CPU time and memory in a very large run."""
    show(scale.measure(trials, reports, workers))


if __name__ == "__main__":
    app()
