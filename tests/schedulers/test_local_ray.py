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


@pytest.mark.slow
def test_under_uv_run_no_environment_is_built(no_ray, monkeypatch):
    hooks = "ray._private.runtime_env.uv_runtime_env_hook"
    monkeypatch.setattr(f"{hooks}._get_uv_run_cmdline", lambda: ["uv", "run", "dabo"])
    monkeypatch.setattr(f"{hooks}.hook", lambda _: pytest.fail("Ray took up uv's environment"))
    with start_ray(1):
        assert not ray.get_runtime_context().runtime_env
