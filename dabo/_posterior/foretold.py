"""Where only a trial's end counts, its earlier values are just evidence about that.

The network takes a low value for an achievement. So a value that flatters, like the mean of the
easiest folds or an overfitting curve's low point, is replaced by the end that it foretells.
"""

import numpy as np
from numpy.typing import NDArray

from dabo.policy import Floats

_FEWEST = 2


def as_ends(curves: Floats, lengths: NDArray[np.int64]) -> Floats:
    """`curves` are losses [trials, points]. Those of full length show what each point foretells."""
    whole = (lengths == curves.shape[1]) & np.isfinite(curves).all(1)
    if (count := whole.sum()) < _FEWEST:
        return curves
    known, ends = curves[whole], curves[whole, -1:]
    flatters = (known < ends).mean(0) > 0.5
    centred = known - known.mean(0)
    # A line for each point. One imagined trial pulls its slope toward one.
    variances, covariances = np.square(centred).mean(0), (centred * ends).mean(0)
    slopes = (count * covariances / (variances + 1e-12) + 1) / (count + 1)
    foretold = np.maximum(ends.mean() + slopes * (curves - known.mean(0)), ends.min())
    foretold[whole] = ends
    return np.where(flatters, np.maximum(curves, foretold), curves)
