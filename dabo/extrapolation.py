"""Where one learning curve will end: DA-LCE's CD-PFN, for any unit, direction and steps."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike

from dabo._dalce.forecasts import CurveForecaster, Numbers, direction
from dabo.errors import DaboError
from dabo.forecast import Forecast

PRESETS = {"easy": (0.6, -0.3, -0.8), "hard": (0.0, 0.7, 1.2)}
"""Progress, non-linearity and volatility, in standard deviations from those of real curves."""
MOST_POINTS = 1_000_000


@overload
def extrapolate(curve: Sequence[Numbers], to_step: ArrayLike, **options: Any) -> list[Forecast]: ...
@overload
def extrapolate(curve: Numbers, to_step: ArrayLike, **options: Any) -> Forecast: ...
def extrapolate(  # type: ignore[misc]
    curve: Any,
    to_step: ArrayLike,
    mode: str,
    *,
    steps: Any = None,
    best: bool = False,
    bounds: tuple[float | None, float | None] | None = None,
    difficulty: str | Numbers | None = None,
    model: str | Path | None = None,
    may_drop: bool = False,
) -> Forecast | list[Forecast]:
    """Forecast a curve's value at `to_step`. A batch of curves gives a list of forecasts.

    Args:
        curve: The values so far, or several such curves of any lengths. NaN or None before the
            last value is a missing report. A curve that ends in NaN or infinity has diverged, and
            its forecast is the worst infinity.
        to_step: The step to forecast, or one for each curve.
        mode: "min" if lower is better, "max" if higher is.
        steps: When each value was reported, with any gaps; 1, 2, 3, ... by default. In a batch,
            one sequence for all curves, or one for each.
        best: Forecast the best value after the last report up to `to_step`, not the value there.
        bounds: The lowest and highest value that the metric can take, such as (0, 1). Either
            may be None.
        difficulty: "easy", "hard", or the three standardised features of the whole curve.
        model: Weights from `dabo train --model cd-pfn`, to replace the bundled ones.
        may_drop: The learning rate has yet to decay, so a plateau may end in a large gain.
    """
    sign = direction(mode)
    batch = _is_batch(curve)
    curves = [_numbers(values, "curve") for values in (_rows(curve) if batch else [curve])]
    all_steps = _rows(steps) if _is_batch(steps) else [steps] * len(curves)
    targets = _numbers(to_step if np.ndim(to_step) else [to_step] * len(curves), "to_step")
    if not len(curves) == len(all_steps) == len(targets):
        raise DaboError(
            f"give `steps` and `to_step` once, or once for each of {len(curves)} curves"
        )
    times = [
        np.arange(1.0, len(values) + 1) if given is None else _numbers(given, "steps")
        for given, values in zip(all_steps, curves, strict=True)
    ]
    forecaster = CurveForecaster(
        sign, model, best, _range(bounds, curves), _override(difficulty), may_drop=may_drop
    )
    forecasts = forecaster.forecasts(list(zip(times, curves, targets, strict=True)))
    return forecasts if batch else forecasts[0]


def _range(bounds: Any, curves: list[np.ndarray]) -> tuple[float, float]:
    low, high = (None, None) if bounds is None else bounds
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not low < high:
        raise DaboError(f"bounds must be (lowest, highest), got {bounds!r}")
    if any(((curve < low) | (curve > high))[np.isfinite(curve)].any() for curve in curves):
        raise DaboError(f"a curve has values outside the bounds {bounds!r}")
    return low, high


def _rows(data: Any) -> list[Any]:
    if hasattr(data, "columns"):
        raise DaboError("a table is ambiguous: pass one column, or a list of curves")
    return list(data)


def _is_batch(data: Any) -> bool:
    if hasattr(data, "ndim") and data.ndim != 1:
        return bool(data.ndim > 1)
    return hasattr(data, "__len__") and len(data) > 0 and np.ndim(next(iter(data))) > 0


def _numbers(data: Any, name: str) -> np.ndarray:
    try:
        numbers = np.asarray(data, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DaboError(f"{name} must hold numbers ({error})") from None
    if numbers.ndim != 1 or not len(numbers):
        raise DaboError(f"{name} must be a sequence of at least one number")
    if len(numbers) > MOST_POINTS:
        raise DaboError(f"{name} has over {MOST_POINTS:,} values: thin it, and give its `steps`")
    return numbers


def _override(difficulty: str | Numbers | None) -> torch.Tensor | None:
    if difficulty is None:
        return None
    given = PRESETS.get(difficulty, [math.nan]) if isinstance(difficulty, str) else difficulty
    features = _numbers(given, "difficulty")
    if len(features) != 3 or not np.isfinite(features).all():
        raise DaboError(f"difficulty must be 'easy', 'hard' or three numbers, got {difficulty!r}")
    return torch.tensor(features).float().clamp(-5, 5)
