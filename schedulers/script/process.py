"""A running script, as its trial sees it. A supervisor process stands between the two."""

import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path

from dabo.logs.printed import Metrics
from dabo.schedulers.script.files import Workplace
from dabo.schedulers.script.listener import Memory, ScriptListener

GRACE_SECONDS = 5.0
"""From SIGTERM to SIGKILL. At the end of a run, Tune waits ten seconds for a trial to stop."""
GO_ON, KEEP, DISCARD = "go on", "stop, and keep its files", "stop"
# Our own path comes last, or a user's `select.py` could hide Python's.
_SUPERVISE = (
    f"import sys; sys.path += sys.argv[2:]; from {__package__}.supervisor import main; main()"
)


@dataclass(frozen=True)
class Launch:
    command: list[str]
    folder: Path
    environment: dict[str, str]
    listener: ScriptListener
    log: Path
    lock: Path
    """Held, shared, until every process of the script is gone."""
    exact: bool = False
    """Whether the script must get no further than the line that it prints."""
    grace_seconds: float = GRACE_SECONDS
    shown: str | None = None
    """The command as the log is to show it."""
    place: Workplace | None = None
    """Where to keep what it writes."""


class Reports(list[Metrics]):
    """With what else the script has let on so far."""

    notes: Sequence[str] = ()
    trackers: Collection[str] = ()
    memory: Memory | None = None


@dataclass(frozen=True)
class Exit:
    code: int
    """Minus the signal, if one ended the script."""
    last_lines: list[str]
    names_seen: Sequence[str] = ()
    fault: str | None = None
    """Why the script was ended: its metric could not be read for sure."""
    from_outside: bool = False
    lacked_memory: bool = False


class ScriptProcess:
    """The script runs only while a report is asked for, and ends if this process dies."""

    def __init__(self, launch: Launch) -> None:
        self._connection, theirs = Pipe()
        self._asked = False
        with theirs:
            subprocess.run(
                [sys.executable, "-P", "-c", _SUPERVISE, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                check=True,
            )
        self._connection.send(launch)

    def wait(self, seconds: float | None) -> bool:
        """Let it run to its next report or its end. False if that takes longer than this."""
        if not self._asked:
            self._connection.send(GO_ON)
            self._asked = True
        return self._connection.poll(seconds)

    def advance(self) -> Reports | Exit:
        """Every report up to the point at which it is now held, or else how it ended."""
        self.wait(None)
        self._asked = False
        return self._connection.recv()

    def stop(self, *, keep: bool = True) -> None:
        """Returns once the script and all that it started are gone, and its files are kept."""
        with suppress(EOFError, OSError), self._connection:
            self._connection.send(KEEP if keep else DISCARD)
            while True:
                self._connection.recv()
