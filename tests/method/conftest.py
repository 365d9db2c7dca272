import math

import numpy as np
import pytest


class Toy:
    """A search whose best trials have `x` near 0.7 and a high `rate`."""

    def pool(self, size, seed=0):
        draws = np.random.default_rng(seed).random((size, 2)).tolist()
        return [{"x": x, "rate": rate} for x, rate in draws]

    def loss(self, config, share):
        floor = (config["x"] - 0.7) ** 2
        return floor + (1 - floor) * math.exp(-share * (2 + 8 * config["rate"]))

    def run(self, study, value=None, jobs=math.inf):
        """Drive the study on one worker, and return its jobs."""
        value = value or (lambda config, step: self.loss(config, step / study.max_t))
        handed = []
        while len(handed) < jobs and (job := study.ask()) is not None:
            handed.append(job)
            for step in range(job.start + 1, job.stop + 1):
                study.tell(job.trial, step, value(job.config, step))
        return handed


@pytest.fixture(scope="session")
def toy():
    return Toy()


@pytest.fixture
def knows(toy, scripted):
    """A forecaster that knows the toy's curves."""
    return scripted(toy.loss)
