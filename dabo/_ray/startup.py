"""What Ray reads once for a whole process, and a private Ray needs read again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

from dabo.errors import DaboError

SWITCH = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
UV_SWITCH = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


@contextmanager
def installed_packages() -> Iterator[None]:
    """Under `uv run`, Ray would copy the current folder and build an environment for its workers.
    It read that switch at import. One that the user has set holds."""
    with (
        patch(f"ray._private.ray_constants.{UV_SWITCH}", False, create=True)
        if UV_SWITCH not in os.environ
        else nullcontext()
    ):
        yield


@contextmanager
def single_machine() -> Iterator[None]:
    """Ray read its cluster switch at import, before the environment could say to keep local."""
    switch = patch(SWITCH, False)
    try:
        switch.start()
    except (AttributeError, ImportError):
        raise DaboError(
            f"this version of Ray lacks {SWITCH}, so it cannot be kept on loopback: start Ray "
            "yourself, or see docs/clusters.md for the tested versions"
        ) from None
    try:
        yield
    finally:
        switch.stop()


@contextmanager
def fresh_token() -> Iterator[None]:
    """Ray keeps its access token in the home folder and caches it: each home needs a fresh read."""
    import ray

    loader = getattr(getattr(ray, "_raylet", None), "AuthenticationTokenLoader", None)
    # Older Rays have no tokens, and a process that is connected would die without its own.
    forget = loader.instance().reset_cache if loader and not ray.is_initialized() else lambda: None
    forget()
    try:
        yield
    finally:
        forget()
