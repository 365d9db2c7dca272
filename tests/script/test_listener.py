"""Which of a script's values are its steps."""

import json

import pytest

from dabo import DaboError
from dabo.schedulers.script.listener import TRACKERS, ScriptListener


def heard(*lines, metric="loss", **options):
    """A line with tabs is one that the hook sends."""
    listener = ScriptListener(metric, **options)
    fed = (listener.feed(TRACKERS if "\t" in line else 1, f"{line}\n".encode()) for line in lines)
    return [report[metric] for reports in [*fed, listener.close()] for report in reports]


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (["epoch 1 loss=3", "New best! loss=3", "epoch 2 loss=3"], [3, 3]),
        (
            [
                "[0] epoch 1 loss=3",
                "[0] epoch 2 loss=2",
                "[1] epoch 1 loss=4",
                "[1] epoch 2 loss=5",
            ],
            [3, 2],
        ),
        (["epoch: 10", "loss=3", "loss=2"], [3, 2]),
        (["epoch 1 step 1 loss=3", "epoch 1 step 2 loss=2"], [3, 2]),
        (["tracker\twandb", "loss=0.3", "log\twandb\tloss\t0.31", "loss=0.2"], [0.31]),
        (["tracker\twandb", "loss=3", "loss=2", "log\twandb\tloss\t9"], [3, 2]),
        (["log\twandb\tloss\t3", "log\tmlflow\tloss\t3", "log\twandb\tloss\t2"], [3, 2]),
        (["log\twandb\tval/Loss\t3\t#step\t5", "log\twandb\tval/Loss\t4\t#step\t5"], [3]),
        (["log\twandb\tloss\t3\ttrain/loss\t9", "log\twandb\ttrain/loss\t8"], [3]),
    ],
)
def test_each_step_counts_once(lines, values):
    assert heard(*lines) == values


def test_where_max_t_counts_epochs_so_do_steps():
    lines = [f"epoch {1 + n // 2} step {n} loss={9 - n}" for n in range(6)]
    assert heard(*lines, length=3) == [9, 6, 4]
    logged = [f"log\tlightning\tloss\t{9 - n}\t#epoch\t1\t#epochs\t1\t#step\t{n}" for n in range(3)]
    assert heard(*logged, length=3) == [9, 8, 7]


def test_a_name_that_fits_two_logged_values_offers_both():
    with pytest.raises(DaboError, match="'train/loss' and 'val/loss'"):
        heard("log\ttensorboard\ttrain/loss\t1", "log\ttensorboard\tval/loss\t2")


def test_a_printed_check_before_training_does_not_get_ahead_of_the_tracker():
    listener = ScriptListener("loss")
    listener.feed(TRACKERS, b"tracker\ttransformers\n")
    assert listener.feed(1, b"epoch=0 loss=2.0\nepoch=1 loss=0.33\n") == []
    heard = listener.feed(TRACKERS, b"log\ttransformers\tloss\t0.3333\t#epoch\t1\n")
    assert heard == [{"loss": 0.3333, "epoch": 1}]


def test_a_framework_gives_an_epoch_its_last_value_as_the_epoch_ends():
    listener = ScriptListener("loss", length=2)

    def feed(*lines):
        return [each["loss"] for each in listener.feed(TRACKERS, "".join(lines).encode())]

    logged = "log\tlightning\tloss\t{0}\t#epoch\t{1}\t#epochs\t2\t#step\t{0}\n".format
    assert (feed(logged(1, 1)), feed(logged(2, 1), "epoch\n")) == ([], [2])
    assert feed(logged(3, 2), logged(4, 2), "epoch\n", logged(5, 2)) == [4]
    assert listener.close() == []


@pytest.mark.parametrize(
    ("fold", "values"), [("min", [3, 1, 1]), ("max", [3, 3, 5]), ("mean", [3, 2, 3])]
)
def test_a_defined_metric_is_derived_from_its_logged_one_across_a_pause(fold, values):
    name, memory, found = f"loss.{fold}", {}, []
    for turn in [3, 1], [5]:
        listener = ScriptListener(name, memory=memory)
        lines = [f"aggregate\tloss\t{fold}\t", *(f"log\twandb\tloss\t{loss}" for loss in turn), ""]
        found += [each[name] for each in listener.feed(TRACKERS, "\n".join(lines).encode())]
        memory = json.loads(json.dumps(listener.memory))
    assert found == values


def test_a_summary_counts_only_where_nothing_is_logged_and_the_script_ends_well():
    summaries = ["log\tsummary\tloss\tinf", "log\tsummary\tloss\t0.25"]
    assert heard("tracker\twandb", *summaries, "final loss=0.2") == [0.25]
    assert heard(summaries[0], "log\twandb\tloss\t3", summaries[1]) == [3]
    listener = ScriptListener("loss")
    assert listener.feed(TRACKERS, f"{summaries[1]}\n".encode()) == []
    assert listener.close(succeeded=False) == []
