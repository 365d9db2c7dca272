"""The main method as an Optuna sampler and pruner."""

import os
import secrets
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, Trial

from dabo._history.events import Config
from dabo._history.settings import checked_bounds, checked_objectives
from dabo._history.state import State
from dabo._history.warping import Bounds
from dabo._posterior.forecaster import Forecaster
from dabo._space.domains import draw
from dabo._space.space import from_optuna
from dabo._transfer.sources import Source, checked_sources
from dabo.errors import DaboError, whole_number
from dabo.logs.optuna_trials import REASON, add_report, modes_of, objective_name
from dabo.policy import Policy
from dabo.schedulers.optuna._earlier import WarmStart, stored_runs
from dabo.schedulers.optuna._mirror import Mirror, MirrorOptions

# Kept apart from the sampler and the pruner, which so pickle as their arguments alone.
_MIRRORS: WeakKeyDictionary[object, dict[str, Mirror]] = WeakKeyDictionary()
_WARM_STARTS: WeakKeyDictionary[object, dict[str, WarmStart]] = WeakKeyDictionary()
_LOCK = threading.Lock()


class DABOSampler(BaseSampler):
    """Proposes the configuration that DA-PFN scores highest, given all of the study's curves.

    Args:
        max_t: The steps of a full trial, whether they count from 0 or from 1; or the parameter
            that holds each trial's own, or a function of the parameters. Left out, it is learned.
        seed: The same seed and the same history give the same trials.
        log_scale, bounds, policy, model: As for `dabo.Study`.
        warm_start: Earlier runs to learn from. What is learned is stored in the study.

    An argument given to either the sampler or the pruner of a study holds for both.
    """

    _sources: Sequence[Source] = ()

    def __init__(
        self,
        max_t: int | str | Callable[[Config], int] | None = None,
        seed: int | None = None,
        *,
        log_scale: bool | None = None,
        bounds: Bounds | None = None,
        policy: str | Policy | None = None,
        model: str | os.PathLike[str] | Forecaster | None = None,
        warm_start: Source | Sequence[Source] | None = None,
    ) -> None:
        self._sources = checked_sources(warm_start)
        self._seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
        self._given = _checked(
            max_t, bounds, seed=self._seed, log_scale=log_scale, policy=policy, model=model
        )

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if self._sources:
            with _LOCK:
                own = _WARM_STARTS.setdefault(self, {})
                own.setdefault(study.study_name, WarmStart(self._sources)).update(study)

    def after_trial(self, study: Study, trial: FrozenTrial, state: Any, values: Any) -> None:
        self.before_trial(study, trial)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with _mirror_of(study, self) as mirror:
            return dict(mirror.space.distributions) if mirror.space else {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with _mirror_of(study, self) as mirror:
            config = mirror.propose(trial.number) if search_space else {}
        return {name: value for name, value in config.items() if name in search_space}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """At random: Optuna asks this of a parameter or a range that no trial has shown yet."""
        _modes_of(study)
        rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(param_name.encode())])
        return draw(from_optuna(param_distribution, param_name), rng)


class DABOPruner(BasePruner):
    """Prunes a trial once DA-PFN forecasts that a fresh one would make better use of the steps.

    Args:
        max_t, log_scale, bounds, policy, model: As for `DABOSampler`.
        grace_period: Every trial runs at least this many steps, unless it diverges.
    """

    def __init__(
        self,
        max_t: int | str | Callable[[Config], int] | None = None,
        grace_period: int | None = None,
        *,
        log_scale: bool | None = None,
        bounds: Bounds | None = None,
        policy: str | Policy | None = None,
        model: str | os.PathLike[str] | Forecaster | None = None,
    ) -> None:
        grace = None if grace_period is None else whole_number("grace_period", grace_period, 0)
        self._given = _checked(
            max_t, bounds, grace_period=grace, log_scale=log_scale, policy=policy, model=model
        )

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        return _prunes(study, trial.number, self)


def should_prune(trial: Trial, values: Sequence[float], step: int) -> bool:
    """Report a value for each objective, and learn whether to raise `optuna.TrialPruned`.

    It stands for `trial.report` and `trial.should_prune`, which refuse several objectives.
    """
    study = trial.study
    parts = [
        part for part in (study.pruner, study.sampler) if isinstance(part, DABOPruner | DABOSampler)
    ]
    if not parts:
        raise DaboError("should_prune needs the study to have a DABOSampler or a DABOPruner")
    if np.ndim(values) != 1 or len(values) != len(study.directions):
        raise DaboError(
            f"should_prune needs {len(study.directions)} values, one for each objective"
        )
    if len(values) == 1:
        trial.report(values[0], step)
    else:
        add_report(trial, whole_number("step", step, 0), list(map(float, values)))
    return _prunes(study, trial.number, parts[0])


def _prunes(study: Study, number: int, caller: DABOSampler | DABOPruner) -> bool:
    with _mirror_of(study, caller) as mirror:
        reason = mirror.reason_to_prune(number)
    if reason is not None:
        # Optuna gives a pruner no public way to write on the trial itself.
        study.set_user_attr(f"{REASON}:{number}", reason)
    return reason is not None


def _checked(max_t: Any, bounds: Bounds | None, **others: Any) -> dict[str, Any]:
    """The arguments that were given. A bad one is refused now, not in the first trial."""
    if not (max_t is None or isinstance(max_t, str) or callable(max_t)):
        max_t = whole_number("max_t", max_t)
    arguments = {"max_t": max_t, "bounds": checked_bounds(bounds), **others}
    MirrorOptions(**arguments).search(State(), None)
    return {name: value for name, value in arguments.items() if value is not None}


def _modes_of(study: Study) -> list[Any]:
    modes = modes_of(study)
    checked_objectives({objective_name(place): mode for place, mode in enumerate(modes[1:], 1)})
    return modes


@contextmanager
def _mirror_of(study: Study, caller: DABOSampler | DABOPruner) -> Iterator[Mirror]:
    """Up to date, and the caller's alone meanwhile. A study's sampler and pruner share one."""
    sampler = caller if isinstance(caller, DABOSampler) else study.sampler
    pruner = caller if isinstance(caller, DABOPruner) else study.pruner
    parts = [part for part in (sampler, pruner) if isinstance(part, DABOSampler | DABOPruner)]
    modes, given = _modes_of(study), parts[0]._given | parts[-1]._given
    for name, value in parts[0]._given.items():
        if given[name] != value:
            raise DaboError(
                f"DABOSampler has {name}={value!r} and DABOPruner has {name}={given[name]!r}: "
                "give it to one of them, and it holds for both"
            )
    options = MirrorOptions(**given)
    with _LOCK:
        # Under Hyperband a sampler is handed a subclass that shows it only one bracket's trials.
        trials = Study.get_trials(study, deepcopy=False)
        mirrors = _MIRRORS.setdefault(parts[0], {})
        mirror = mirrors.pop(study.study_name, None)
        # A new parameter brings more of the earlier runs. Looking once a trial is enough.
        earlier = mirror.earlier if mirror and caller is pruner else stored_runs(study)
        if not (mirror and mirror.earlier == earlier and mirror.reflects(trials, options, modes)):
            mirror = Mirror(options, modes, stored_runs(study))
        mirror.read(trials)
        yield mirror
        mirrors[study.study_name] = mirror  # not after Ctrl-C or an error, which leave it half done
