"""Which recorded tasks are worth keeping."""

import numpy as np
import pandas as pd

LEAST_SURVIVING = 0.3
LEAST_GAIN_IN_JITTERS, LEAST_RELATIVE_GAIN = 3.0, 0.01


def learns(runs: pd.DataFrame) -> bool:
    """Whether enough runs end finite, and the best tenth clearly improve on a typical first value.

    A gain is clear if it exceeds a few times those runs' jitter from one step to the next.
    """
    sign = 1 if runs["mode"].iloc[0] == "min" else -1
    losses = [sign * curve.astype(float) for curve in runs["curve"] if np.isfinite(curve[-1])]
    if len(losses) < LEAST_SURVIVING * len(runs):
        return False
    leaders = sorted(losses, key=np.min)[: max(1, len(runs) // 10)]
    first = np.median([curve[0] for curve in losses])
    gain = first - np.median([np.sort(curve)[len(curve) // 5] for curve in leaders])
    jitter = np.median([np.abs(np.diff(curve[len(curve) // 2 :])).mean() for curve in leaders])
    return bool(gain > max(LEAST_GAIN_IN_JITTERS * jitter, LEAST_RELATIVE_GAIN * abs(first)))
