"""Real scripts under the supervisor, with no Ray."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from dabo.schedulers.script.listener import ScriptListener
from dabo.schedulers.script.process import Exit, Launch, ScriptProcess

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
FAMILY = """
sleep 300 & echo $! > pids
(trap '' TERM; exec sleep 300) & echo $! >> pids
(setsid sleep 300 & echo $! >> pids)
echo $$ >> pids
echo loss=1
"""


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(*command, **options):
            stack.close()  # one script at a time has the log
            files = tmp_path / "output.log", tmp_path / "lock"
            environment = {"PATH": os.environ["PATH"]}
            launch = Launch(
                command, tmp_path, environment, ScriptListener("loss"), *files, **options
            )
            process = ScriptProcess(launch)
            stack.callback(process.stop)
            return process

        yield start


def to_the_end(process):
    losses = []
    while not isinstance(answer := process.advance(), Exit):
        losses += [report["loss"] for report in answer]
    return losses, answer


def survivors(folder):
    pids = [int(pid) for pid in (folder / "pids").read_text().split()]
    assert len(pids) == 4
    return list(filter(psutil.pid_exists, pids))


def test_both_streams_are_read_and_kept_and_values_meet_no_shell(start, tmp_path):
    code = "import sys; print('loss=2', file=sys.stderr); print(sys.argv[1]); sys.exit('it broke')"
    value = "--name=a 'b' \"c\" $(touch hit); *"
    losses, end = to_the_end(start(sys.executable, "-c", code, value))
    assert (losses, end.code) == ([2], 1)
    assert sorted(end.last_lines) == [value, "it broke", "loss=2"]
    assert f"{value}\n" in (tmp_path / "output.log").read_text()
    assert not (tmp_path / "hit").exists()


def test_python_reports_without_flushing(start):
    process = start(sys.executable, "-c", "import time; print('loss=1'); time.sleep(300)")
    assert process.advance() == [{"loss": 1}]


def test_ends_of_every_kind(start):
    end = Exit(0, ["loss=1", "loss=2"], ["loss"])
    assert to_the_end(start("printf", "loss=1\\nloss=2")) == ([1, 2], end)
    assert start("sh", "-c", "kill -9 $$").advance() == Exit(-9, [], [], from_outside=True)
    assert "No such file" in start("./missing").advance().last_lines[0]


def test_a_script_is_held_until_it_is_asked_again(start, tmp_path):
    process = start("sh", "-c", "echo $$ > pid; while :; do echo loss=1; sleep 0.01; done")
    process.advance()
    script = psutil.Process(int((tmp_path / "pid").read_text()))
    while script.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_DISK_SLEEP):
        time.sleep(0.01)
    assert process.advance()


@linux
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; exit', "sh"]])
def test_even_the_quickest_script_is_held_at_the_step_that_it_printed(start, tmp_path, wrapper):
    code = (
        "for i in range(30): open('state', 'w').write(str(i)); print('noise'); print(f'loss={i}')"
    )
    process = start(*wrapper, sys.executable, "-c", code, exact=True)
    for step in range(30):
        assert process.advance() == [{"loss": step}]
        assert (tmp_path / "state").read_text() == str(step)
    assert process.advance().code == 0


@pytest.mark.parametrize("exact", [False, True])
def test_sigterm_comes_first_and_the_last_words_are_kept(start, tmp_path, exact):
    code = "trap 'echo saving; echo saved; exit' TERM; echo loss=1; while :; do sleep 0.1; done"
    process = start("sh", "-c", code, exact=exact, grace_seconds=60)
    process.advance()
    process.stop()
    assert "\nsaving\nsaved\n" in (tmp_path / "output.log").read_text()


@linux
def test_a_stop_ends_a_script_that_ignores_sigterm_and_all_its_children(start, tmp_path):
    process = start("sh", "-c", f"{FAMILY} trap '' TERM; echo loss=2; wait", grace_seconds=0.2)
    while process.advance()[-1]["loss"] < 2:
        pass
    assert len(survivors(tmp_path)) == 4
    process.stop()
    assert not survivors(tmp_path)


@linux
def test_a_script_that_ends_leaves_no_children(start, tmp_path):
    assert to_the_end(start("sh", "-c", FAMILY, grace_seconds=0.2)) == (
        [1],
        Exit(0, ["loss=1"], ["loss"]),
    )
    assert not survivors(tmp_path)


WORKER = """
import os, sys, pathlib
from dabo.schedulers.script.process import *
here = pathlib.Path(sys.argv[1])
command = ["sh", "-c", sys.argv[2] + "wait"]
reader = ScriptListener("loss")
process = ScriptProcess(Launch(command, here, dict(os.environ), reader, here / "log", here / "lock", grace_seconds=0.2))
process.advance()
if sys.argv[3] == "running":
    process.wait(0.1)
os.killpg(0, 9)
"""  # noqa: E501


@linux
@pytest.mark.parametrize("state", ["held", "running"])
def test_nothing_outlives_a_killed_worker(tmp_path, state):
    command = [sys.executable, "-c", WORKER, tmp_path, FAMILY, state]
    worker = subprocess.run(command, start_new_session=True, cwd=Path(__file__).parents[2])
    assert worker.returncode == -signal.SIGKILL
    subprocess.run(["flock", tmp_path / "lock", "true"], check=True)
    assert not survivors(tmp_path)


@pytest.mark.parametrize(
    ("code", "from_outside"),
    [
        ("os.kill(os.getpid(), 15)", True),
        ("sys.exit(137)", True),
        ("signal.signal(15, lambda *_: sys.exit()); os.kill(os.getpid(), 15)", True),
        ("signal.signal(15, print); assert signal.getsignal(15) is print", False),
        ("raise MemoryError", False),
        ("os.kill(os.getpid(), signal.SIGVTALRM)", False),
    ],
)
def test_whether_a_script_was_ended_from_outside(start, code, from_outside):
    end = start(sys.executable, "-c", f"import os, signal, sys; {code}").advance()
    assert (end.from_outside, end.lacked_memory) == (from_outside, False)
