"""What to ship: the winner and the front, as figures and as sentences."""

from typing import Any

from pyarrow import fs

from dabo._history.scoreboard import Best
from dabo._storage.run_record import locate
from dabo._text import amount
from dabo.record import Record
from dabo.report import analysis, content, stories
from dabo.report.snippets import as_json, as_python
from dabo.report.standing import Figures, listed
from dabo.report.view import thinned

_MOST_POINTS, _LISTED_POINTS = 500, 6


class Shelf:
    """Where a run's checkpoints lie. `experiment` is None for a run that has no folder."""

    def __init__(self, record: Record, experiment: str | None, filesystem: Any) -> None:
        self._record, self.experiment = record, experiment
        if experiment:
            within = experiment.rpartition("://")[2] if filesystem else experiment
            self._filesystem, self._path = locate(within, filesystem)
            self._root = experiment.rstrip("/") if "://" in experiment else self._path

    def checkpoint(self, index: int, steps: list[int]) -> Figures | None:
        """That of the first of these `steps` that has one."""
        trial = self._record.trials[index]
        for step in filter(trial.checkpoints.__contains__, steps if self.experiment else []):
            folder = f"{trial.folder}/{trial.checkpoints[step]}"
            if (
                self._filesystem.get_file_info(f"{self._path}/{folder}").type
                != fs.FileType.NotFound
            ):
                return {"path": f"{self._root}/{folder}", "step": self._record.progress(step)}
        return None


def winner_figures(record: Record, own: list[content.Entry], shelf: Shelf) -> Figures | None:
    """`own` are the trials, the best first."""
    if (best := record.winner) is None or best.retrained is None:
        return None
    trial, repeat = record.trials[best.trial], record.settings.repeat
    rivals = [e.best for e in own if e.best and e.index != best.trial and not e.infeasible]
    feasible = [report for report in trial.reports if report.step not in trial.excesses]
    # Where the best step has no checkpoint, the next best that has one serves.
    feasible.sort(key=lambda each: (each.step != best.step, analysis.loss(record, each.value)))
    checkpoint = shelf.checkpoint(best.trial, [report.step for report in feasible])
    latest = shelf.checkpoint(best.trial, sorted(trial.checkpoints, reverse=True))
    noise = None if repeat else analysis.noise(record, trial, best.step)
    low, median, high = map(best.retrained.quantile, (0.05, 0.5, 0.95))
    return _point(record, best, checkpoint) | {
        "latest_checkpoint": latest,
        "passed_over": None if repeat else stories.passed_over(record, trial, best.step),
        "provisional": not record.front,
        "repeats": repeat and {repeat[0]: list(repeat[1])},
        "retrained": {"low": low, "median": median, "high": high},
        "lead": record.sign * (rivals[0].value - best.value) if rivals and not repeat else None,
        "noise": noise and noise._asdict(),
        "experiment": shelf.experiment,
    }


def front_figures(record: Record, shelf: Shelf) -> list[Figures] | None:
    if not record.settings.objectives:
        return None
    front = thinned(record.front, _MOST_POINTS)
    return [_point(record, best, shelf.checkpoint(best.trial, [best.step])) for best in front]


def _point(record: Record, best: Best, checkpoint: Figures | None) -> Figures:
    return {
        "trial": record.trials[best.trial].name,
        "index": best.trial,
        "value": best.value,
        "step": record.progress(best.step),
        "objectives": {name: best.metrics[name] for name, _ in record.settings.objectives},
        "config": content.settings_of(best.config),
        "exact_config": as_json(best.config),
        "python": as_python(best.config, ""),
        "checkpoint": checkpoint,
    }


def sentences(winner: Figures, metric: str, mode: str, time_attr: str) -> dict[str, str]:
    """By label."""
    value, again = winner["value"], winner["retrained"]
    shown = f"{metric} {value:.6g} at {time_attr} {amount(winner['step'])}"
    for key, values in (winner["repeats"] or {}).items():
        shown = f"mean {metric} {value:.6g} over {len(values)} values of {key}"
    shown = shown if winner["repeats"] or winner["provisional"] else f"best {shown}"
    expected = (
        f"about {again['median']:.4g} (90% between {again['low']:.4g} and {again['high']:.4g})"
    )
    said = {"Winner": f"{winner['trial']}: {shown}"}
    if abs(again["median"] - value) > (again["high"] - again["low"]) / 20 > 0:
        said["Winner"] = f"{winner['trial']}: expect {metric} {expected} if trained again"
        said["Showed"] = shown
    elif winner["repeats"]:
        said["Again"] = f"One more run should give {expected}."
    if passed := winner["passed_over"]:
        said["Curve"] = stories.passed_over_sentence(passed, mode, time_attr)
    if winner["provisional"]:
        said["Model"] = "No trial has finished or saved a checkpoint: this one came furthest."
    return said


def checkpoint_sentences(winner: Figures, time_attr: str) -> dict[str, str]:
    if not (saved := winner["checkpoint"]):
        return {}
    other = f" (from {time_attr} {amount(saved['step'])})"
    return {"Saved in": saved["path"] + other * (saved["step"] != winner["step"])}


def noise_sentence(winner: Figures) -> str:
    if not (noise := winner["noise"]):
        return ""
    text = f"Its reports scatter by {noise['deviation']:.2g}."
    if not (lead := winner["lead"]):
        return text
    if lead < 0:
        return (
            f"{text} Another trial showed a value better by {-lead:.2g}, which is put down to luck."
        )
    luck = 2 * noise["deviation"] / lead
    share = "All" if luck >= 1 else f"Up to {max(luck, 0.01):.0%}"
    return f"{text} {share} of its lead of {lead:.2g} over the runner-up may be luck."


def front_lines(front: list[Figures], metric: str) -> list[str]:
    lines = [
        f"{listed({metric: point['value']} | point['objectives'])}: {point['trial']}"
        for point in thinned(front, _LISTED_POINTS)
    ]
    return lines + [f"and {len(front) - len(lines)} more, in the report"] * (
        len(front) > len(lines)
    )
