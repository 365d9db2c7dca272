"""What each configuration is worth, and so the incumbents, the winner and the checkpoints to keep.

There is one way for every search. The reports that count lose their luck, a configuration takes
the mean over its repeats, and the front is what nothing beats. One metric is a front of one point,
no `repeat` is one repeat, and under Optuna only the end counts, as it was returned.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dabo._history import luck
from dabo._history.events import Config
from dabo._history.luck import Floats
from dabo._history.points import Points, Results, joined, undominated
from dabo._history.repeats import Configurations
from dabo._history.settings import SearchSettings
from dabo._history.trial import Report, Trial
from dabo._history.warping import Warping
from dabo.forecast import Forecast

_FINALISTS, _NEIGHBOURS = 12, 32
_DEVIATIONS = np.linspace(-4, 4, 33)
_SKEW = np.where(_DEVIATIONS < 0, 1.3, 2.2)
"""In deviations of a report, how far another run of a winner scatters to either side."""
_SEED_SHARES = np.array([0.02, 0.2])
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


class Ranked(NamedTuple):
    """A configuration, under its best trial. Unless it is `complete`, `value` is an estimate."""

    trial: int
    config: Config
    value: float
    complete: bool
    repeats: list[tuple[int, Report] | None]


class Scoreboard:
    """At one moment. It takes over what the `previous` one knew, but for `changed` trials."""

    def __init__(
        self,
        trials: list[Trial],
        settings: SearchSettings,
        extremes: tuple[float, float],
        changed: Iterable[int],
        previous: "Scoreboard | None",
    ) -> None:
        self._trials, self._settings = trials, settings
        self._results: dict[int, Results] = previous._results if previous else {}
        self._judged: tuple[object, Any] = previous._judged if previous else (None, None)
        """What `_pulls` last came from, which most reports leave as it is."""
        known = previous._columns if previous else np.zeros((4, 0))
        self._columns: Floats = np.c_[known, np.full((4, len(trials) - known.shape[1]), np.inf)]
        for index in changed if previous else range(len(trials)):
            self._columns[:, index] = *trials[index].losses(settings.sign), self._score(index)
        self.bests, self.feasible, self.latest, self.losses = self._columns
        """Each trial's best loss, best feasible one, latest if it is feasible, and result."""
        self.configurations = Configurations(trials, self.losses, settings.repeat)
        self.warping = Warping.fit(
            settings.sign, extremes, self.bests, settings.bounds or (None, None), settings.log_scale
        )

    def _score(self, index: int) -> float:
        self._results.pop(index, None)
        if not self._trials[index].counting(self._settings.score).any():
            return np.inf
        self._results[index] = own = Results(index, self._trials[index], self._settings)
        return float(own.best.losses[0])

    @cached_property
    def front(self) -> list[Best]:
        """The winner first."""
        return [self._described(int(point.trials), int(point.places)) for point in self._front]

    @property
    def winner(self) -> Best | None:
        """Where no model can be had yet, and none was insisted on, the front runner stands in."""
        if self.front or self._settings.score != "saved" or self._settings.repeat:
            return next(iter(self.front), None)
        if (index := self.front_runner) is None or not self._trials[index].is_eligible:
            return None
        return self._described(index, len(self._trials[index].reports) - 1)

    @cached_property
    def front_runner(self) -> int | None:
        """Of the trials whose latest report is feasible, the best of those that got furthest."""
        latest, trials = self.latest - self.configurations.trial_offsets, self._trials
        feasible = np.flatnonzero(latest < np.inf).tolist()
        return min(feasible, key=lambda index: (-trials[index].step, latest[index]), default=None)

    @cached_property
    def incumbents(self) -> Points:
        """What a trial must beat: the front, and the estimates of those that lack repeats."""
        partial = self._points(~self.configurations.complete)
        return undominated(self._joined([self._front, partial]), "losses")

    @cached_property
    def ranking(self) -> list[Ranked]:
        """The winner first, and last the configurations that lack repeats."""
        table, levels = self.configurations, self.means.levels
        rows = [*table.rows[self._front.trials[:1]], *np.lexsort((levels, ~table.complete))]
        return list(map(self._ranked, dict.fromkeys(rows)))

    @cached_property
    def means(self) -> Points:
        """Each configuration's worth, under the best of its reports that can be shipped."""
        table, counts = self.configurations, self.configurations.known.sum(1)
        trials, starts = table.members[table.known], counts.cumsum() - counts
        own = [self._results[index] for index in trials.tolist()]
        bests = self._joined(each.best for each in own)
        left = self._joined(each.points[:1] if len(each.points) else each.best for each in own)
        gone = [not len(each.points) for each in own]
        means = left[np.lexsort((left.levels, gone, table.rows[trials]))[starts]]
        lucks = np.add.reduceat(bests.levels - bests.losses + self._pulls[trials], starts)
        means.losses, means.levels = table.means, table.means + lucks / counts
        means.others = np.add.reduceat(bests.others, starts) / counts[:, None]
        return means

    def place_of(self, index: int) -> int | None:
        """The report by which a trial is judged, if any of them counts."""
        own, shipped = self._results.get(index), self._front.places[self._front.trials == index]
        return int([*shipped, *own.best.places][0]) if own else None

    def steps_to_keep(self) -> set[tuple[int, int]]:
        """Each trial and step whose checkpoint is a model to ship, or may yet become one."""
        trials, results, settings, kept = self._trials, self._results, self._settings, [self._front]
        live = [index for index in results if not trials[index].final]
        if settings.repeat:  # a mean may win, however poor its first part is
            kept += [part for i in live for part in (results[i].points, results[i].fallbacks)]
        if len(self._front) and not settings.complete:
            leads, points = set(live) & set(self._front.trials), self._contenders
            fallbacks = [results[i].fallbacks for i in leads if not settings.repeat]
            rest = points[~np.isin(points.trials, list(leads))]
            reach = self._front.levels[0] + 2 * luck.MOST_PULL * self._noise
            kept += [undominated(self._joined([rest, *fallbacks])), points[points.levels < reach]]
        points = self._joined([*kept, self._points(~self.configurations.complete)])
        return {
            (int(each.trials), trials[each.trials].reports[each.places].step) for each in points
        }

    def baseline(self, index: int) -> Baseline:
        feasible, row = bool(self.feasible[index] < np.inf), self.configurations.rows[index]
        loss = float((self.feasible if feasible else self.bests)[index])
        value = self._ranked(row).value if row >= 0 else self._settings.sign * loss
        config = self.configurations.config_of(index)
        return Baseline(index, config, value if loss < np.inf else None, feasible)

    def _described(self, index: int, place: int) -> Best:
        """A report, together with those of its configuration's other repeats."""
        table, trials, sign = self.configurations, self._trials, self._settings.sign
        report, metrics = trials[index].reports[place], trials[index].metrics_of(place)
        if table.count == 1:
            value, losses = report.value, self._retrained(index, place)
        else:
            own = {i: self.place_of(i) or 0 for i in table.trials_of(table.rows[index])}
            metrics = _mean_metrics([trials[i].metrics_of(at) for i, at in own.items()])
            values = [trials[i].reports[at].value for i, at in own.items()]
            variance = (np.var(values, ddof=1) + table.scatter**2) / 2 * (1 + 1 / table.count)
            value = float(np.mean(values))
            losses = sign * value + np.sqrt(variance) * _DEVIATIONS
        metrics.pop(self._settings.metric, None)
        losses = losses.clip(self.warping.floor, self.warping.ceiling)
        again = Forecast(sign * losses + 0.0, np.diff(ndtr(_DEVIATIONS)))
        return Best(index, table.config_of(index), report.step, value, metrics, again)

    def _retrained(self, index: int, place: int) -> Floats:
        """From one curve. A smooth one has a seed too: its rivals say what that may do."""
        curve = self._settings.sign * self._trials[index].curve
        curve, among = curve[np.isfinite(curve)], int(np.isfinite(curve[:place]).sum())
        noise = self._noise if luck.report_noise(curve, among) else 0
        centre = luck.level_around(curve, among, noise) + self._pulls[index]
        gaps = np.sort(self.bests[np.isfinite(self.bests)]) - self.bests.min()
        seed = np.clip(gaps[:3][-1] / 2, *np.median(gaps) * _SEED_SHARES)
        return centre + max(seed, self._noise) * _DEVIATIONS * _SKEW

    def _ranked(self, row: int) -> Ranked:
        table, whole = self.configurations, bool(self.configurations.complete[row])
        own = {i: self._trials[i].reports[self.place_of(i) or 0] for i in table.trials_of(row)}
        shown = np.mean([report.value for report in own.values()])
        value = float(shown if whole else self._settings.sign * table.means[row])
        repeats = [(i, own[i]) if i in own else None for i in table.members[row].tolist()]
        return Ranked(int(self.means.trials[row]), table.config_of(min(own)), value, whole, repeats)

    def _joined(self, parts: Iterable[Points]) -> Points:
        return joined(parts, len(self._settings.objectives))

    def _points(self, rows: NDArray[np.bool_]) -> Points:
        if self.configurations.count > 1:
            return self.means[rows]
        points = self._joined(self._results[i].points for i in self.configurations.members[rows, 0])
        points.levels += self._pulls[points.trials]
        return points

    @cached_property
    def _contenders(self) -> Points:
        table = self.configurations
        means = np.where(table.complete, table.means, np.inf)
        best = np.sort(means)[: None if self._settings.objectives else _FINALISTS]
        return self._points(table.complete & (means <= best.max(initial=-np.inf)))

    @cached_property
    def _front(self) -> Points:
        """By levels, but none stays that showed less than another in every respect."""
        return undominated(undominated(self._contenders), "losses")

    @cached_property
    def _noise(self) -> float:
        """The deviation of a report among the best. One curve says little of it."""
        best = map(self._results.get, np.argsort(self.losses, kind="stable")[:_FINALISTS].tolist())
        return float(np.sqrt(np.mean([r.noise**2 for r in best if r and r.noise is not None] or 0)))

    @cached_property
    def _pulls(self) -> Floats:
        """What the other trials add to each one's level. A smooth curve is left as it is."""
        pulls, offsets = np.zeros(len(self.losses)), self.configurations.trial_offsets
        if not (self._settings.discounts_luck and (noise := self._noise)):
            return pulls
        levels = np.where(self.losses < np.inf, self.losses, self.bests) - offsets
        near = np.argsort(levels, kind="stable")[: min(_NEIGHBOURS, np.isfinite(levels).sum())]
        noisy, trials = np.ones(len(levels), bool), [self._trials[index] for index in near]
        for index in self._results.keys() & near.tolist():
            own = self._results[index]
            # One that is too short to show its noise has had its share of luck.
            pulls[index], noisy[index] = noise * (own.noise is None), own.noise != 0
            levels[index] = own.best.levels[0] + pulls[index] - offsets[index]
        evidence = noise, levels[near].tolist(), [(id(t), t.step, t.fate) for t in trials]
        if evidence != self._judged[0]:
            self._judged = evidence, luck.pull_of_neighbours(trials, levels[near], noise)
        pulls[near] += self._judged[1]
        return pulls * noisy


def _mean_metrics(rows: list[dict[str, Any]]) -> dict[str, Any]:
    shared = [name for name in rows[0] if all(isinstance(r.get(name), int | float) for r in rows)]
    return {name: float(np.mean([row[name] for row in rows])) for name in shared}
