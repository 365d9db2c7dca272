"""The real scheduler, search algorithm, trials and record, with workers that only pretend."""

import io
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from ray.tune import Experiment, PlacementGroupFactory
from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import BasicVariantGenerator, SearchGenerator

from dabo.local_ray import start_ray
from dabo.schedulers.tune.run import Run
from dabo.schedulers.tune.searcher import DABOSearcher
from dabo.schedulers.tune.settings import Settings

Curve = Callable[[dict[str, Any], int], float]
STEP_SECONDS = 10.0


@contextmanager
def simulated_workers(count: int) -> Iterator[None]:
    with start_ray(num_cpus=0, resources={"worker": count}):
        yield


class SimulatedTune:
    """Stands in for Tune's loop and for the adapter around it. Every step takes equally long."""

    resumed = reuses_actors = finished = False
    owns_cluster = True
    seconds_left = max_concurrent = None

    def __init__(
        self, space: dict[str, Any], samples: int | None, settings: Settings, folder: Path
    ) -> None:
        """With `samples=None`, the scheduler's searcher proposes from the whole space."""
        self.search_alg: Any = BasicVariantGenerator(random_state=settings.seed)
        if samples is None:
            self.search_alg = SearchGenerator(DABOSearcher(settings.seed))
            self.search_alg.set_search_properties(settings.metric, settings.mode, space)
        experiment = Experiment(
            "simulated",
            lambda config: None,
            config=space,
            num_samples=samples or 2**63 - 1,
            resources_per_trial=PlacementGroupFactory([{"worker": 1}]),
            storage_path=str(folder),
        )
        self.search_alg.add_configurations([experiment])
        self._trials: list[Trial] = []
        self._running: deque[Trial] = deque()
        self._steps: dict[Trial, int] = {}
        self.draw()
        self.run = Run(settings, self, self)  # type: ignore[arg-type]

    def play(self, curve: Curve) -> Iterator[float]:
        """Run to the end, giving the scheduler's CPU seconds for each report."""
        began = time.process_time()
        self.run.turn()
        while self._running:
            trial = self._running.popleft()
            step = self._steps[trial] = self._steps.get(trial, 0) + 1
            result = {
                "loss": curve(trial.config, step),
                "training_iteration": step,
                "time_this_iter_s": STEP_SECONDS,
                "should_checkpoint": True,
                "checkpoint_dir_name": f"checkpoint_{step - 1:06}",
            }
            verdict = self.run.on_result(trial, result)
            self.run.turn()
            if verdict == TrialScheduler.CONTINUE:
                self._running.append(trial)
            else:
                trial.status = Trial.PAUSED if verdict == TrialScheduler.PAUSE else Trial.TERMINATED
            self.run.turn()
            yield time.process_time() - began
            began = time.process_time()
        with redirect_stdout(io.StringIO()):
            self.run.on_end()

    def get_trials(self) -> list[Trial]:
        return self._trials

    def draw(self) -> Trial | None:
        trial = self.search_alg.next_trial()
        if trial is not None:
            trial.create_placement_group_factory()
            self._trials.append(trial)
            self.park(trial)
        return trial

    def park(self, trial: Trial) -> None:
        trial.status = Trial.PAUSED

    def is_idle(self, trial: Trial) -> bool:
        return trial.status == Trial.PAUSED

    def start(self, trial: Trial) -> None:
        trial.status = Trial.RUNNING
        self._running.append(trial)

    def retire(self, trial: Trial) -> None:
        trial.status = Trial.TERMINATED

    def snapshot(self) -> None:
        """Tune's own snapshots are not simulated."""
