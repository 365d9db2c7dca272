"""The one way this project starts Ray: on loopback, with no request to any other host."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dabo._ray.startup import UV_SWITCH, fresh_token, installed_packages, single_machine


@contextmanager
def loopback_environment() -> Iterator[dict[str, str]]:
    """Variables to add to a subprocess's environment so that a Ray it starts stays local.

    Ray asks cloud metadata addresses who hosts it, even with usage statistics off, unless the
    home folder holds a cluster file. The scratch home must outlive that Ray.
    """
    with tempfile.TemporaryDirectory(prefix="dabo-ray-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        token = Path(home, ".ray", "auth_token")  # or Ray makes one, and says so on stderr
        token.parent.mkdir(mode=0o700)
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
        yield {
            "HOME": home,
            "USERPROFILE": home,
            "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` is found through HOME
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled:",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            UV_SWITCH: os.environ.get(UV_SWITCH, "0"),
        }


@contextmanager
def loopback() -> Iterator[None]:
    """Keep every Ray that this process or its children start inside the block on loopback.

    For nodes that `start_ray` does not make, such as a `ray.cluster_utils.Cluster`.
    """
    with (
        loopback_environment() as variables,
        fresh_token(),
        installed_packages(),
        _applied(variables),
    ):
        yield


@contextmanager
def start_ray(num_cpus: int | None = None, **init_kwargs: Any) -> Iterator[None]:
    """Run the block on a private Ray, and shut it down afterwards.

    A Ray that this process is already connected to is used and left running. So is the cluster
    named by `address=` or `RAY_ADDRESS`; its size is its own, so `num_cpus` is not applied.
    """
    import ray

    if ray.is_initialized():
        yield
        return
    address = init_kwargs.pop("address", None) or os.environ.get("RAY_ADDRESS") or "local"
    options = {"logging_level": logging.WARNING, **init_kwargs}
    with ExitStack() as stack:
        stack.enter_context(installed_packages())
        if address == "local":
            variables = stack.enter_context(loopback_environment())
            stack.enter_context(fresh_token())
            stack.callback(ray.shutdown)
            with _applied(variables):
                ray.init("local", num_cpus=num_cpus, **{"include_dashboard": False, **options})
        else:
            stack.callback(ray.shutdown)
            ray.init(address, **options)
        yield


@contextmanager
def _applied(variables: dict[str, str]) -> Iterator[None]:
    # Only our own variables are put back afterwards: those that Ray sets while it starts must stay.
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        with single_machine():
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
