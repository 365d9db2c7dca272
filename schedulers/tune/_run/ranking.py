"""Makes Tune's own `get_best_result`, `best_config` and `best_checkpoint` give DABO's winner."""

import math

from ray.tune.experiment import Trial

from dabo._history.state import State
from dabo._ray.trials import arrange_checkpoints


def rank_as_dabo(state: State, trials: dict[int, Trial]) -> list[Trial]:
    """Returns the trials that it changed. No log, and no trial's last result, is among the changes.

    Tune ranks by a last value that it keeps apart from both, and skips NaN there.
    """
    winner, metric, changed = state.winner, state.settings.metric, []
    for index, trial in trials.items():
        known, analysis = state.trials[index], trial.metric_analysis.get(metric)
        if analysis is None or not known.reports:
            continue
        last = known.reports[-1].value
        if winner and winner.trial == index:
            last = winner.value
        elif not (winner and known.is_eligible and state.sign * (last - winner.value) > 0):
            last = math.nan
        if last != analysis["last"] and not (math.isnan(last) and math.isnan(analysis["last"])):
            analysis["last"] = last
            trial.run_metadata.invalidate_cache()
            changed.append(trial)
    return changed


def offer_checkpoint(state: State, index: int, trial: Trial, step: int | None = None) -> None:
    """Have all of Tune's calls give the checkpoint of `step`, or with None, undo that.

    If the step has none, the best feasible one serves. Any that would outrank it ranks last.
    """
    known, sign = state.trials[index], state.sign
    saved = {known.checkpoints[r.step]: r for r in known.reports if r.step in known.checkpoints}
    gone = {
        known.checkpoints.get(known.reports[place].step) for place in known.discarded.nonzero()[0]
    }
    order = {
        name: (report.step != step, sign * report.value)
        for name, report in saved.items()
        if name not in gone and math.isfinite(report.value) and report.step not in known.excesses
    }
    best = None if step is None else min(order, key=order.__getitem__, default=None)

    def value_of(name: str) -> float:
        value = saved[name].value if name in saved else sign * math.inf
        outranks = best and name != best and not sign * (value - saved[best].value) > 0
        return sign * math.inf if outranks else value

    arrange_checkpoints(trial, state.settings.metric, value_of, best)
