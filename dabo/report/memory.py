"""Which earlier runs agreed with this one, as figures and as sentences."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from dabo._history.events import Remembered
from dabo._scheduling.standings import Standings
from dabo._space.encoding import Encoder, Leaf, flatten
from dabo._transfer.keys import matched_keys
from dabo._transfer.sources import related_beside
from dabo.record import Record
from dabo.report.standing import Figures

_FEWEST_FINISHED = 4
_BY_CHANCE = 0.1
"""A run agreed, or disagreed, if an unrelated one would rank the trials so this seldom."""
_TRUSTED = 0.2
"""The likeness from which the search goes by a run."""
_NAMED = 4


def earlier_figures(record: Record, standings: Standings | None) -> list[Figures]:
    """The closest first. Early steps mislead, so only finished trials are evidence for `agreed`."""
    likeness = standings.assessment.improvement.posterior.likeness if standings else None
    own, figures = (record.settings.metric, record.settings.mode), []
    configs, losses = _finished(record) if record.earlier_runs else ([], [])
    for index, run in enumerate(record.earlier_runs):
        agreement, agreed = _agreement(run, configs, losses)
        figures.append(
            {
                "name": run.name,
                "likeness": None if likeness is None else float(likeness[index]),
                "agreement": agreement,
                "agreed": agreed,
                "best": run.best if (run.metric or "value", run.mode) == own else None,
            }
        )
    return sorted(figures, key=lambda run: (-(run["agreement"] or 0), -(run["likeness"] or 0)))


def _finished(record: Record) -> tuple[list[dict[str, Leaf]], list[float]]:
    """Each configuration that has a finished trial, and its loss."""
    losses, results = record.scoreboard.losses - record.offsets, defaultdict(list)
    for index, trial in enumerate(record.trials):
        if trial.fate == "finished" and not trial.earlier and np.isfinite(losses[index]):
            results[index if trial.first is None else trial.first].append(losses[index])
    configs = [flatten(record.trials[first].sample) for first in results]
    return configs, [float(np.mean(own)) for own in results.values()]


def _agreement(
    run: Remembered, configs: list[dict[str, Leaf]], losses: list[float]
) -> tuple[float | None, bool | None]:
    """Kendall's tau between the losses and the places that a forest of the run's trials gives."""
    if len(set(losses)) < _FEWEST_FINISHED:
        return None, None
    from sklearn.ensemble import ExtraTreesRegressor

    keys = matched_keys({key for config in configs for key in config}, run.configs)
    places = np.arange(len(run.curves))  # it holds its trials in order of merit
    theirs = [{ours: run.configs[key][place] for key, ours in keys.items()} for place in places]
    if not (encoder := Encoder(theirs)).keys:
        return None, None
    forest = ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0)
    foreseen = forest.fit(encoder.encode(theirs), places).predict(encoder.encode(configs))
    tau, either_way = kendalltau(foreseen, losses)
    if not np.isfinite(tau):
        return None, None
    return float(tau), bool(tau > 0) if either_way <= 2 * _BY_CHANCE else None


def best_earlier(runs: list[Figures], mode: str) -> Figures | None:
    """Of the runs on this metric that agreed, or failing a verdict, that the search goes by."""

    def counts(run: Figures) -> bool:
        return (run["likeness"] or 0) >= _TRUSTED if run["agreed"] is None else run["agreed"]

    known = [run for run in runs if run["best"] is not None and counts(run)]
    return (min if mode == "min" else max)(known, key=lambda run: run["best"], default=None)


def suggestion(record: Record, experiment: str | None) -> str | None:
    """For a cold run with related ones beside it, the argument that would use them."""
    if record.earlier_runs or not experiment or not Path(experiment).is_dir():
        return None
    keys = set(Encoder([trial.sample for trial in record.trials[:100]]).keys)
    if not keys or not (count := related_beside(Path(experiment), keys)):
        return None
    runs = "A related run lies" if count == 1 else f"{count:,} related runs lie"
    folder = str(Path(experiment).parent)
    return f"{runs} beside this one. To learn from that folder, pass warm_start={folder!r}"


def sentence(runs: list[Figures], passed_over: int, metric: str, mode: str) -> str:
    def named(title: str, verdict: bool | None) -> str:
        own = [Path(run["name"]).name for run in runs if run["agreed"] is verdict]
        more = f" and {len(own) - _NAMED} more" * (len(own) > _NAMED)
        return f"{title}: {', '.join(own[:_NAMED])}{more}." * bool(own)

    parts = [
        named("Agreed with the finished trials", True),
        named("Disagreed with the finished trials", False),
        named("No verdict from the finished trials", None),
        f"Passed over: {passed_over:,}." * bool(passed_over),
    ]
    if best := best_earlier(runs, mode):
        parts.append(f"The best {metric} of {Path(best['name']).name} was {best['best']:.6g}.")
    return " ".join(filter(None, parts))
