import math

import pytest

from dabo.logs.printed import OutputReader

OUT, ERR = 1, 2


def read(text, metric="val_loss", **options):
    """The same whether the output comes at once or byte by byte."""
    data = text if isinstance(text, bytes) else text.encode()
    results = []
    for chunks in [data], [bytes([byte]) for byte in data]:
        reader = OutputReader(metric, **options)
        results.append([r for chunk in chunks for r in reader.feed(OUT, chunk)] + reader.close())
    assert repr(results[0]) == repr(results[1])
    return results[0]


def values(text, metric="val_loss"):
    return [report[metric] for report in read(text, metric)]


@pytest.mark.parametrize(
    "line",
    [
        "val_loss=0.31",
        "val_loss = 0.31\r\n",
        "epoch 3 | train_loss: 0.9 | val_loss: 0.31 | lr 1e-3\n",
        "Training...val_loss:3.1e-1.\n",
        '{"epoch": 3, "val_loss": 0.31}\n',
        '12:00:01 INFO {"metrics": {"val_loss": 0.31}} done\n',
        '{"before": {"val_loss": 0.5}, "val_loss": 0.31}\n',
        "{'val_loss': 0.31, 'epoch': 1.0}\n",
        "{'val_loss': '0.31', 'epoch': '1'}\n",
        "{'val_loss': np.float64(0.31)}\n",
        "val_loss=tensor([0.3100], device='cuda:0')\n",
        "best_val_loss=0.1 train/val_loss=0.2 val_loss_ema=0.4 val_loss=0.31\n",
        "Best val_loss: 0.1, val_loss: .31\n",
        "\x1b[1mval_loss\x1b[0m: \x1b[32m0.31\x1b[0m\n",
        b"\xff\xfe caf\xe9 \x00 val_loss=0.31\n",
        "\r 10%|█ | val_loss=0.9]\r100%|██| val_loss=0.31]\n",
        "\r 10%|█ | val_loss=0.9]\r          \rval_loss=0.31\n",
        "1/9 - val_loss: 0.9\b\b\b\b9/9 - val_loss: 0.31\n",
    ],
)
def test_a_line_that_holds_the_metric_is_one_report(line):
    assert values(line) == [0.31]


@pytest.mark.parametrize(
    "line",
    [
        "best_val_loss=0.31",
        "New best val_loss: 0.31",
        "val_loss improved from 0.4 to 0.31",
        "saved epoch=3-val_loss=0.31.ckpt",
        "monitor: val_loss",
        "val_loss: information follows",
        '{"val_loss": null}',
        '{"val_loss": true}',
        "\r 10%|█ | val_loss=0.9]\r          \r",
    ],
)
def test_a_line_that_only_mentions_it_is_none(line):
    assert values(line + "\n") == []


def test_numbers_of_every_kind():
    assert values("r=-3\nr=+1E3\nr=1,234.5\nr=7,next\nr=91.5%\nr=-inf\nr=Infinity\n", "r") == [
        *(-3, 1000, 1234.5, 7, 91.5, -math.inf, math.inf)
    ]
    assert [math.isnan(v) for v in values('r=nan\n{"r": NaN}\nr=tensor(nan)\n', "r")] == [True] * 3


@pytest.mark.parametrize(
    ("metric", "line"),
    [
        ("val/loss", '{"train": {"loss": 1}, "val": {"loss": 0.31}}'),
        ("val.loss", '{"val": {"loss": 0.31}}'),
        ("val/loss", "train/loss=1 val/loss=0.31"),
        ("val loss", "step 5: train loss: 1, val loss: 0.31"),
        ("acc@1 (%)", "acc@1 (%): 0.31"),
        ("validation_1-rmse", "[0]\tvalidation_0-rmse:1\tvalidation_1-rmse:0.31"),
    ],
)
def test_names_of_every_kind(metric, line):
    assert values(line, metric) == [0.31]


@pytest.mark.parametrize("line", ["{'eval_loss': 0.31}", "Eval Loss: 0.31", '{"evalLoss": 0.31}'])
def test_a_name_matches_in_any_case_and_punctuation(line):
    assert values(line, "eval/loss") == [0.31]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("train loss: 1  val loss: 2", "'train loss' and 'val loss'"),
        ("train loss: 1\nval loss: 2", "'train loss' and 'val loss'"),
        ("loss=0,312", "as 0,312"),
        ("loss=1.2k", "as 1.2k"),
        ("loss: 1 - val loss: 2\nval loss: 3\nthe loss: 12ms", None),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(text, fault):
    reader = OutputReader("loss")
    reader.feed(OUT, f"{text}\n".encode())
    assert fault in reader.fault if fault else reader.fault is None


def test_a_counter_may_stand_on_an_earlier_line():
    text = (
        "epochs=9\nEpoch 1/9\nval_loss: 3\nEpoch [2/9] val_loss: 2\n{'val_loss': 1, 'epoch': 2.5}"
    )
    assert [report["epoch"] for report in read(text, counters=["epoch"])] == [1, 2, 2.5]


def test_streams_do_not_mix_and_an_echo_counts_once():
    reader = OutputReader("val_loss")
    writes = [
        (OUT, b"val_loss=0.3"),
        (ERR, b"5%|"),
        (OUT, b"123\n"),
        (ERR, b"\r100%| val_loss=0.312]\n"),
        (OUT, b"val_loss=0.3123\n"),
        (ERR, b"val_loss=0.2\n"),
    ]
    reports = [report["val_loss"] for write in writes for report in reader.feed(*write)]
    assert reports == [0.3123, 0.3123, 0.2]


@pytest.mark.parametrize(
    ("text", "recalls"),
    [
        ("val_loss=1 recall=5\nval_loss=2 recall=6\n", [5, 6]),
        ("recall=5\nval_loss=1\nrecall=6\nval_loss=2\n", [5, 6]),
        ("val_loss=1\nrecall=5\nval_loss=2\nrecall=6\n", [5, 6]),
        ("recall=5\nval_loss=1\nval_loss=2\n", [5, 5]),
        ("val_loss=1\nrecall=5\nval_loss=2\nval_loss=3\n", [5, 5, 5]),
        ("val_loss=1\nval_loss=2\n", [None, None]),
    ],
)
def test_other_metrics_go_with_their_own_step(text, recalls):
    assert [report.get("recall") for report in read(text, others=["recall"])] == recalls


def test_a_metric_that_does_not_come_is_waited_for_only_once():
    reader = OutputReader("val_loss", others=["recall"])
    assert [len(reader.feed(OUT, b"val_loss=1\n")) for _ in range(3)] == [0, 2, 1]
