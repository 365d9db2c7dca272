"""The tests that Optuna publishes for other people's samplers, on the bundled network."""

import pytest

from dabo.schedulers.optuna import DABOSampler

published = pytest.importorskip("optuna.testing.pytest_samplers")


@pytest.mark.slow
class TestDABOSampler(
    published.BasicSamplerTestCase,
    published.RelativeSamplerTestCase,
    published.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: DABOSampler(seed=0)
