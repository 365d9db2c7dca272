import os
from pathlib import Path

import pytest
import ray

from dabo.local_ray import start_ray


@pytest.mark.slow
def test_ray_stays_on_loopback_and_can_be_started_twice(no_ray):
    before = dict(os.environ)
    for _ in range(2):
        with start_ray(1):
            assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
            assert os.environ["HOME"] == before["HOME"]
            # With this file in its home, Ray asks no metadata address who hosts it.
            look = ray.remote(lambda: (Path.home() / "ray_bootstrap_config.yaml").exists())
            assert ray.get(look.remote())
            with start_ray(8):
                assert ray.cluster_resources()["CPU"] == 1
            assert ray.is_initialized()
        assert not ray.is_initialized()
