"""A script's folder ends as it would by hand, and a trial keeps only what it wrote. No Ray."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dabo.schedulers.script.files import TrialFiles, Workplace, not_kept
from dabo.schedulers.script.listener import ScriptListener

OBEYS = """
import sys
for line in sys.stdin:
    try:
        exec(line)
        print("done", flush=True)
    except OSError as error:
        print(type(error).__name__, flush=True)
"""


class Turn:
    """A script that runs each line that it is given. With no `trial`, it is run by hand."""

    def __init__(self, folder, trial=None, *, site=False):
        self.trial, variables = trial, {}
        if trial:
            trial.mkdir(parents=True, exist_ok=True)
            self.files = TrialFiles(Workplace(folder, trial), is_python=True)
            variables = self.files.variables | ScriptListener("loss").environment(os.devnull, None)
        start = [] if site else ["-S"]
        code = OBEYS if site else f"import site; site.execsitecustomize()\n{OBEYS}"
        self.process = subprocess.Popen(
            [sys.executable, *start, "-c", f"{code}".replace("import sys", "import os, sys")],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def do(self, line):
        assert self(line) == "done"

    def end(self, *, kill=False):
        if kill:
            self.process.kill()
        self.process.communicate()
        if self.trial:
            self.files.end(keep=True, exited=not kill, hooked=True)
            return contents(self.trial / "files")
        return None


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes().decode("latin1") for path in files}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def start(folder):
    return lambda name, **options: Turn(folder, folder.parent / "run" / name, **options)


NAMES = st.sampled_from(["a", "b", "d/a", "twin"])
LINES = st.sampled_from(
    [
        "open({0!r}, 'w').write({2!r})",
        "open({0!r}, 'w').write({2!r})",
        "open({0!r}, 'a').write({2!r})",
        "f = open({0!r}, 'r+'); f.seek(0, 2); f.write({2!r}); f.close()",
        "log = open({0!r}, 'a', 1); log.write({2!r})",
        "log.write({2!r})",
        "open('tmp', 'w').write({2!r}); os.replace('tmp', {0!r})",
        "os.rename({0!r}, {1!r})",
        "os.remove({0!r})",
        "os.rename('d', 'e'); os.mkdir('d')",
        "os.chmod({0!r}, 0o600)",
    ]
)
STEPS = st.lists(
    st.tuples(st.sampled_from("AB"), LINES | st.just("pause"), NAMES, NAMES),
    min_size=4,
    max_size=16,
)


def play(top, steps, *, by_hand):
    (folder := top / "project").mkdir(parents=True)
    (folder / "d").mkdir()
    (folder / "a").write_text("user\n")
    (folder / "twin").write_text("user\n")
    os.link(folder / "twin", folder / "other twin")

    def start(name):
        turn = Turn(folder, None if by_hand else top / "run" / name)
        turn.do("log = open(os.devnull, 'w')")
        return turn

    turns, answers = {name: start(name) for name in "AB"}, []
    for number, (name, line, *paths) in enumerate(steps):
        if line == "pause":
            turns[name].end()
            turns[name] = start(name)
        else:
            answers.append(turns[name](line.format(*paths, f"{name}{number}\n")))
    kept = {name: turn.end() for name, turn in turns.items()}
    modes = {
        path.relative_to(folder): (path.stat().st_mode, path.stat().st_nlink)
        for path in folder.rglob("*")
    }
    return (contents(folder), modes, answers), kept


@pytest.mark.parametrize("examples", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_random_scripts_leave_the_folder_as_by_hand_and_keep_only_their_own(examples):
    @settings(max_examples=examples, deadline=None, derandomize=True)
    @given(STEPS)
    def check(steps):
        with tempfile.TemporaryDirectory() as top:
            outcome, kept = play(Path(top, "tuned"), steps, by_hand=False)
            assert outcome == play(Path(top, "by hand"), steps, by_hand=True)[0]
        for name, files in kept.items():
            assert all(line[0] == name for text in files.values() for line in text.split())
        if all("'w'" in line or line == "pause" for _, line, *_ in steps):
            for name, files in kept.items():
                own = [
                    (path, n)
                    for n, (who, line, path, _) in enumerate(steps)
                    if who == name and line != "pause"
                ]
                assert files == {path: f"{name}{n}\n" for path, n in own}

    check()


SAVES = [
    "open('m', 'w').write(x)",
    "import pathlib; pathlib.Path('m').write_text(x)",
    "f = os.open('m', os.O_WRONLY | os.O_CREAT | os.O_TRUNC); os.write(f, x.encode()); os.close(f)",
    "import shutil, tempfile as t; n = t.mkstemp()[1]; open(n, 'w').write(x); shutil.move(n, 'm')",
    "import shutil; open(x, 'w').write(x); shutil.copy2(x, 'm'); os.remove(x)",
    "open(x, 'w').write(x); os.path.exists('m') and os.remove('m'); os.link(x, 'm'); os.remove(x)",
]


@pytest.mark.parametrize("save", SAVES)
def test_each_trial_keeps_its_own_model(folder, start, save):
    (folder / "m").write_text("old")
    first, second = start("A"), start("B")
    first.do(f"x = 'A'; {save}")
    second.do(f"x = 'B'; {save}")
    assert (first.end(), second.end(), contents(folder)) == ({"m": "A"}, {"m": "B"}, {"m": "B"})
    (folder / "m").write_text("by hand, afterwards")
    assert contents(second.trial / "files") == {"m": "B"}


def test_so_do_those_that_cannot_link_to_the_run_folder(folder):
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat().st_dev == folder.stat().st_dev:
        pytest.skip("it needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as run:
        turns = {name: Turn(folder, Path(run, name)) for name in "AB"}
        for name, turn in turns.items():
            turn.do(
                f"open('m', 'w').write('{name}'); os.utime('m', (1, 1)); open('m', 'a').write('!')"
            )
        assert [turn.end() for turn in turns.values()] == [{"m": "A!"}, {"m": "B!"}]


def test_saves_at_the_same_moment_do_not_mix_and_a_copy_is_of_the_trials_own(start):
    first, second = start("A"), start("B")
    first.do("f = open('last', 'w')")
    second.do("f = open('last', 'w'); f.write('B'); f.flush()")
    first.do("f.write('AAA'); f.close()")
    second.do("f.close()")
    first.do("import shutil; shutil.copyfile('last', 'best'); os.symlink('best', 'link')")
    assert first.end() == dict.fromkeys(["last", "best", "link"], "AAA")
    assert second.end() == {"last": "B"}


def test_a_lock_file_still_locks(start):
    first, second = start("A"), start("B")
    for turn in first, second:
        turn.do("import fcntl; f = open('lock', 'w')")
    lock = "fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    assert (first(lock), second(lock)) == ("done", "BlockingIOError")
    assert second(f"f = open('lock', 'w'); {lock}") == "BlockingIOError"
    first.end(), second.end()


def test_what_is_not_sure_is_not_kept_and_the_reason_is_given(folder, start):
    (folder / "rows.csv").write_text("user\n")
    first, second = start("A"), start("B")
    first.do("open('m', 'w').write('A'); open('rows.csv', 'a').write('A'); f = open('half', 'w')")
    second.do("os.system('echo B > m; echo B > native')")
    assert first.end(kill=True) == second.end() == {}
    reasons = not_kept(first.trial)
    assert "others wrote" in reasons["rows.csv"] and "stopped while" in reasons["half"]
    assert "did not see" in reasons["m"] and "other trials ran" in reasons["native"]

    alone = start("C")
    alone.do("os.system('echo C > native')")
    assert alone.end() == {}
    assert contents(alone.trial / "unconfirmed") == {"native": "C\n"}


def test_a_turn_whose_supervisor_was_killed_loses_nothing(start):
    lost = start("A")
    lost.do("open('best', 'w').write('A')")
    lost.process.communicate()
    lost.files._running.close()
    other = start("B")
    other.do("open('best', 'w').write('B')")
    assert (other.end(), start("A").end()) == ({"best": "B"}, {"best": "A"})


def test_a_script_with_no_python_keeps_what_it_rewrote_while_it_ran_alone(folder):
    for label in range(4):
        (folder / "data" / str(label)).mkdir(parents=True)
        for image in range(400):
            (folder / "data" / str(label) / str(image)).touch()
    (folder / "rows.csv").write_text("user\n")
    (folder / "model").write_text("old")
    for name in "AB":
        (trial := folder / "dabo-runs" / "sweep" / name).mkdir(parents=True)
        (trial.parent / ".script").touch()
        files = TrialFiles(Workplace(folder, trial), is_python=False)
        script = f"mkdir -p out/x; echo {name} | tee model out/x/model >> rows.csv"
        subprocess.run(["sh", "-c", script], cwd=folder, check=True)
        files.end(keep=True, exited=True, hooked=False)
        assert contents(trial / "files") == dict.fromkeys(["model", "out/x/model"], f"{name}\n")
        assert "others wrote" in not_kept(trial)["rows.csv"]


NATIVE = {
    "torch": ("import torch", "torch.save(torch.tensor(x), 'm')", "torch.load(p).item()"),
    "safetensors": (
        "import numpy as np, safetensors.numpy as s",
        "s.save_file({'x': np.array([x])}, 'm')",
        "s.load_file(p)['x'].item()",
    ),
    "h5py": (
        "import h5py",
        "f = h5py.File('m', 'w'); f['x'] = x; f.close()",
        "h5py.File(p)['x'][()].item()",
    ),
    "numpy": ("import numpy as np", "np.array([x]).tofile('m')", "np.fromfile(p, int).item()"),
    "pandas": (
        "import pandas as pd",
        "pd.DataFrame({'x': [x]}).to_parquet('m')",
        "pd.read_parquet(p).x.item()",
    ),
    "xgboost": (
        "import xgboost",
        "b = xgboost.train({}, xgboost.DMatrix([[0]], [0]), x); b.save_model('m')",
        "xgboost.Booster(model_file=p).num_boosted_rounds()",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("library", NATIVE)
def test_the_usual_savers_are_seen(start, library):
    imports, save, load = NATIVE[library]
    turns = {x: start(str(x), site=True) for x in (1, 2)}
    for x, turn in turns.items():
        turn.do(f"{imports}; x = {x}; {save}")
        turn.do("import pickle; assert pickle.loads(pickle.dumps([open, os.rename]))[0] is open")
    for x, turn in turns.items():
        assert list(turn.end()) == ["m"], json.dumps(not_kept(turn.trial))
        exec(f"{imports}; assert {load} == {x}", {"p": str(turn.trial / "files" / "m")})
