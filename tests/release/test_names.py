"""Every name and command that the README, manual and examples of commit 2ab1925 show."""

import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from dabo.cli import main

ROOT = Path(__file__).parents[2]
NAMES = {
    "dabo": "DABOScheduler DALCEScheduler DaboError Decision Forecast Job Study "
    "best_step extrapolate read_record set_budget",
    "dabo.benchmarks": "",
    "dabo.benchmarks.environment": "ReplayEnv",
    "dabo.benchmarks.own_runs": "Experiment",
    "dabo.benchmarks.suites": "read_suites",
    "dabo.checkpoints": "",
    "dabo.cli": "main",
    "dabo.local_ray": "start_ray",
    "dabo.logs": "read_runs",
    "dabo.policy": "Policy",
    "dabo.record": "",
    "dabo.report": "decision_table plot write_report",
    "dabo.schedulers": "",
    "dabo.schedulers.optuna": "DALCEPruner",
    "dabo.study_file": "",
    "dabo.training": "",
    "dabo.training.loop": "",
    "dabo.training.tables": "",
}
PROGRAMS = [
    "dabo.benchmarks.live race",
    "dabo.benchmarks.live scale",
    "dabo.benchmarks.live searcher",
    "dabo.benchmarks.live switching",
    "dabo.benchmarks.priors.fidelity",
    "dabo.benchmarks.priors.proxy_agreement",
    "dabo.benchmarks.priors.sampling_speed",
]
COMMANDS = ["bench", "collect", "demo", "forecast", "replay", "report", "train"]
SCRIPTS = [
    "examples/gymnasium_agent.py",
    "examples/lightning_module.py",
    "examples/pytorch_cnn.py",
    "examples/sklearn_partial_fit.py",
    "train.py",
]


@pytest.mark.parametrize("path", NAMES)
def test_a_module_imports_with_its_names(path):
    module = import_module(path)
    assert all(callable(getattr(module, name)) for name in NAMES[path].split())


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("line", PROGRAMS)
def test_python_m_gives_help(line, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [*line.split(), "--help"])
    with pytest.raises(SystemExit) as ended:
        runpy.run_module(line.split()[0], run_name="__main__")
    assert ended.value.code == 0
    assert "usage" in capsys.readouterr().out.lower()


def test_the_program_that_takes_no_options_is_there():
    name = "dabo.benchmarks.reading_speed"
    import_module(name)
    assert '__name__ == "__main__"' in Path(find_spec(name).origin).read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_gives_help(command):
    with pytest.raises(SystemExit) as ended:
        main([command, "--help"])
    assert ended.value.code == 0


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_is_there(script):
    assert (ROOT / script).is_file()
