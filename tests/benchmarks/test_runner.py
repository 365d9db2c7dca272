import pytest

from dabo.benchmarks.replay import runner
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.runner import Plan, Runner
from dabo.benchmarks.replay.simulation import Setup


def rows_of(results):
    return [[[trace.rows.tolist() for trace in seeds] for seeds in tasks] for tasks in results]


@pytest.fixture
def plans(make_table):
    tables = [make_table(name="a"), make_table(name="b", seed=1)]
    return [Plan(tables, Method("asha"), 2, Setup(40)), Plan(tables[:1], Method("random"), 1)]


def test_ray_gives_the_same_replays_as_one_process(plans, tmp_path):
    here = rows_of(Runner(tmp_path / "here", jobs=1).run(plans))
    assert [[len(seeds) for seeds in tasks] for tasks in here] == [[2, 2], [1]]
    assert rows_of(Runner(tmp_path / "ray", jobs=2).run(plans)) == here


def test_only_new_or_damaged_replays_are_run(plans, make_table, tmp_path, monkeypatch):
    first = rows_of(Runner(tmp_path, jobs=1).run(plans))
    replayed, replay = [], runner.replay
    monkeypatch.setattr(runner, "replay", lambda *terms: replayed.append(terms) or replay(*terms))
    assert rows_of(Runner(tmp_path, jobs=1).run(plans)) == first
    assert not replayed

    (damaged,) = tmp_path.glob("random-*")
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert rows_of(Runner(tmp_path, jobs=1).run(plans)) == first
    assert len(replayed) == 1

    other_values = plans[1]._replace(tables=[make_table(name="a", seed=5)])
    other_workers = plans[1]._replace(setup=Setup(workers=2))
    Runner(tmp_path, jobs=1).run([other_values, other_workers])
    assert len(replayed) == 3
