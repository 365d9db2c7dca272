"""The sbatch example, on a real Slurm that the test starts on loopback.

It has one node, since a Ray that is kept on loopback lets no other join.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from dabo import read_record
from dabo.local_ray import loopback_environment

EXAMPLE = Path(__file__).parents[2] / "examples" / "slurm.sbatch"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge,cred_expire=10
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
KillWait=10
NodeName={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
"""
# Each trial waits before the epoch whose number is its allocation's, plus one.
SCRIPT = """
state=$DABO_CHECKPOINT_DIR/epoch x=${1#x=}
for epoch in $(seq $(($(cat $state || echo 0) + 1)) 3); do
    [ $epoch -le $((SLURM_RESTART_COUNT + 1)) ] || { touch waits-$epoch-$x; sleep 900; }
    echo $x$epoch >> trained
    echo $epoch > $state
    echo epoch=$epoch loss=$((x + 9 - epoch))
done
"""


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, [log.read_text() for log in Path().glob("slurm-*.out")]
        time.sleep(0.5)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(tmp_path, monkeypatch, no_ray):
    if os.geteuid() or not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("it needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        host, ports = socket.gethostname().partition(".")[0], [free_port() for _ in range(2)]
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, folder=folder, ports=ports)
        )
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}
        for name, value in (stack.enter_context(loopback_environment()) | variables).items():
            monkeypatch.setenv(name, value)
        addresses = [each for own in psutil.net_if_addrs().values() for each in own]
        if sum(each.family == socket.AF_INET for each in addresses) == 1:
            # Where 127.0.0.1 is the only address, Slurm resolves none.
            subprocess.run(["ip", "addr", "add", "127.0.0.2/8", "dev", "lo"], check=True)
            stack.callback(output, "ip", "addr", "del", "127.0.0.2/8", "dev", "lo")

        def daemon(*command):
            log = stack.enter_context((tmp_path / "daemons.log").open("a"))
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.terminate)

        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        daemon("munged", "-F", "-f", *(f"--{name}={folder}/{file}" for name, file in files.items()))
        wait_for((folder / "munge").exists, 30)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        wait_for(lambda: output("sinfo", "-h", "-o", "%t") == "idle", 60)
        stack.callback(wait_for, lambda: not output("squeue", "-h"), 60)
        stack.callback(output, "scancel", "--user=root")
        yield


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_sweep_outlasts_its_time_limit_and_a_requeue_with_nothing_paid_twice(slurm):
    Path("train.sh").write_text(SCRIPT)
    sweep = {
        "command": ["sh", "train.sh", "${args_no_hyphens}"],
        "method": "grid",
        "metric": {"name": "loss"},
        "parameters": {"x": {"values": [1, 2]}},
        "dabo": {"max_t": 3, "grace_period": 3, "budget": 6, "resumable": True},
    }
    Path("sweep.yaml").write_text(json.dumps(sweep))
    command = [sys.executable, "-m", "dabo", "run", "sweep.yaml", "--address", "auto"]
    job = output("sbatch", "--parsable", "--nodes=1", "--cpus-per-task=2", EXAMPLE, *command)

    wait_for(lambda: len(list(Path().glob("waits-2-*"))) == 2)
    output("scontrol", "update", f"JobId={job}", "TimeLimit=3")
    wait_for(lambda: "Interrupted" in Path(f"slurm-{job}.out").read_text())
    output("scontrol", "update", f"JobId={job}", "TimeLimit=60")

    wait_for(lambda: len(list(Path().glob("waits-3-*"))) == 2)
    output("scontrol", "requeue", job)
    wait_for(lambda: not output("squeue", "-h"))

    assert "JobState=COMPLETED" in output("scontrol", "show", "job", job)
    assert sorted(Path("trained").read_text().split()) == ["11", "12", "13", "21", "22", "23"]
    record = read_record("dabo-runs/sweep")
    assert (record.spent, [trial.fate for trial in record.trials]) == (6, ["finished"] * 2)
    assert "The winning command:\nDABO" in Path(f"slurm-{job}.out").read_text()
