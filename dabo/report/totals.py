"""How a run's trials ended, and the compute that it saved."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from dabo._history.state import State


@dataclass(frozen=True)
class Totals:
    fates: Counter[str]
    spent: int
    full_cost: int
    """Steps that training every sample to its end would take."""
    gpus: bool
    """Whether any trial had one, so that compute is in GPU time."""

    @classmethod
    def of(cls, record: State) -> "Totals":
        trials = [trial for trial in record.trials if not trial.earlier]
        fates: Counter[str] = Counter(
            trial.fate or ("unfinished" if trial.reports else "never started") for trial in trials
        )
        # With endless samples, those that were drawn but never started saved nothing.
        samples = record.settings.samples or len(trials) - fates["never started"]
        fates["never started"] += max(0, samples - len(trials))
        length = record.settings.max_t or max((trial.step for trial in trials), default=0)
        typical = fmean([trial.length or length for trial in trials] or [length])
        gpus = any(trial.gpus for trial in trials)
        return cls(fates, record.spent, round(samples * typical), gpus)

    @property
    def saved(self) -> float:
        return max(0.0, 1 - self.spent / self.full_cost) if self.full_cost else 0.0
