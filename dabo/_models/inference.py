"""Running a network inside the user's process without disturbing it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def quiet_inference() -> Iterator[None]:
    """One thread, which is fastest at this size and leaves the other cores to the trials."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)
