"""Random cuts of real tasks, and the prior that is made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dabo._history.warping import Warping
from dabo._space.encoding import Encoder
from dabo.training.data.corpus import MIN_RUNS, MIN_STEPS, RealTask, task_weights
from dabo.training.data.labels import encode_configs, on_task_scale
from dabo.training.priors.tasks import Tasks, augment, draw_time_power, resample, some_rows

SHORTEST_CUT = 10
RATIO_SHARE = 0.8
"""Of the batches, those shown as the engine shows a metric with an evident bound."""


@dataclass(frozen=True)
class Cut:
    """Some runs of one task, all known up to the same step."""

    configs: Tensor
    curves: Tensor

    def select(self, rows: Tensor) -> "Cut":
        return Cut(self.configs[rows], self.curves[rows])

    def on_scale(self, times: Tensor, generator: torch.Generator, power: float = 1.0) -> Tensor:
        """[runs, times] on the cut's own scale; NaN from a divergence onward."""
        return resample(on_task_scale(self.curves), times, generator, power)


class RealPrior:
    """Real curves and configurations. Unless `plain`, cut short and warped at random."""

    def __init__(
        self,
        tasks: Sequence[RealTask],
        emphasis: Mapping[str, float] | None = None,
        plain: bool = False,
    ) -> None:
        self.tasks, self.plain = tasks, plain
        self.weights = torch.from_numpy(task_weights(tasks, emphasis or {}))
        self.configs = [encode_configs(task) for task in tasks]
        self.sizes = torch.tensor([len(task.curves) for task in tasks])
        spaces = [(task.source, Encoder(task.configs).keys) for task in tasks]
        self.siblings = [
            [other for other, same in enumerate(spaces) if same == own and other != index]
            or [index]
            for index, own in enumerate(spaces)
        ]
        """For each task, the others of its source and space, or else itself."""

    def cut(self, generator: torch.Generator, fewest: int = MIN_RUNS, ratios: bool = False) -> Cut:
        """A random task with at least `fewest` runs, up to a step that most of them reached."""
        return self.family(0, generator, fewest, ratios)[0]

    def family(
        self, kin: int, generator: torch.Generator, fewest: int = MIN_RUNS, ratios: bool = False
    ) -> list[Cut]:
        """Such a cut, and `kin` of its siblings, shortened alike."""
        index = int(
            torch.multinomial(self.weights * (self.sizes >= fewest), 1, generator=generator)
        )
        draws, siblings = torch.rand(3, generator=generator).tolist(), self.siblings[index]
        rows = some_rows(len(siblings), kin, generator).tolist() if kin else []
        others = [self._cut(siblings[row], draws, MIN_RUNS, ratios) for row in rows]
        return [self._cut(index, draws, fewest, ratios), *others]

    def _cut(self, index: int, draws: list[float], fewest: int, ratios: bool) -> Cut:
        task, (dropped, shortened, chance) = self.tasks[index], draws
        lengths = np.sort(task.lengths)
        steps = int(lengths[min(int(dropped * 0.5 * len(lengths)), len(lengths) - fewest)])
        if chance < 0.5 and not self.plain:
            steps = max(round(steps * 0.2**shortened), min(steps, SHORTEST_CUT), MIN_STEPS)
        rows = task.known_until(steps)
        curves = task.curves[rows, :steps]
        if ratios and np.isfinite(curves).any():
            extremes = np.nanmin(curves).item(), np.nanmax(curves).item()
            warping = Warping.fit(1, extremes, np.fmin.reduce(curves, 1))
            curves = warping.losses(curves).astype(np.float32)
        return Cut(self.configs[index][rows], torch.from_numpy(curves))

    def draw(
        self,
        count: int,
        pool: int,
        times: Tensor,
        generator: torch.Generator,
        kin: Sequence[int] = (),
    ) -> Tasks:
        ratios = self.plain or torch.rand((), generator=generator).item() < RATIO_SHARE
        families = [self.family(len(kin), generator, ratios=ratios)]
        pool = min(pool, len(families[0][0].curves))
        families += [self.family(len(kin), generator, pool, ratios) for _ in range(count - 1)]
        families = [
            [
                cut.select(some_rows(len(cut.curves), size, generator))
                for cut, size in zip(cuts, (pool, *kin), strict=True)
            ]
            for cuts in families
        ]
        power = 1.0 if self.plain else draw_time_power(generator)
        curves = [
            torch.cat([cut.on_scale(times, generator, power) for cut in cuts]) for cuts in families
        ]
        configs = [torch.cat([cut.configs for cut in cuts]) for cuts in families]
        return augment(configs, torch.stack(curves), generator, vary=not self.plain)
