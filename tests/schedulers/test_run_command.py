"""`dabo run` on real Ray. tests/script covers its parts without Ray."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import ray

from dabo.cli import main
from dabo.record import read_record

EXAMPLE = Path(__file__).parents[2] / "examples" / "sweep"
SWEEP = """
command: [sh, train.sh, '${args_no_hyphens}']
metric: {name: loss}
parameters: {x: {min: 1, max: 999}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dabo(capsys):
    def dabo(*arguments):
        """Its exit code or last words, its stdout and its stderr."""
        with pytest.raises(SystemExit) as end:
            main(list(map(str, arguments)))
        return end.value.code, *capsys.readouterr()

    return dabo


def write(script, keys):
    Path("train.sh").write_text(f"x=${{1#x=}}\n{script}")
    Path("sweep.yaml").write_text(SWEEP + keys)


def test_a_grid_with_a_baseline_a_constraint_and_a_gpu_for_each_trial(two_cpus, dabo):
    script = "echo loss=9 ms=$((9 - x)); echo loss=$x; echo $CUDA_VISIBLE_DEVICES > saved-$x"
    settings = "max_t: 2, budget: 6, resources: {gpu: 1}, baseline: {x: 3}, constraints: [ms <= 7]"
    write(script, f"method: grid\ndabo: {{{settings}, grace_period: 2}}")
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("999", "3"))
    code, out, _ = dabo("run", "sweep.yaml", "--address", ray.get_runtime_context().gcs_address)
    assert code == 0
    assert out.endswith("\nsh train.sh x=2\n")
    assert Path("saved-2").read_text() == "0\n"
    assert read_record("dabo-runs/sweep").baseline.value == 3
    logs = [log.read_text() for log in Path("dabo-runs/sweep").glob("*/output.log")]
    assert {log.split("\n")[0] for log in logs} == {f"$ sh train.sh x={x}" for x in (1, 2, 3)}

    write(script, "dabo: {resources: {gpu: 2}}")
    assert "this machine does not have" in dabo("run", "sweep.yaml", "--out", "more")[0]
    assert "method" in dabo("run", "sweep.yaml")[0]


@pytest.mark.slow
def test_the_example_is_paused_without_loss_and_takes_more_budget(two_cpus, dabo):
    sweep = shutil.copytree(EXAMPLE, "my project") + "/sweep.yaml"
    Path(sweep).write_text(Path(sweep).read_text().replace("max_t: 20", "max_t: 20, seed: 0"))
    for budget, workers in (30, 1), (45, 2):
        code, out, err = dabo("run", sweep, "--budget", budget, "--workers", workers, "--json")
        figures = json.loads(out)
        assert (code, figures["spent"]) == (0, budget)
        assert "dabo:" not in err
        assert figures["trials"]["failed"] == 0
    assert "Resuming" in err

    record, best = read_record(figures["experiment"]), figures["best"]
    assert any(len(trial.starts) > 1 for trial in record.trials)
    for trial in filter(lambda trial: trial.reports, record.trials):
        log = Path(figures["experiment"], trial.folder, "output.log").read_text()
        epochs = list(map(int, re.findall(r"Epoch (\d+)", log)))
        assert epochs == [report.step for report in trial.reports]
    again = subprocess.check_output(figures["command"], shell=True, text=True).splitlines()
    assert float(again[best["step"] - 1].split("=")[1]) == best["value"]
    assert Path(best["checkpoint"], "state.npz").exists()
    assert json.loads(dabo("status", "dabo-runs/sweep", "--json")[1])["spent"] == 45
    assert dabo("report", "dabo-runs/sweep")[0] == 0


@pytest.mark.slow
def test_a_script_that_never_works_ends_the_sweep_and_can_be_mended(two_cpus, dabo):
    script = "echo >> starts; echo no data; exit 3"
    write(script, "run_cap: 50\ndabo: {max_t: 1, budget: 1, seed: 0}")
    code, _, err = dabo("run", "sweep.yaml")
    assert "ends early" in code
    assert len(Path("starts").read_text()) == err.count("\n  | no data\n") == 6
    assert "exited with status 3" in err
    assert "Traceback" not in err

    Path("train.sh").write_text("echo >> silent; echo val_acc=1")
    assert "without logging loss" in (code := dabo("run", "sweep.yaml")[0]) and "val_acc" in code
    assert Path("silent").read_text() == "\n"

    Path("train.sh").write_text("echo loss=1")
    assert json.loads(dabo("run", "sweep.yaml", "--json")[1])["best"]["value"] == 1

    write("echo loss=1 ms=2", "run_cap: 1\ndabo: {constraints: [ms <= 1]}")
    _, out, err = dabo("run", "sweep.yaml", "--out", "infeasible")
    assert "No trial met the constraints. The nearest ran:\nsh train.sh x=" in out
    assert "ended at its first report" in err


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_winner_finishes_its_save_and_keeps_its_files(two_cpus, dabo, workers):
    script = """
    for n in 1 2; do echo epoch=$n loss=$((x + 9 - n)); echo best! loss=$((x + 9 - n)); done
    echo half > model.txt; sleep 1; echo $x >> model.txt; echo $x > "$DABO_TRIAL_DIR/own"
    """
    write(script, "method: grid\ndabo: {max_t: 2, budget: 4, grace_period: 2}")
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("999", "2"))
    Path("model.txt").write_text("old")
    figures = json.loads(dabo("run", "sweep.yaml", "--json", "--workers", workers)[1])
    assert (figures["best"]["value"], figures["best"]["step"]) == (8, 2)
    model = Path(figures["files"], "model.txt")
    if workers == 1 or model.exists():
        assert model.read_text() == "half\n1\n"
    else:  # no hook sees what a shell writes
        assert "other trials ran" in figures["not_kept"]["model.txt"]
    assert Path(figures["files"], "own").read_text() == "1\n"
    assert Path("model.txt").read_text().startswith("half")
    Path("train.sh").write_text(Path("train.sh").read_text() + "# edited")
    assert "the script has changed" in dabo("run", "sweep.yaml")[2]


@pytest.mark.slow
def test_a_hung_script_times_out_and_a_target_ends_the_sweep(two_cpus, dabo):
    write(
        "echo loss=9; [ $x = 1 ] && sleep 900; echo loss=$x",
        "method: grid\ndabo: {max_t: 2, budget: 6, grace_period: 2, trial_timeout_s: 2}",
    )
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("999", "3"))
    _, out, err = dabo("run", "sweep.yaml", "--json")
    assert (json.loads(out)["best"]["value"], json.loads(out)["trials"]["failed"]) == (2, 1)
    assert "silent for over 2 s" in err

    write("echo loss=$x", "dabo: {max_t: 1, budget: 50}")
    Path("sweep.yaml").write_text(
        Path("sweep.yaml").read_text().replace("loss}", "loss, target: 999}")
    )
    assert json.loads(dabo("run", "sweep.yaml", "--json", "--out", "goal")[1])["spent"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["method: grid", "run_cap: 3"])
def test_an_edited_sweep_goes_on_with_the_same_search(two_cpus, dabo, keys):
    def run(*edit):
        Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace(*edit))
        code, out, err = dabo("run", "sweep.yaml", "--json")
        assert code == 0
        return json.loads(out)["best"]["config"]["x"], Path("tried").read_text().split(), err

    write("echo $x >> tried; echo loss=-$x", f"{keys}\ndabo: {{max_t: 1, budget: 20, seed: 0}}")
    _, first, _ = run("999", "5")
    if "run_cap" in keys:
        _, more, _ = run("run_cap: 3", "run_cap: 4")
        assert (len(first), len(more)) == (3, 4)
    best, tried, err = run("max: 5", "max: 9")
    assert "new ranges for x" in err and best > 5
    assert tried[: len(first)] == first and len(set(tried)) == len(tried)
    assert len(tried) == (8 if "run_cap" in keys else 9)
    assert run("", "")[1] == tried


PREEMPTED = """
state=$DABO_CHECKPOINT_DIR/epoch
[ $x = 2 ] && [ ! -e mended ] && exit 1
for n in $(seq $(($(cat $state || echo 0) + 1)) 3); do
    [ $x$n = 12 ] && mkdir once && kill -9 $$
    echo $x$n >> trained; echo $n > $state; echo epoch=$n loss=$((x + 9 - n))
done
"""


@pytest.mark.slow
def test_a_killed_script_goes_on_and_a_failed_one_can_be_run_again(two_cpus, dabo):
    write(PREEMPTED, "method: grid\ndabo: {max_t: 3, grace_period: 3, resumable: true}")
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("999", "2"))
    _, out, err = dabo("run", "sweep.yaml", "--json")
    assert (json.loads(out)["best"]["step"], json.loads(out)["trials"]["failed"]) == (3, 1)
    assert "(Killed), and goes on from its checkpoint" in err and "--retry-failed" in err
    Path("mended").touch()
    _, out, _ = dabo("run", "sweep.yaml", "--json", "--retry-failed")
    assert json.loads(out)["trials"]["failed"] == 0
    assert Path("trained").read_text().split() == ["11", "12", "13", "21", "22", "23"]


HANGS = """
echo "$HOME" > home
echo "loss=$x"
trap '' TERM
if [ -e hang ]; then sleep 900 & echo $$ $! > pids.new; mv pids.new pids; wait; fi
echo "loss=0.$x"
"""


@pytest.mark.slow
def test_no_script_outlives_ctrl_c_or_a_killed_driver_and_the_run_resumes(no_ray):
    write(HANGS, "run_cap: 1\ndabo: {max_t: 2, seed: 0}")
    command = [sys.executable, "-m", "dabo", "run", "sweep.yaml", "--json"]
    Path("hang").touch()
    for number, status in (signal.SIGKILL, -9), (signal.SIGINT, 130):
        with subprocess.Popen(command, start_new_session=True) as driver:
            try:
                while not Path("pids").exists():
                    assert driver.poll() is None
                    time.sleep(0.2)
                scripts = [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]
                (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
                assert driver.wait() == status
            finally:
                driver.kill()
        assert not psutil.wait_procs(scripts, 120 if number == signal.SIGKILL else 0)[1]
        Path("pids").unlink()
    Path("hang").unlink()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["spent"], figures["best"]["step"]) == (2, 2)
    [log] = Path("dabo-runs/sweep").glob("*/output.log")
    assert log.read_text().count("$ sh") == 3
    assert Path("home").read_text() == f"{os.environ['HOME']}\n"
