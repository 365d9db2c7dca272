"""Makes Tune's own `get_best_result`, `best_trial` and `best_config` name DABO's winner."""

import math

from ray.tune.experiment import Trial

from dabo._history.state import State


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
