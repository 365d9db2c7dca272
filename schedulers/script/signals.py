"""Whether a script was ended from outside, or for want of memory."""

import re
import signal
from contextlib import suppress
from pathlib import Path

_SENT_BY_OTHERS = (
    *(signal.SIGKILL, signal.SIGTERM, signal.SIGINT),
    *(signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2),
)


def was_ended_by(code: int, *numbers: int) -> bool:
    """By default, any signal that no fault of a program's own raises. A shell adds 128."""
    return any(code in (-number, 128 + number) for number in numbers or _SENT_BY_OTHERS)


def memory_kills() -> int:
    """How many processes Linux has killed for want of memory, on the machine or in a cgroup."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0
