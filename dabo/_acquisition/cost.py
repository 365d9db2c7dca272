"""What it costs to go after a trial's chance, given that the trial can be dropped on the way."""

import numpy as np
from numpy.typing import NDArray

from dabo.policy import Floats

LOOKS = 5


def looks_ahead(job: NDArray[np.number], horizon: NDArray[np.number]) -> Floats:
    """[..., LOOKS] further steps, rising by a fixed factor from the next job to the horizon."""
    job = np.minimum(job, horizon)[..., None]
    return job * (horizon[..., None] / job) ** np.linspace(0, 1, LOOKS)


def expected_steps(chances: Floats, looks: Floats, resolved: Floats) -> Floats:
    """[..., thresholds]: the steps until a trial has passed a threshold, or shown that it cannot.

    `resolved` [..., LOOKS] is the share of the doubt about its result that each look removes. If a
    look removes a share r, a trial with a chance p survives it with a chance of about p ** r. So a
    trial costs one job where early values tell all, and its whole length where they tell nothing.
    """
    known, log_chances = np.maximum.accumulate(resolved, -1), np.log(np.maximum(chances, 1e-30))
    further = np.diff(looks)
    return looks[..., :1] + sum(
        np.exp(known[..., [look]] * log_chances) * further[..., [look]] for look in range(LOOKS - 1)
    )
