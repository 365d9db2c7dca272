"""What each trial is worth, and so the winner and the front. Everything else asks here."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dabo._history.events import Config
from dabo._history.luck import Floats, level_around, without_luck
from dabo._history.repeats import Repeats, without_key
from dabo._history.settings import SearchSettings
from dabo._history.trial import Trial
from dabo._history.warping import Warping
from dabo._history.worth import FINALISTS, NEIGHBOURS, Worth, worths
from dabo.forecast import Forecast

_DEVIATIONS = np.linspace(-4, 4, 33)
_BETTER, _WORSE = 1.3, 2.2
"""In deviations of a report, how far another run of a winner scatters to either side."""
_SEED_SHARES = (0.02, 0.2)
"""Of the gap from the best trial to the median one, the least and the most that is put down to the
seed where curves show less noise."""


@dataclass(frozen=True)
class Best:
    trial: int
    config: Config
    step: int
    value: float
    metrics: dict[str, Any] = field(default_factory=dict, compare=False)
    """The other metrics of that report."""
    retrained: Forecast | None = field(default=None, compare=False)
    """Its value at that step, if its configuration is trained again."""


@dataclass(frozen=True)
class Baseline:
    trial: int
    config: Config
    value: float | None
    """What it is worth, or failing that its best value. None before it has one."""
    feasible: bool


class Points(NamedTuple):
    """Results as losses. With `repeat` each is a configuration's, under one of its trials."""

    trials: NDArray[np.int64]
    places: NDArray[np.int64]
    """Among the trial's reports."""
    losses: Floats
    others: Floats
    """[points, objectives]"""

    def undominated(self) -> "Points":
        """The best first. Of equal ones, only the first."""
        table = np.column_stack([self.losses, self.others])
        left, kept = np.lexsort(table.T[::-1]), []
        while len(left):
            kept.append(left[0])
            left = left[(table[left] < table[left[0]]).any(1)]
        return Points(*(column[np.array(kept, int)] for column in self))


class Scoreboard:
    """At one moment. `own` has the undominated results of each trial that has any."""

    def __init__(
        self,
        trials: list[Trial],
        settings: SearchSettings,
        own: dict[int, Points],
        losses: Floats,
        bests: Floats,
        warping: Warping,
        previous: "Scoreboard | None",
    ) -> None:
        """`losses` are the trials' best results, and `bests` their best losses at any step."""
        self._trials, self._settings, self._own = trials, settings, own
        self.losses, self._bests, self._warping = losses, bests, warping
        self._judged: tuple[object, list[Worth]] = previous._judged if previous else (None, [])
        """What the finalists were last judged by, which most reports leave as it is."""

    @cached_property
    def repeats(self) -> Repeats | None:
        repeat = self._settings.repeat
        return repeat and Repeats(self._trials, self.losses, len(repeat[1]))

    @cached_property
    def rivals(self) -> Points:
        """What a trial must beat: the winner, or the front. Partial repeats count as estimated."""
        if self.repeats:
            return self.configurations.undominated()
        if self._settings.objectives and self._own:
            return Points(*map(np.concatenate, zip(*self._own.values(), strict=True))).undominated()
        return self._points([(each.trial, each.place) for each in self._ranked[:1]])

    @cached_property
    def front(self) -> list[Best]:
        """The winner first. With one objective it is alone."""
        if repeats := self.repeats:
            complete = Points(*(part[repeats.complete] for part in self.configurations))
            return [self._mean_of(index) for index in complete.undominated().trials.tolist()]
        found = zip(self.rivals.trials.tolist(), self.rivals.places.tolist(), strict=True)
        return [self.described(index, place) for index, place in found]

    @cached_property
    def configurations(self) -> Points:
        """One for each row of `repeats`, under its best trial."""
        assert self.repeats
        groups = [row[known] for row, known in zip(self.repeats.members, self.repeats.known)]  # noqa: B905
        best = [int(group[self.losses[group].argmin()]) for group in groups]
        points = self._points([(index, self._own[index].places[0]) for index in best])
        for row, group in enumerate(groups):
            points.others[row] = np.mean([self._own[index].others[0] for index in group], 0)
        return points._replace(losses=self.repeats.means)

    def place_of(self, index: int) -> int | None:
        """The report by which a trial is judged, if any of them counts."""
        if index not in self._own:
            return None
        finalists = self._ranked if self._chooses_by_worth else []
        own = (each.place for each in finalists if each.trial == index)
        return next(own, int(self._own[index].places[0]))

    def baseline(self, index: int, best_loss: float, feasible: bool) -> Baseline:
        trial, repeats, loss = self._trials[index], self.repeats, best_loss
        repeat, sign = self._settings.repeat, self._settings.sign
        if repeats and index in repeats.firsts:
            loss = repeats.means[repeats.firsts == index].item()
        elif (place := self.place_of(index)) is not None:
            loss = sign * trial.reports[place].value
        config = without_key(trial.config, repeat[0]) if repeat else trial.config
        return Baseline(index, config, sign * loss if loss < np.inf else None, feasible)

    def described(self, index: int, place: int) -> Best:
        trial, (step, value, *_) = self._trials[index], self._trials[index].reports[place]
        known = [each for each in self._worths if each[:2] == (index, place)]
        only = {index: np.arange(len(trial.reports)) == place}
        worth = (known or worths(self._trials, self._settings.sign, only, []))[0]
        finite = np.isfinite(trial.curve)
        curve, among = self._settings.sign * trial.curve[finite], int(finite[:place].sum())
        # Having been chosen, it is luckier than its worth allows for.
        chosen = level_around(curve, among, worth.noise) - without_luck(curve, worth.noise)[among]
        scatter = max(worth.noise, self._seed_scatter)
        gaps = scatter * _DEVIATIONS * np.where(_DEVIATIONS < 0, _BETTER, _WORSE)
        metrics = trial.metrics_at(step) | trial.results[place]
        metrics.pop(self._settings.metric, None)
        return Best(
            index, trial.config, step, value, metrics, self._forecast(worth.level + chosen + gaps)
        )

    @cached_property
    def _seed_scatter(self) -> float:
        """A smooth curve has a seed too. Its rivals' noise and their gaps say what that may do."""
        gaps = np.sort(self._bests[np.isfinite(self._bests)]) - self._bests.min()
        among_best = np.clip(gaps[:3][-1] / 2, *np.median(gaps) * np.array(_SEED_SHARES))
        return max([among_best, *(each.noise for each in self._worths)])

    def _mean_of(self, index: int) -> Best:
        repeats, repeat, trial = self.repeats, self._settings.repeat, self._trials[index]
        assert repeats and repeat
        row = repeats.firsts.tolist().index(trial.first)
        each = [self.described(i, self._own[i].places[0]) for i in repeats.members[row].tolist()]
        metrics = {
            name: float(np.mean([one.metrics[name] for one in each]))
            for name in each[0].metrics
            if all(isinstance(one.metrics.get(name), int | float) for one in each)
        }
        own = np.var([one.value for one in each], ddof=len(each) > 1)
        scatter = np.sqrt((own + repeats.scatter**2) / 2 * (1 + 1 / len(each)))
        return Best(
            index,
            without_key(trial.config, repeat[0]),
            each[trial.repeat].step,
            float(np.mean([one.value for one in each])),
            metrics,
            self._forecast(repeats.means[row] + scatter * _DEVIATIONS),
        )

    def _forecast(self, losses: Floats) -> Forecast:
        possible = losses.clip(self._warping.floor, self._warping.ceiling)
        return Forecast(self._settings.sign * possible + 0.0, np.diff(ndtr(_DEVIATIONS)))

    def _points(self, reports: list[tuple[int, int]]) -> Points:
        trials, places = np.array(reports, int).reshape(-1, 2).T
        values = [self._trials[index].reports[place].value for index, place in reports]
        others = np.zeros((len(reports), len(self._settings.objectives)))
        return Points(trials, places, self._settings.sign * np.array(values, float), others)

    @property
    def _chooses_by_worth(self) -> bool:
        settings = self._settings
        return settings.discounts_luck and not (settings.objectives or settings.repeat)

    @cached_property
    def _finalists(self) -> list[Worth]:
        """By their reports as they are. Of equal ones, that which was told first leads."""
        last = np.sort(self.losses)[:FINALISTS].max(initial=-np.inf)
        found = [
            Worth(index, int(self._own[index].places[0]), self.losses[index], 0)
            for index in np.flatnonzero((self.losses <= last) & (self.losses < np.inf)).tolist()
        ]
        return sorted(found, key=lambda w: (w.level, self._trials[w.trial].told[w.place]))[
            :FINALISTS
        ]

    @cached_property
    def _worths(self) -> list[Worth]:
        score, bests = self._settings.score, self._bests
        counting = {
            each.trial: self._trials[each.trial].counting(score) for each in self._finalists
        }
        others = np.argsort(bests, kind="stable")[: min(NEIGHBOURS, np.isfinite(bests).sum())]
        trials = [(index, self._trials[index]) for index in [*counting, *others.tolist()]]
        evidence: list[object] = [(index, trial.step, trial.fate) for index, trial in trials]
        evidence += [counts.tobytes() for counts in counting.values()]
        if evidence != self._judged[0]:
            found = worths(self._trials, self._settings.sign, counting, others.tolist())
            self._judged = evidence, found
        return self._judged[1]

    @cached_property
    def _ranked(self) -> list[Worth]:
        if not self._chooses_by_worth:
            return self._finalists
        return sorted(self._worths, key=lambda each: each.level)


def results_of(index: int, trial: Trial, settings: SearchSettings) -> Points | None:
    """Those of a trial's reports that count, and that none of its others beats."""
    places = np.flatnonzero(trial.counting(settings.score))
    if not len(places):
        return None
    losses = settings.sign * trial.curve[places]
    if not settings.objectives:
        places, losses = places[[losses.argmin()]], losses.min(keepdims=True)
    others = trial.objective_losses[places]
    return Points(np.full(len(places), index), places, losses, others).undominated()
