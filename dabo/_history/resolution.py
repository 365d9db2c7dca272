"""The smallest change that a metric can show, such as one validation row of an accuracy."""

import numpy as np

_FEWEST, _MOST = 6, 1000
_TOLERANCE = 0.02


class Resolution:
    def __init__(self) -> None:
        self._values: set[float] = set()
        self._found: tuple[int, float] = (0, 0.0)

    def note(self, value: float) -> None:
        if len(self._values) <= _MOST:
            self._values.add(value)

    @property
    def step(self) -> float:
        """What all gaps between the values are multiples of. It is 0 if there is no such thing."""
        if self._found[0] != (count := len(self._values)):
            self._found = count, self._measure() if _FEWEST <= count <= _MOST else 0.0
        return self._found[1]

    def _measure(self) -> float:
        values = np.array(sorted(self._values))
        gaps = np.diff(values)
        gaps = gaps[gaps > 1e-6 * np.abs(values[1:])]  # one value, rounded in two ways
        if len(gaps) < _FEWEST - 1 or gaps.max() / 1e4 > gaps.min():
            return 0.0
        multiples = gaps / gaps.min()
        return float(gaps.min()) * np.allclose(multiples, multiples.round(), 0, _TOLERANCE)
