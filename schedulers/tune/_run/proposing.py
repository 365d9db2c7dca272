"""Whether the model proposes configurations, or chooses among Tune's samples."""

from contextlib import suppress
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter
from ray.tune.search.variant_generator import parse_spec_vars

from dabo._history.events import Added, Bound
from dabo._history.state import State
from dabo._ray.samples import SampleSource, searchers
from dabo._ray.trials import has_placeholders, unresolved_config
from dabo._scheduling.search import Search
from dabo._space import literals
from dabo._space.derived import follows_from_config
from dabo._space.space import Space
from dabo.errors import DaboError, warn
from dabo.schedulers.tune.searcher import DABOSearcher
from dabo.schedulers.tune.settings import Settings


def space_to_propose_from(
    source: SampleSource, first: Trial, settings: Settings, state: State
) -> Space | None:
    if state.settings.space and state.settings.space_changes:
        return Space.from_json(state.settings.space)
    chain = [s for s in searchers(source.algorithm) if not isinstance(s, ConcurrencyLimiter)]
    asked = [type(searcher) for searcher in chain[1:]] == [DABOSearcher]
    if asked or state.events:  # a restored run goes on as it began
        proposes = asked if state.settings.proposes is None else state.settings.proposes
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
    if not all(map(follows_from_config, source.functions)):
        return _choose(
            "no proposal steers a sample_from function that draws its own values", say=True
        )
    if source.functions and settings.own_lengths:
        return _choose("max_t may depend on a sample_from function", say=settings.propose)
    if not has_placeholders(unresolved_config(first)):  # Tune writes those as tuples
        space.warn_if_nothing_varies()
    # Proposals never repeat a configuration.
    if space.size == 1:
        return _choose("the space may hold no untried configuration", say=settings.propose)
    return space


def declared_space(source: SampleSource) -> dict[str, Any] | None:
    """As JSON, unless a searcher holds it or only Tune can read it."""
    with suppress(DaboError):
        if source.spec and (space := Space(source.spec["config"])).size != 1:
            return space.to_json()
    return None


def go_on_in(search: Search, space: dict[str, Any], changes: tuple[dict[str, Any], ...]) -> None:
    """Propose from a space that `set_space` has left on record, whoever drew the samples so far."""
    drawn = {e.trial: e.unresolved for e in search.state.events if isinstance(e, Added)}
    for index, trial in enumerate(search.state.trials):
        # A space holds placeholders, and so must the trials that proposals start from.
        unresolved = drawn[index if trial.first is None else trial.first]
        if unresolved not in (None, literals.to_json(trial.sample)):
            search.log(Bound(index, sample=literals.from_json(unresolved)))
    search.configure(proposes=True)
    search.set_space(Space.from_json(space), changes)


def _choose(reason: str, *, say: bool | None) -> Space | None:
    if say:
        warn(
            f"choosing among Tune's samples, not proposing: {reason} (pass propose=False to "
            "silence this)"
        )
    return None
