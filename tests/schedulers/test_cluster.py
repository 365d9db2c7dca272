"""A cluster that grows and loses a node while the run goes on."""

import tempfile
import time

import pytest
import ray
from ray import tune
from ray.cluster_utils import Cluster

from dabo import DABOScheduler
from dabo.local_ray import loopback, start_ray


@pytest.fixture
def cluster(no_ray):
    # Its own folder, so that no `ray.init()` elsewhere takes it for the machine's cluster.
    with loopback(), tempfile.TemporaryDirectory() as folder:
        head = {"num_cpus": 1, "include_dashboard": False, "temp_dir": folder}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            with start_ray(address=cluster.address, _temp_dir=folder):
                yield cluster
        finally:
            cluster.shutdown()


@pytest.mark.slow
def test_a_new_node_is_used_and_a_lost_one_costs_at_most_a_step(cluster, bare_lab):
    class Weather(tune.Callback):
        node, together, lost = None, 0, False

        def on_trial_result(self, iteration, trials, **info):
            self.node = self.node or cluster.add_node(num_cpus=1)
            self.together += sum(trial.status == "RUNNING" for trial in trials) == 2
            if not self.together:  # the budget must outlast the new worker's start
                time.sleep(2)
            if self.together == 8 and not self.lost:
                cluster.remove_node(self.node, allow_graceful=False)
                self.lost = True

    weather = Weather()
    run = bare_lab.run(
        bare_lab.function(seconds=lambda config: 0.5),
        DABOScheduler(max_t=12, budget=80, seed=0),
        slots=2,
        num_samples=30,
        callbacks=[weather],
    )
    assert weather.lost
    assert ray.cluster_resources()["CPU"] == 1
    assert bare_lab.most_at_once() == 2
    assert run.record.spent == 80
    assert len(bare_lab.steps()) <= 81
    assert not run.fates["failed"]
