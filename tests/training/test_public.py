"""`dabo convert`, on made-up files in each publisher's layout."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from dabo.benchmarks.data.upstream import LCBENCH_SPACE, TASKSET_PREFIX
from dabo.cli import main
from dabo.training.data.corpus import read_corpus

STEPS = [step / 16 for step in range(10)]
V05 = "logs/algoperf_scoring_v05"
V06 = "previous_leaderboards/algoperf_v06/logs"


@pytest.fixture
def convert(tmp_path):
    """Writes the files and converts them. Returns the table's rows, or the one line of error."""

    def run(source, files):
        for name, content in files.items():
            path = tmp_path / "given" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        with pytest.raises(SystemExit) as ended:
            main(["convert", source, str(tmp_path / "given"), f"--out={tmp_path / 'out'}"])
        if ended.value.code:
            return ended.value.code
        rows = pd.read_parquet(tmp_path / "out" / f"{source}.parquet").itertuples()
        return [
            (row.task, json.loads(row.config), row.seed, row.metric, row.mode, list(row.curve))
            for row in rows
        ]

    return run


def evaluations(steps=10, **signs):
    columns = {f"validation/{name}": sign * np.array(STEPS[:steps]) for name, sign in signs.items()}
    return pd.DataFrame(columns | {"test/loss": 9}).to_csv(index=False)


def test_algoperf_joins_frameworks_and_leaves_out_short_trials(convert):
    tuned = f"{V05}/external_tuning/Team_1/adam/study_3/wmt_glu_jax"
    untuned = f"{V05}/self_tuning/Team_2/free/study_0/wmt_glu_pytorch"
    log = evaluations(loss=-1, bleu=-1, accuracy=1)
    files = {
        f"{tuned}/trial_1/eval_measurements.csv": log,
        f"{tuned}/trial_1/hparams.json": {"lr": 0.1},
        f"{tuned}/trial_2/eval_measurements.csv": evaluations(9, accuracy=1),
        f"{tuned}/trial_2/hparams.json": {"lr": 0.2},
        f"{untuned}/trial_1/eval_measurements.csv": log,
    }
    first = {"ruleset": "external_tuning", "submission": "adam", "lr": 0.1}
    second = {"ruleset": "self_tuning", "submission": "free"}
    assert convert("algoperf", files) == [
        ("wmt_glu", first, 3, "val_accuracy", "max", STEPS),
        ("wmt_glu", second, 0, "val_accuracy", "max", STEPS),
    ]


def test_algoperf_v06_takes_each_workloads_own_metric(convert):
    logs = {
        "criteo1tb": evaluations(loss=1),
        "librispeech": evaluations(ctc_loss=-1, wer=1),
        "wmt": evaluations(loss=-1, accuracy=-1, bleu=1),
    }
    files = {
        f"{V06}/self_tuning/free/study_1/{name}_jax/trial_1/eval_measurements.csv": log
        for name, log in logs.items()
    }
    assert [row[3:] for row in convert("algoperf_v06", files)] == [
        ("val_loss", "min", STEPS),
        ("val_wer", "min", STEPS),
        ("val_bleu", "max", STEPS),
    ]


def test_arlbench_keeps_two_seeds_and_the_hyperparameters_in_use(convert):
    lines = ["run_id,budget,performance,hp_config.size,hp_config.prio,hp_config.alpha,seed"]
    for seed in (9, 1):
        lines += [f"0,{500 * step},{STEPS[step]},64,False,,{seed}" for step in range(9, -1, -1)]
    rows = convert("arlbench", {"results_combined/sobol/pole_dqn.csv": "\n".join(lines)})
    assert rows == [("pole_dqn", {"size": 64, "prio": False}, 1, "eval_return", "max", STEPS)]


def test_baker_reads_past_a_short_header(convert):
    files = {
        "data/lstm_ptb.csv": "location,n_layer,ep_0,ep_1\nmodels/a/ ,2,300,200,150\n",
        "data/qnn.csv": 'net,training_dataset,lr,acc_1,acc_2\n"[C(8,1,1)]",svhn,0.1,0.25,0.5\n\n',
    }
    assert convert("baker", files) == [
        ("lstm_ptb", {"n_layer": 2}, 0, "val_perplexity", "min", [300, 200, 150]),
        ("qnn", {"net": "[C(8,1,1)]", "lr": 0.1}, 0, "val_accuracy", "max", [0.25, 0.5]),
    ]


def test_deepobs_prefers_accuracy_and_keeps_divergence(convert):
    run = {"optimizer": "Adam", "learning_rate": 2.0, "random_seed": 42, "test_losses": [3, 1e60]}
    files = {
        "baselines/cnn/Adam/lr__2/random_seed__42__x.json": run
        | {"testproblem": "cnn", "test_accuracies": [0.25, 0.5]},
        "baselines/vae/Adam/lr__2/random_seed__42__x.json": run | {"testproblem": "vae"},
    }
    config = {"lr": 2.0, "optimizer": "Adam"}
    assert convert("deepobs", files) == [
        ("cnn", config, 42, "test_accuracy", "max", [0.25, 0.5]),
        ("vae", config, 42, "test_loss", "min", [3, np.inf]),
    ]


def test_stepback_names_a_task_by_data_model_and_length(convert):
    setup = {"dataset": "toy", "max_epoch": 10, "batch_size": 8, "opt": {"lr": 1}, "run_id": 2}
    history = [{"val_score": value, "val_loss": 9} for value in STEPS]
    runs = [
        {"config": setup | {"model": model, "score_func": score}, "history": history}
        for model, score in [("mlp", "cross_entropy_accuracy"), ("linear", "squared")]
    ]
    config = {"lr": 1, "batch_size": 8}
    assert convert("stepback", {"output/toy.json": runs, "output/test1.json": runs}) == [
        ("toy_mlp_10ep", config, 2, "val_accuracy", "max", STEPS),
        ("toy_linear_10ep", config, 2, "val_squared", "min", STEPS),
    ]


def test_lcbench_gives_only_its_tuning_tasks(convert, tmp_path):
    config = dict.fromkeys(LCBENCH_SPACE, 1)
    runs = {"0": {"config": config, "log": {"Train/val_cross_entropy": [9, *STEPS, STEPS[-1]]}}}
    (tmp_path / "given/lcbench").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "given/lcbench/data_2k_lw.zip", "w") as archive:
        archive.writestr("data_2k_lw.json", json.dumps({"adult": runs, "albert": runs}))
    assert convert("lcbench", {}) == [("adult", config, 0, "val_cross_entropy", "min", STEPS)]


def test_training_reads_only_the_tuning_tasks_of_taskset(convert, tmp_path):
    runs = [{"hp": {"l2": l2}, "valid": {"loss": [9, l2 + 2, l2 + 1, l2]}} for l2 in range(8)]
    names = "imdb_patch128_LSTM128_bs64", "imdb_patch32_GRU128_bs128"
    convert("taskset", {f"taskset/{TASKSET_PREFIX}{name}.json": runs for name in names})
    (task,) = read_corpus([tmp_path / "out"])
    assert (task.source, task.name, task.configs[1]) == ("taskset", names[0], {"l2": 1})
    assert task.curves[1].tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        ("baker", {}, "there is no folder"),
        ("baker", {"README.md": ""}, "data/*.csv: give a checkout of MITAutoML/accelerating_nas"),
        ("baker", {"data/a.csv": "lr;acc_1\n1;2"}, "a.csv is not as published: no column"),
        ("stepback", {"output/a.json": "version 1"}, "a.json is not as published"),
        ("arlbench", {"results_combined/sobol/a.csv": "x\n1"}, "it lacks 'seed'"),
        (
            "algoperf_v06",
            {f"{V06}/external_tuning/a/study_0/b_jax/trial_1/eval_measurements.csv": ""},
            "hparams.json",
        ),
    ],
)
def test_a_wrong_folder_or_file_is_named(convert, tmp_path, source, files, message):
    assert message in convert(source, files)
    assert not (tmp_path / "out").exists()


def test_a_table_is_never_overwritten(convert, tmp_path):
    table = tmp_path / "out/baker.parquet"
    table.parent.mkdir()
    table.write_text("mine")
    assert "exists" in convert("baker", {"data/a.csv": "lr,acc_1\n1,2"})
    assert table.read_text() == "mine"
