"""One experiment, saved in the many ways that tables get saved."""

import io
import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dabo.errors import DaboError
from dabo.logs import read_runs, sizes
from dabo.logs.metrics import mode_of, range_of

CLEAN = """run,epoch,val_loss,lr,optimizer
a,1,0.9,0.1,sgd
a,2,0.5,0.1,sgd
a,3,0.25,0.1,sgd
b,1,1.5,0.01,adam
b,2,1.25,0.01,adam
"""
CURVES = {"a": [0.9, 0.5, 0.25], "b": [1.5, 1.25]}
CONFIGS = [{"lr": 0.1, "optimizer": "sgd"}, {"lr": 0.01, "optimizer": "adam"}]
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_runs(tmp_path / name, **options)

    return read


def curves(runs):
    return {run.name: run.values.tolist() for run in runs.runs}


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "title": "Sweep of 3 May, second try\nAuthor:,me,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("run,epoch,val_loss", "Run ID, EPOCH ,Val Loss"),
    "pandas index": FRAME.to_csv(),
    "any row order": FRAME.iloc[[2, 4, 0, 3, 1]].to_csv(index=False),
    "header again": CLEAN.replace("b,1", CLEAN.split()[0] + "\nb,1"),
    "duplicate rows": CLEAN + CLEAN.split("\n", 1)[1],
    "total": CLEAN + "Total,9,4.4,,\n",
    "comments": "# made by hand\n" + CLEAN.replace("b,1", "# next, with adam\nb,1"),
    "tensors": CLEAN.replace("0.5,", "\"tensor(0.5000, device='cuda:0')\","),
    "name on first row": CLEAN.replace("\na,2", "\n,2")
    .replace("\na,3", "\n,3")
    .replace("\nb,2", "\n,2"),
    "final score": FRAME.assign(test_acc=[3, 3, 3, 4, 4]).to_csv(index=False),
    "tune's columns": CLEAN.replace("lr,optimizer", "config/lr,config/optimizer"),
    "row for each run": "run,lr,optimizer,loss_1,loss_2,loss_3\n"
    "a,.1,sgd,.9,.5,.25\nb,.01,adam,1.5,1.25,",
    "json lines": FRAME.to_json(orient="records", lines=True),
    "tags": FRAME.rename(columns={"val_loss": "value"}).assign(tag="loss").to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_tables_as_people_save_them(form, read):
    runs = read(SAME_AS_CLEAN[form])
    assert curves(runs) == CURVES
    assert [run.config for run in runs.runs] == CONFIGS
    assert [run.steps.tolist() for run in runs.runs] == [[1, 2, 3], [1, 2]]
    assert runs.mode == "min"


def test_parquet_and_json(read):
    assert curves(read(FRAME.to_parquet(), "log.parquet")) == CURVES
    assert curves(read(FRAME.to_json(orient="records", indent=1), "log.json")) == CURVES
    assert curves(read('{"loss": [3, 2, 1]}', "history.json")) == {"history": [3, 2, 1]}
    by_run = {name: {"loss": curve} for name, curve in CURVES.items()}
    for text in (FRAME.to_json(), json.dumps(FRAME.to_dict("list")), json.dumps(by_run)):
        assert curves(read(text, "log.json")) == CURVES
    assert curves(read(json.dumps(CURVES), "log.json", mode="min")) == CURVES


def test_a_curve_table_with_several_tasks(read, tmp_path):
    table = {"task": ["x", "x", "y"], "config": ['{"n": 1}', '{"n": 2}', "{}"]}
    table |= {"metric": ["gain"] * 3, "mode": ["max"] * 3, "curve": [[1, 2.0], [math.nan], [5]]}
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    with pytest.raises(DaboError, match="--study from 'x', 'y'"):
        read_runs(tmp_path / "t.parquet")
    runs = read_runs(tmp_path / "t.parquet", study="x")
    assert (runs.metric, runs.mode) == ("gain", "max")
    assert [(run.config, run.diverged) for run in runs.runs] == [
        ({"n": 1}, False),
        ({"n": 2}, True),
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("step,a,b\n1,.9,1.5\n2,.5,1.25\n3,.25,\n", {"mode": "min"}),
        ("step,a,b,note\n1,.9,1.5,ok\n2,.5,1.25,\n3,.25,,\n", {"mode": "min"}),
        ("t,a,b\n1,.9,1.5\n2,.5,1.25\n3,.25,\n", {"mode": "min"}),
        ("Step,a - loss,a - loss__MIN,b - loss\n1,.9,0,1.5\n2,.5,0,1.25\n3,.25,0,\n", {}),
        ("run,1,2,3\na,.9,.5,.25\nb,1.5,1.25\n", {"mode": "min"}),
    ],
)
def test_wide_tables(text, options, read):
    assert curves(read(text, **options)) == CURVES


def test_a_pattern_reads_columns_as_runs(read):
    runs = read("epoch,a loss,a acc,b loss\n1,3,0,4\n2,1,1,2\n", metric="*loss")
    assert (curves(runs), runs.mode) == ({"a loss": [3, 1], "b loss": [4, 2]}, "min")


def test_keras_needs_a_metric_and_lists_them(read):
    text = "epoch,accuracy,learning_rate,loss,val_accuracy\n"
    text += "0,.5,.1,2,NA\n1,.6,.1,1,.4\n2,.7,.01,.5,.6\n"
    with pytest.raises(DaboError, match=r"--metric from 'accuracy', 'loss', 'val_accuracy'$"):
        read(text)
    with pytest.raises(DaboError, match=r"no 'acc' for --metric.*'val_accuracy'"):
        read(text, metric="acc")
    runs = read(text, metric="Val Accuracy")
    [run] = runs.runs
    assert (runs.mode, run.steps.tolist(), run.values.tolist()) == ("max", [1, 2], [0.4, 0.6])
    assert run.config == {"learning_rate": 0.1}


def test_lightning_takes_the_step_that_fits_the_metric(read):
    text = (
        "epoch,step,train_loss,val_loss\n0,4,3,\n0,9,2,\n0,9,,2.5\n1,14,1,\n1,19,.5,\n1,19,,1.5\n"
    )
    validation, training = read(text, metric="val_loss"), read(text, metric="train_loss")
    assert (validation.step, curves(validation)) == ("epoch", {"log": [2.5, 1.5]})
    assert (training.step, curves(training)) == ("step", {"log": [3, 2, 1, 0.5]})


def test_a_split_column_is_part_of_the_metric(read):
    text = "epoch,split,loss\n1,train,3\n1,val,4\n2,train,1\n2,val,2\n"
    with pytest.raises(DaboError, match="'train_loss', 'val_loss'"):
        read(text)
    assert curves(read(text, metric="val_loss")) == {"log": [4, 2]}


def test_runs_are_told_apart_by_settings_or_seeds(read):
    assert curves(read(FRAME.drop(columns=["run", "optimizer"]).to_csv(index=False))) == {
        "lr=0.1": CURVES["a"],
        "lr=0.01": CURVES["b"],
    }
    units = "lr,epoch,loss\n-,count,nats\n.1,1,4\n.1,2,3\n.2,1,2\n.2,2,1\n"
    assert list(curves(read(units)).values()) == [[4, 3], [2, 1]]
    seeded = "run,seed,step,loss\na,0,1,4\na,0,2,3\na,1,1,2\na,1,2,1\n"
    assert curves(read(seeded)) == {"a seed=0": [4, 3], "a seed=1": [2, 1]}


def test_nan_is_divergence_and_an_empty_cell_is_not(read):
    rows = [{"run": run, "step": 1, "loss": 1} for run in "ab"]
    rows += [{"run": "a", "step": 2, "loss": math.nan}, {"run": "b", "step": 2, "loss": None}]
    text = "run,step,loss\na,1,1\nb,1,1\na,2,nan\nb,2,\n"
    for runs in (read(text), read("\n".join(map(json.dumps, rows)), "log.jsonl")):
        assert [(len(run.values), run.diverged) for run in runs.runs] == [(2, True), (1, False)]


def test_a_step_logged_twice_counts_once(read):
    runs = read("step,loss\n1,9\n2,8\n3,7\n3,6\n4,5\n")
    assert curves(runs) == {"log": [9, 8, 6, 5]}
    assert "logged twice" in runs.notes[0]


def test_one_stray_spelling_loses_no_hyperparameter(read):
    rows = [f"{step},{9 - step},{'Adam.' if step == 0 else 'adam'}" for step in range(12)]
    assert read("\n".join(["step,loss,optimizer", *rows])).runs[0].config == {"optimizer": "adam"}


def test_settings_may_be_named_like_steps_or_metrics(read):
    runs = read("batch,loss_scale,step,loss\n32,8,1,3\n32,8,2,2\n")
    assert (runs.step, runs.runs[0].config) == ("step", {"batch": 32, "loss_scale": 8})


def test_seconds_and_status(read):
    text = "run,step,loss,elapsed,state\na,1,3,2,PRUNED\na,2,2,5,PRUNED\n"
    [run] = read(text).runs
    assert (run.seconds.tolist(), run.status, run.config) == ([2, 3], "stopped", {})


def test_thousands_follow_the_decimal_mark(read):
    for text in ('step,loss\n"1,000",0.5\n"2,000",0.25\n', "step;loss\n1.000;0,5\n2.000;0,25\n"):
        assert read(text).runs[0].steps.tolist() == [1000, 2000]


def test_a_bare_column_of_numbers(read):
    for text in ("0.9\n0.5\n0.25\n", "loss\n0,9\n0,5\n0,25\n", "# step loss\n1 .9\n2 .5\n3 .25"):
        assert curves(read(text, mode="min")) == {"log": CURVES["a"]}


def test_a_log_that_is_still_being_written(read):
    runs = read('{"step": 1, "loss": 2}\n{"step": 2, "loss": 1}\n{"step": 3, "lo', "log.jsonl")
    assert curves(runs) == {"log": [2, 1]}


WRITTEN = "epoch,val_loss,val_acc\n1,0.9375,0.250\n2,0.5625,0.500\n3,0.4375,0.625\n"


@pytest.mark.parametrize(
    "end", ["4", "4,0", "4,0.", "4,0.\n", "4,0.4063", "4,0.4063,0.", "4,1,2e-"]
)
@pytest.mark.parametrize("marks", [",.", ";,"])
def test_a_half_written_row_is_left_out(end, marks, read):
    runs = read((WRITTEN + end).translate(str.maketrans(",.", marks)), metric="val_loss")
    assert curves(runs) == {"log": [0.9375, 0.5625, 0.4375]}
    assert "cut short" in runs.notes[0]


@pytest.mark.parametrize("end", ["4,0.4063,0.750", "4,0.4063,0.75", "4,0.4063,", "4,0.4063\n"])
def test_a_whole_row_needs_no_line_break(end, read):
    runs = read(WRITTEN + end, metric="val_loss")
    assert (runs.runs[0].values[-1], runs.notes) == (0.4063, [])


def test_a_short_last_run_is_not_half_written(read):
    runs = read("run,loss_1,loss_2,loss_3\na,.9,.5,.25\nb,1.5,1.25")
    assert curves(runs) == CURVES


def stretches(*parts):
    """A table of stretches of steps, each with its own floor."""
    rows = [f"{step},{floor + 60 / step}\n" for steps, floor in parts for step in steps]
    return "step,loss\n" + "".join(rows)


@pytest.mark.parametrize("second", [range(13, 70, 13), range(15, 70, 10), range(10, 40, 10)])
def test_steps_that_go_back_are_a_question(second, read):
    text = stretches((range(10, 130, 10), 0), (second, 5))
    with pytest.raises(DaboError, match=f"line 14 goes back to step {second[0]}.*--run reset"):
        read(text)
    runs = read(text, run="reset").runs
    assert [run.steps.tolist() for run in runs] == [list(range(10, 130, 10)), list(second)]
    assert [run.config for run in runs] == [{}, {}]
    assert len(read(text, step="row").runs[0].values) == 12 + len(second)


@pytest.mark.parametrize(
    "parts",
    [
        [(range(1, 9), 0.5), (range(6, 13), 0)],
        [(range(7, 13), 0), (range(1, 7), 0)],
        [(range(12, 0, -1), 0)],
        [(sorted(range(1, 13), key=str), 0)],
    ],
    ids=["resumed", "halves swapped", "newest first", "sorted as text"],
)
def test_steps_may_go_back_within_one_run(parts, read):
    [run] = read(stretches(*parts)).runs
    assert (run.steps.tolist(), run.values[5]) == (list(range(1, 13)), 10)


MOVING = {
    "falling": lambda step: 1 / step,
    "dropping": lambda step: 0.1 ** (step // 4),
    "cycling": lambda step: step % 2,
}


@pytest.mark.parametrize("moving", MOVING.values(), ids=MOVING)
def test_a_column_that_moves_with_the_step_splits_no_run(moving, read):
    steps, falling = range(1, 7), [60 / step for step in range(1, 7)]
    rows = [f"{s},{moving(s)},{60 / s},\n{s},,,{s}\n" for s in steps]
    assert curves(read("step,lr,loss,acc\n" + "".join(rows), metric="loss")) == {"log": falling}
    rows = [f"{width},{s},{moving(s)},{60 / s}\n" for width in (8, 16) for s in steps]
    runs = read("width,step,grad_norm,loss\n" + "".join(rows))
    assert curves(runs) == {"width=8": falling, "width=16": falling}


def test_a_name_for_each_row_splits_no_run(read):
    assert curves(read("id,epoch,loss\n7,1,3\n8,2,2\n9,3,1\n")) == {"log": [3, 2, 1]}


def test_a_list_in_each_report_is_not_a_curve(read):
    rows = [{"epoch": i, "loss": 4 - i, "class_accuracy": [0.1, 0.2 * i]} for i in (1, 2, 3)]
    assert curves(read("\n".join(map(json.dumps, rows)), "log.jsonl")) == {"log": [3, 2, 1]}


@pytest.mark.parametrize(
    ("header", "first", "planned"),
    [
        ("epoch,loss,max_epochs", 1, 20),
        ("epoch,loss,max_epochs", 0, 19),
        ("Step,loss,config/max_steps", 0, 20),
        ("step,loss,max_epochs", 1, None),
        ("epoch,loss,max_epochs", 30, None),
    ],
)
def test_the_planned_length_is_in_the_steps_unit(header, first, planned, read):
    assert read(f"{header}\n{first},2,20\n{first + 1},1,20\n").runs[0].planned == planned


@pytest.mark.parametrize(
    ("metric", "seen", "mode", "bounds"),
    [
        *(
            (name, 0.5, "max", (0, 1))
            for name in ("metrics/mAP50-95(B)", "val_mIoU", "Dice", "roc_auc", "F1Score", "rougeL")
        ),
        ("eval_sacrebleu", 31, "max", (0, 100)),
        ("accuracy", 250, "max", None),
        ("eval_matthews_correlation", -0.1, "max", (-math.inf, 1)),
        ("WER", 1.5, "min", (0, math.inf)),
        ("val_perplexity", 30, "min", (1, math.inf)),
        ("dice_loss", 0.5, "min", (0, math.inf)),
        ("MAPE", 12, "min", (0, math.inf)),
        ("loss", -2, "min", None),
        ("episode_reward_mean", 0.5, "max", None),
        ("neg_log_loss", 0.5, None, None),
    ],
)
def test_the_direction_and_range_of_the_usual_metrics(metric, seen, mode, bounds):
    assert (mode_of(metric), range_of(metric, seen, seen)) == (mode, bounds)


def test_aligned_curves_share_steps_and_end_with_their_run(read):
    steps, aligned = read(
        "run,step,loss\na,10,5\na,20,4\na,30,3\nb,5,9\nb,15,8\nc,10,7\n"
    ).aligned()
    np.testing.assert_array_equal(steps, [10, 20, 30])
    assert [curve.tolist() for curve in aligned] == [[5, 4, 3], [9, 8], [7]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("run,step,loss\n", "no rows"),
        (CLEAN.replace("0.5,", "oops,"), "line 3: 'val_loss' holds 'oops'"),
        (CLEAN.replace("a,2", "a,two"), "line 3: 'epoch' holds 'two'"),
        (CLEAN.replace("0.5,", "0,5,"), "line 3 has more cells"),
        ("step;loss\n1;1,250\n2;1,125\n", "line 2: 'loss' holds '1,250'"),
        ("step,loss\n1,4\n2,3\n1,2\n2,1\n", "repeats step 1.*--run"),
        ("step,gain\n1,4\n2,3\n", "--mode min or --mode max"),
        ("run,step\na,1\na,2\n", "no column of values"),
        ('{"loss": 1}\nnot json\n{"loss": 2}\n', "line 2 is not JSON"),
        ('{\n "loss": [1, 2]\n "acc": [3]\n}', "not JSON.*line 3"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04...", "save it as CSV"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
    ],
)
def test_bad_input_names_its_cause(content, message, read):
    with pytest.raises(DaboError, match=message):
        read(content)


@pytest.mark.parametrize("unit", ["bytes", "rows", "columns", "cells", "runs"])
@pytest.mark.parametrize(
    "content",
    [CLEAN, SAME_AS_CLEAN["json lines"], FRAME.to_parquet()],
    ids=["csv", "json", "parquet"],
)
def test_input_past_a_limit_is_refused(unit, content, read, monkeypatch):
    monkeypatch.setitem(sizes.LIMITS, unit, 1)
    with pytest.raises(DaboError, match=f"too large.*{unit}"):
        read(content)
