import math
import tarfile

import pandas as pd
import pytest
from numpy.testing import assert_equal

from dabo.benchmarks.suites import read_suites, select_tasks
from dabo.errors import DaboError

NAN = math.nan


def test_lcbench_drops_the_untrained_and_repeated_values(lcbench_archive):
    adult, car = read_suites(lcbench_archive)["LCBench"]
    assert (adult.name, car.name, adult.mode) == ("adult", "car", "max")
    first = adult.rows[0]
    assert first.curve.tolist() == [0.25, 0.5, 0.75]
    assert first.seconds.tolist() == [2, 3, 4]
    assert "optimizer" not in first.config
    assert repr(first.config["num_layers"]) == "1"


def test_another_of_lcbenchs_metrics_can_be_chosen(lcbench_archive):
    adult, _ = read_suites(lcbench_archive, "Train/val_cross_entropy")["LCBench"]
    assert (adult.mode, adult.rows[0].curve.tolist()) == ("min", [0.75, 0.5, 0.25])
    with pytest.raises(DaboError, match="choose from Train/val_balanced_accuracy"):
        read_suites(lcbench_archive, "accuracy")


def test_taskset_reads_validation_loss_and_bare_nan(taskset_file):
    (table,) = read_suites(taskset_file)["TaskSet"]
    assert table.name == "imdb_patch32_GRU64_avg_bs128"
    assert_equal([row.curve.tolist() for row in table.rows], [[0.7, 0.6, 0.5], [0.9, NAN]])
    expected = {"learning_rate": 0.01, "one_minus_beta1": 0.25, "one_minus_beta2": 0.125}
    assert table.configs[0] == expected


@pytest.mark.parametrize("unpacked", [False, True])
def test_pd1_has_uneven_missing_repeated_and_diverged_runs(pd1_archive, tmp_path, unpacked):
    if unpacked:
        with tarfile.open(pd1_archive) as archive:
            archive.extractall(tmp_path / "unpacked", filter="data")
    cifar, mnist = read_suites(tmp_path / "unpacked" if unpacked else pd1_archive)["PD1"]
    assert_equal(
        {row.config["learning_rate"]: row.curve.tolist() for row in cifar.rows},
        {
            0.1: [0.9, 0.5, 0.3, 0.2, 0.1],
            0.2: [0.8, 0.6, 0.5, 0.45, 0.4],
            0.3: [0.9, 0.7],
            1.0: [0.9, 0.95, NAN],
            2.0: [0.9, NAN],
            5.0: [NAN],
            9.0: [NAN],
        },
    )
    assert cifar.configs[0]["one_minus_momentum"] == 0.25
    assert (cifar.max_t, mnist.max_t) == (5, 2)


def test_a_folder_gives_every_suite_in_it(
    tmp_path, suite_folder, pd1_archive, lcbench_archive, taskset_file
):
    assert list(read_suites(tmp_path)) == ["LCBench", "TaskSet", "PD1"]
    (suite_folder / "toy.parquet").rename(tmp_path / "toy.parquet")
    assert list(read_suites(tmp_path)) == ["LCBench", "TaskSet", "PD1", "toy"]


@pytest.mark.parametrize("fixture", ["pd1_archive", "lcbench_archive", "taskset_file"])
def test_a_cut_file_is_named(request, fixture):
    path = request.getfixturevalue(fixture)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DaboError, match=f"{path.name} cannot be read"):
        read_suites(path)


def test_a_curve_table_names_its_missing_columns(tmp_path):
    pd.DataFrame({"task": ["a"], "curve": [[1.0]]}).to_parquet(tmp_path / "mine.parquet")
    with pytest.raises(DaboError, match="lacks the columns config, mode"):
        read_suites(tmp_path)


def test_tasks_are_selected_by_name_suite_or_tuning(suite_folder):
    suites = read_suites(suite_folder)

    def names(*patterns):
        return [table.name for table in select_tasks(suites, patterns)["toy"]]

    assert names("tuning", "TH*") == ["first", "third"]
    assert names("reporting") == ["second", "third"]
    assert names("toy") == names() == ["first", "second", "third"]
    with pytest.raises(DaboError, match=r"no task matches 'fourth'.*second"):
        names("first", "fourth")
