"""Whether the model proposes configurations, or chooses among Tune's samples."""

from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter
from ray.tune.search.variant_generator import parse_spec_vars

from dabo._history.state import State
from dabo._ray.samples import SampleSource, searchers
from dabo._ray.trials import has_placeholders, unresolved_config
from dabo._space.literals import to_json
from dabo._space.space import Space
from dabo.errors import DaboError, warn
from dabo.schedulers.tune.searcher import DABOSearcher
from dabo.schedulers.tune.settings import Settings

_CALLS = 12
"""A `sample_from` that gives the same value this often is taken to follow from the other keys."""


def space_to_propose_from(
    source: SampleSource, first: Trial, settings: Settings, state: State
) -> Space | None:
    chain = [s for s in searchers(source.algorithm) if not isinstance(s, ConcurrencyLimiter)]
    asked = [type(searcher) for searcher in chain[1:]] == [DABOSearcher]
    if asked or state.events:  # a restored run goes on as it began
        proposes = state.settings.get("proposes", asked)
        return Space(source.spec["config"]) if proposes and source.spec else None
    if settings.propose is False:
        return None
    if type(source.algorithm) is not BasicVariantGenerator or not source.spec:
        return _choose("the samples come from a search_alg", say=settings.propose)
    if settings.start_all:
        return _choose("start_all starts every sample", say=settings.propose)
    if parse_spec_vars(source.spec)[2] and not settings.propose:
        return None
    try:
        space = Space(source.spec["config"])
    except DaboError as error:
        return _choose(str(error), say=True)
    if _draws_at_random(source, first):
        return _choose("a sample_from function draws at random, which no proposal steers", say=True)
    if not has_placeholders(unresolved_config(first)):  # Tune writes those as tuples
        space.warn_if_nothing_varies()
    # Proposals never repeat a configuration, nor one of the warm start's.
    if space.size == 1 or (space.size and settings.warm_start):
        return _choose("the space may hold no untried configuration", say=settings.propose)
    return space


def _draws_at_random(source: SampleSource, trial: Trial) -> bool:
    unresolved, config = unresolved_config(trial), to_json(trial.config)
    calls = _CALLS if has_placeholders(unresolved) else 0
    return any(to_json(source.resolve(unresolved)) != config for _ in range(calls))


def _choose(reason: str, *, say: bool | None) -> Space | None:
    if say:
        warn(
            f"choosing among Tune's samples, not proposing: {reason} (pass propose=False to "
            "silence this)"
        )
    return None
