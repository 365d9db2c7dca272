"""Where one learning curve will end: DA-LCE's CD-PFN, for any unit, direction and steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.utils.rnn import pad_sequence

from dabo.checkpoints import bundled_path
from dabo.curve_network import CDPFN, KIND, load_curve_network
from dabo.errors import DaboError
from dabo.forecast import Forecast
from dabo.inference import quiet_inference
from dabo.prefix import Prefix

PRESETS = {"easy": (0.6, -0.3, -0.8), "hard": (0.0, 0.7, 1.2)}
"""Progress, non-linearity and volatility, in standard deviations from those of real curves."""
MOST_POINTS = 1_000_000
POINTS_A_PASS = 50_000
CURVES_A_PASS = 256

Numbers = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class _Question:
    steps: np.ndarray
    losses: np.ndarray
    target: float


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
    bounds: tuple[float, float] | None = None,
    difficulty: str | Numbers | None = None,
    model: str | Path | None = None,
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
        bounds: The lowest and highest value that the metric can take, such as (0, 1).
        difficulty: "easy", "hard", or the three standardised features of the whole curve.
        model: Weights from `dabo train --model cd-pfn`, to replace the bundled ones.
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
    if bounds is not None and not bounds[0] < bounds[1]:
        raise DaboError(f"bounds must be (lowest, highest), got {bounds!r}")
    if bounds is not None and any(
        ((c < bounds[0]) | (c > bounds[1]))[np.isfinite(c)].any() for c in curves
    ):
        raise DaboError(f"a curve has values outside the bounds {bounds!r}")
    override, network = _override(difficulty), load_model(model)

    asked = [_ask(sign * c, s, t) for c, s, t in zip(curves, all_steps, targets, strict=True)]
    histograms = {i: ([a, a], [1.0]) for i, a in enumerate(asked) if isinstance(a, float)}
    waiting = {i: a for i, a in enumerate(asked) if isinstance(a, _Question)}
    for rows in _passes(waiting):
        answers = _answer(network, [waiting[row] for row in rows], best, override)
        histograms.update(zip(rows, answers, strict=True))
    forecasts = []
    for edges, masses in (histograms[row] for row in range(len(asked))):
        values = sign * np.asarray(edges)
        limited = values.clip(*bounds) if bounds and len(masses) > 1 else values
        forecasts.append(Forecast(limited, masses))
    return forecasts if batch else forecasts[0]


def direction(mode: str) -> int:
    """The sign that turns a metric into a loss."""
    if mode not in ("min", "max"):
        raise DaboError(f"mode must be 'min' or 'max', got {mode!r}")
    return 1 if mode == "min" else -1


def load_model(model: str | Path | None) -> CDPFN:
    path = bundled_path(KIND) if model is None else Path(model).absolute()
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(maxsize=8)
def _load(path: Path, modified: int) -> CDPFN:
    return load_curve_network(path)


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


def _ask(losses: np.ndarray, steps: Any, target: float) -> _Question | float:
    """What to ask the network, or the loss itself where that is already settled."""
    times = np.arange(1.0, len(losses) + 1) if steps is None else _numbers(steps, "steps")
    if len(times) != len(losses):
        raise DaboError(f"a curve has {len(losses)} values, but {len(times)} steps")
    if not (np.isfinite(times).all() and times[0] >= 0 and (np.diff(times) > 0).all()):
        raise DaboError("steps must start at 0 or later, and rise")
    if not math.isfinite(target):
        raise DaboError(f"to_step must be a finite number, got {target}")
    finite = np.isfinite(losses)
    if not finite[-1] and target > times[finite].max(initial=-1):
        return math.inf
    times, losses = times[finite], losses[finite]
    if target <= times[-1]:
        if target not in times:
            raise DaboError(
                f"to_step {target:g} has no value, and is before the last step, {times[-1]:g}"
            )
        return float(losses[times == target][0])
    # A counter that starts at 0 is one report behind.
    shift = 0 if times[0] > 0 else times[1] if len(times) > 1 else 1
    return _Question(times + shift, losses, target + shift)


def _override(difficulty: str | Numbers | None) -> torch.Tensor | None:
    if difficulty is None:
        return None
    given = PRESETS.get(difficulty, [math.nan]) if isinstance(difficulty, str) else difficulty
    features = _numbers(given, "difficulty")
    if len(features) != 3 or not np.isfinite(features).all():
        raise DaboError(f"difficulty must be 'easy', 'hard' or three numbers, got {difficulty!r}")
    return torch.tensor(features).float().clamp(-5, 5)


def _passes(questions: dict[int, _Question]) -> list[list[int]]:
    """Curves of like length together, so that padding stays small."""
    passes: list[list[int]] = []
    for row in sorted(questions, key=lambda row: len(questions[row].losses)):
        room = min(CURVES_A_PASS, POINTS_A_PASS // len(questions[row].losses))
        if not passes or len(passes[-1]) >= room:
            passes.append([])
        passes[-1].append(row)
    return passes


def _answer(
    network: CDPFN, questions: list[_Question], best: bool, override: torch.Tensor | None
) -> list[Any]:
    """The edges and masses of each question's histogram of losses."""
    with quiet_inference():
        prefix = Prefix.observe(
            pad_sequence([torch.from_numpy(q.steps) for q in questions], batch_first=True),
            pad_sequence([torch.from_numpy(q.losses) for q in questions], batch_first=True),
            torch.tensor([len(q.losses) for q in questions]),
        )
        if override is not None:
            prefix = prefix.stating(override)
        targets = prefix.targets(torch.tensor([[q.target] for q in questions], dtype=torch.float64))
        logits = network(prefix.tokens, prefix.present, prefix.dynamics, targets)[int(best)]
        edges = prefix.restore(network.bins.edges)
        return list(zip(edges.numpy(), logits[:, 0].double().softmax(-1).numpy(), strict=True))
