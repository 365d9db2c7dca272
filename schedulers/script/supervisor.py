"""The process that watches one script: logs its output, holds it at each report, and ends it.

It is no child of the Ray worker and is in a session of its own, so it outlives whatever kills the
worker or the driver. It learns of that from the closed connection.
"""

import ctypes
import fcntl
import os
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from dabo.errors import DaboError
from dabo.logs.printed import Metrics
from dabo.schedulers.script.files import TrialFiles
from dabo.schedulers.script.listener import TRACKERS
from dabo.schedulers.script.process import DISCARD, GO_ON, Exit, Launch, Reports
from dabo.schedulers.script.signals import memory_kills, was_ended_by

_LINUX = sys.platform == "linux"
_LISTS_CHILDREN = Path("/proc/thread-self/children").exists()
_PR_SET_CHILD_SUBREAPER = 36
_PIPE_BYTES = 2**20
_CANNOT_START = 127


class Supervisor:
    def __init__(self, launch: Launch, connection: Connection, log: BinaryIO, pipe: str) -> None:
        self._launch, self._connection, self._log = launch, connection, log
        self._exact = launch.exact and _LINUX
        self._code: int | None = None
        self.exited = False
        """Whether the script came to its end by itself."""
        self._memory_kills = 0
        self._reports: list[Metrics] = []
        self._held: list[int] = []
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        self._streams = [out, err]
        self._fault: str | None = None
        os.mkfifo(pipe, 0o600)
        self._trackers = os.open(pipe, os.O_RDWR)  # so that it stays open between writers
        log.write(os.fsencode(f"$ {launch.shown or shlex.join(launch.command)}\n"))
        environment = launch.environment | {"PYTHONUNBUFFERED": "1", "PWD": str(launch.folder)}
        self._script = subprocess.Popen(
            launch.command,
            cwd=launch.folder,
            env=environment | launch.listener.environment(pipe, environment.get("PYTHONPATH")),
            stdout=out_end,
            stderr=err_end,
            start_new_session=True,
            preexec_fn=self._prepare_streams,
        )
        os.close(out_end)
        os.close(err_end)

    @property
    def _inputs(self) -> list[int]:
        """The trackers' first: where both have a step's value, theirs counts."""
        return [self._trackers, *self._streams]

    def _prepare_streams(self) -> None:
        """If `exact`, the kernel stops the script inside each write. A signal sent once the line
        has been read could find a quick script halfway through saving its next step."""
        for stream in self._inputs if _LINUX else []:
            with suppress(OSError):  # a stop cuts short a write that does not fit
                fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            if self._exact:
                fcntl.fcntl(stream, fcntl.F_SETOWN, -os.getpid())
                fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGSTOP)
                fcntl.fcntl(stream, fcntl.F_SETFL, os.O_ASYNC)

    def advance(self) -> Reports | Exit:
        if self._code is None:
            self._memory_kills = memory_kills()
        if self._held:
            self._signal(signal.SIGCONT, self._held)
        while not (self._reports or self._fault) and self._code is None:
            watched: list[Any] = [*self._inputs, self._signals, self._connection]
            ready, _, _ = select.select(watched, [], [], 1)
            if self._connection in ready:
                raise EOFError
            stopped = self._read(0)
            if self._exact and (stopped or not ready) and not self._reports:
                self._signal(signal.SIGCONT, [])
        if self._code is None and not self._fault:
            self._signal(signal.SIGSTOP, [])
            self._held = _descendants()
            self._signal(signal.SIGSTOP, self._held)
            self._read(0)
        else:
            self.stop()
            self.exited = (self._code or 0) >= 0 and not (self._fault or self._was_signalled)
            if not self._was_signalled:  # or a step that was cut short would count
                self._hear(lambda: self._launch.listener.close(succeeded=not self._code))
        reports, listener, self._reports = Reports(self._reports), self._launch.listener, []
        reports.notes, reports.trackers = listener.notes, listener.trackers
        reports.memory = listener.memory
        if reports and not self._fault:
            return reports
        code, last_lines = self._code or 0, list(listener.printed.last_lines)
        starved = was_ended_by(code, signal.SIGKILL) and memory_kills() > self._memory_kills
        outside = self._was_signalled and not (starved or self._fault)
        return Exit(code, last_lines, listener.names_seen, self._fault, outside, starved)

    @property
    def _was_signalled(self) -> bool:
        return was_ended_by(self._code or 0) or self._launch.listener.was_signalled

    def _hear(self, read: Callable[..., list[Metrics]], *arguments: Any) -> None:
        try:
            self._reports += read(*arguments)
        except DaboError as error:
            self._fault = self._fault or str(error)

    def stop(self) -> None:
        for stream in self._inputs:
            fcntl.fcntl(stream, fcntl.F_SETFL, 0)
        if self._code is not None:  # a `tee` may still hold its last lines
            self._signal(signal.SIGCONT, [])
            self._read_while(lambda: self._streams, 1)
        for number in (signal.SIGTERM, signal.SIGCONT):
            self._signal(number, _descendants())
        self._read_while(_descendants, self._launch.grace_seconds)
        while left := _descendants():
            self._signal(signal.SIGKILL, left)
            self._read_while(_descendants, 0.1)
        self._signal(signal.SIGKILL, [])
        self._held = []
        self._read(0)

    def _read_while(self, condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and time.monotonic() < deadline:
            self._read(0.1)

    def _read(self, seconds: float) -> bool:
        """Returns whether a child was stopped, in which case all that it wrote has been read."""
        if self._signals in select.select([*self._inputs, self._signals], [], [], seconds)[0]:
            os.read(self._signals, _PIPE_BYTES)
        stopped = False
        with suppress(ChildProcessError):
            while (event := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if os.WIFSTOPPED(event[1]):
                    stopped = True
                elif event[0] == self._script.pid:
                    self._code = os.waitstatus_to_exitcode(event[1])
        for stream in select.select(self._inputs, [], [], 0)[0]:
            data = os.read(stream, _PIPE_BYTES)
            if stream == self._trackers:
                self._hear(self._launch.listener.feed, TRACKERS, data)
            elif data:
                with suppress(OSError):  # a full disk must not keep the script from being ended
                    self._log.write(data)
                self._hear(self._launch.listener.feed, stream, data)
            else:
                self._streams.remove(stream)
        return stopped

    def _signal(self, number: int, pids: list[int]) -> None:
        """To the script's process group, and to those of `pids` that have left it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._script.pid, number)
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                if os.getpgid(pid) != self._script.pid:
                    os.kill(pid, number)


def _descendants() -> list[int]:
    """Linux lists them, where psutil would look at every process of the machine at each report."""
    if not _LISTS_CHILDREN:
        return [process.pid for process in psutil.Process().children(recursive=True)]
    pids = [os.getpid()]
    for pid in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
                with open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as listed:  # noqa: PTH123
                    pids += map(int, listed.read().split())
    return pids[1:]


def _supervise(connection: Connection) -> None:
    launch: Launch = connection.recv()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray blocks some, and a mask is inherited
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    if _LINUX:  # a process whose parent has ended stays a descendant
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if connection.recv() != GO_ON:
        return
    with (
        launch.lock.open("a+") as lock,
        launch.log.open("ab", buffering=0) as log,
        tempfile.TemporaryDirectory(prefix="dabo-") as scratch,
    ):
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(log, fcntl.LOCK_EX)
        is_python = Path(launch.command[0]).name.startswith("python")
        files = launch.place and TrialFiles(launch.place, is_python=is_python)
        launch.environment.update(files.variables if files else {})
        try:
            supervisor = Supervisor(launch, connection, log, f"{scratch}/reports")
        except (OSError, ValueError) as error:
            if files:
                files.end(keep=True, exited=True, hooked=True)
            connection.send(Exit(_CANNOT_START, [str(error)]))
            return
        order = GO_ON
        try:
            while order == GO_ON:
                connection.send(supervisor.advance())
                order = connection.recv()
        except EOFError:
            with suppress(EOFError, OSError):  # one that came while the script ran
                order = connection.recv()
        finally:
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            supervisor.stop()
            if files:
                hooked = launch.listener.hooked
                files.end(keep=order != DISCARD, exited=supervisor.exited, hooked=hooked)


def main() -> None:
    if os.fork() == 0:
        with suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as worker:
            _supervise(worker)
