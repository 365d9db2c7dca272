"""`dabo status`, and the same lines in Tune's own output."""

import json
import time
from types import SimpleNamespace

import pytest
from pyarrow import fs

from dabo import DABOScheduler
from dabo._history.events import Configured
from dabo._history.state import State
from dabo._scheduling.search import Search
from dabo._storage.run_record import Journal
from dabo.cli import main
from dabo.schedulers.tune import scheduler as scheduler_module
from dabo.schedulers.tune._run.summary import summarise


@pytest.fixture
def search(tmp_path):
    """One trial each that runs, is paused, was killed and has not started."""
    settings = {"metric": "<b>loss", "mode": "min", "time_attr": "epoch", "max_t": 9, "budget": 50}
    search = Search(State(), now=time.time, seed=0, complete=False, **settings)
    for x in range(4):
        search.add({"x": x})
    for trial in range(3):
        search.tell(trial, 2, 0.5 + trial, None)
    search.claim(0)
    search.end(2, "killed", "by hand")
    Journal(fs.LocalFileSystem(), str(tmp_path), fresh=True).write(search.state.events)
    return search


def status(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["status", *map(str, arguments)])
    assert ended.value.code == 0
    return capsys.readouterr().out


def test_the_status_of_a_running_experiment(search, tmp_path, capsys):
    text = status(capsys, tmp_path.as_uri())
    assert "<b>loss 0.5, by trial 0 at epoch 2" in text
    assert "6 epoch units of 50, 44 left" in text
    assert "1 running, 1 paused, 1 killed, 0 finished, 1 not started" in text
    figures = json.loads(status(capsys, tmp_path, "--json"))
    assert figures["best"] == {"trial": "trial 0", "config": {"x": 0}, "value": 0.5, "step": 2}
    assert 0 < figures["chance"] <= 1
    assert f"{figures['chance']:.0%} that 44 more would find a better" in text


def test_watch_prints_each_change_and_ends_with_the_run(search, tmp_path, capsys, monkeypatch):
    journal = Journal(fs.LocalFileSystem(), str(tmp_path), fresh=False)
    changes = iter([[], [Configured({"complete": True}, time=time.time())]])
    clock = SimpleNamespace(sleep=lambda seconds: journal.write(next(changes)))
    monkeypatch.setattr("dabo.cli.status.time", clock)
    lines = status(capsys, tmp_path, "--watch", "--json").splitlines()
    assert [json.loads(line)["complete"] for line in lines] == [False, True]


@pytest.mark.slow
def test_a_run_on_s3(search, capsys, monkeypatch):
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        where = f"endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
        options = f"{where}&scheme=http&region=us-east-1&allow_bucket_creation=true"
        s3, path = fs.FileSystem.from_uri(f"s3://bucket/run?{options}")
        s3.create_dir("bucket")
        Journal(s3, path, fresh=True).write(search.state.events)
        assert "<b>loss 0.5, by trial 0" in status(capsys, f"s3://bucket/run?{options}")
        assert "dabo report s3://bucket/run" in summarise(search.state, path, s3)
        with pytest.raises(SystemExit, match="other/run"):
            main(["status", f"s3://other/run?{options}"])
    finally:
        server.stop()


def test_a_folder_with_no_record_is_named(tmp_path):
    with pytest.raises(SystemExit, match="holds no DABO record"):
        main(["status", str(tmp_path)])


def test_in_a_notebook_the_users_text_stays_text(search, monkeypatch):
    monkeypatch.setattr(DABOScheduler, "record", search.state)
    monkeypatch.setattr(scheduler_module, "IS_NOTEBOOK", True)
    assert "&lt;b&gt;loss 0.5" in DABOScheduler().debug_string()
