"""The record's writer, on storage that appends and on storage that cannot."""

import pytest
from pyarrow import fs

from dabo._history.events import Checkpointed
from dabo._storage.run_record import DamagedRecordError, Journal, read_events


@pytest.fixture(params=["appends", "rewrites"])
def storage(request, tmp_path):
    local = fs.LocalFileSystem()
    if request.param == "appends":
        return local, str(tmp_path)
    return fs.SubTreeFileSystem(str(tmp_path), local), "."


def write(journal, numbers):
    for number in numbers:
        journal.write([Checkpointed(0, number, "x" * 1000)])


def numbers(storage):
    return [event.step for event in read_events(*storage)]


def test_sessions_continue_a_generation_and_a_fresh_one_replaces_it(storage):
    write(Journal(*storage, fresh=True), range(300))
    write(Journal(*storage, fresh=False), range(300, 310))
    assert numbers(storage) == list(range(310))
    write(Journal(*storage, fresh=True), [7])
    assert numbers(storage) == [7]


def test_an_outage_of_the_storage_warns_once_and_loses_nothing(storage, tmp_path):
    journal = Journal(*storage, fresh=True)
    write(journal, [0])
    (tmp_path / "dabo").rename(tmp_path / "away")
    with pytest.warns(UserWarning, match="keep trying") as caught:
        write(journal, [1, 2])
    (tmp_path / "away").rename(tmp_path / "dabo")
    write(journal, [3])
    assert len(caught) == 1
    assert numbers(storage) == [0, 1, 2, 3]


def test_a_torn_last_line_is_dropped_but_a_missing_file_is_damage(storage, tmp_path):
    write(Journal(*storage, fresh=True), [0])
    first = next((tmp_path / "dabo").iterdir())
    first.write_text(first.read_text() + '{"numb')
    write(Journal(*storage, fresh=False), [1])
    assert numbers(storage) == [0, 1]
    first.unlink()
    with pytest.raises(DamagedRecordError, match="missing"):
        numbers(storage)


@pytest.mark.parametrize("looks_first", [True, False])
def test_what_another_process_adds_is_heard_once_and_never_overwritten(storage, looks_first):
    journal, heard = Journal(*storage, fresh=True), []
    for turn in range(0, 600, 200):  # enough to fill parts in between
        write(journal, range(turn, turn + 199))
        write(Journal(*storage, fresh=False), [turn + 199])
        heard += journal.foreign_events() if looks_first else []
    heard += journal.foreign_events()
    assert sorted(numbers(storage)) == list(range(600))
    assert [event.step for event in heard] == [199, 399, 599]
