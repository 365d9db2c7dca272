import json

import numpy as np
import pandas as pd
import pytest

from dabo.errors import DaboError
from dabo.training.data.corpus import SAMPLE, read_corpus, task_weights
from dabo.training.data.labels import LABELS
from dabo.training.data.stored_corpus import Corpus


@pytest.fixture
def read(tmp_path):
    def read(rows):
        rows.to_parquet(tmp_path / "source.parquet")
        return read_corpus([tmp_path])

    return read


def test_scores_become_losses_and_a_divergence_lasts(read, curve_rows):
    rows = curve_rows().assign(mode="max")
    rows.at[0, "curve"] = np.array([0.5, 0.6, np.inf, 0.7])
    rows.at[1, "curve"] = np.array([0.1, 0.2, 0.3, 0.4])
    [task] = read(rows)
    np.testing.assert_allclose(task.curves[0, :4], [-0.5, -0.6, np.nan, np.nan])
    assert task.lengths[:3].tolist() == [12, 4, 12]
    assert task.lengths[0] >= 12 and task.lengths[1] < 5


def test_duplicates_stubs_and_small_tasks_are_left_out(read, curve_rows):
    rows = curve_rows()
    stub = rows[:1].assign(curve=[np.array([1.0])])
    [task] = read(pd.concat([rows, rows[:5], stub, curve_rows("small", runs=3)]))
    assert task.curves.shape == (24, 12)


def test_an_untrained_first_value_is_dropped(read, curve_rows):
    rows = curve_rows()
    [task] = read(rows.assign(curve=[np.r_[2.3, curve] for curve in rows["curve"]]))
    np.testing.assert_allclose(task.curves, np.stack(rows["curve"]), rtol=1e-6)


def test_letter_case_and_empty_rows_change_nothing(read, curve_rows):
    [clean] = read(curve_rows())
    untidy = curve_rows().assign(mode=" MIN").reindex(range(26)).rename(columns=str.title)
    np.testing.assert_array_equal(read(untidy)[0].curves, clean.curves)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda rows: rows.drop(columns="mode"), "lacks the column mode"),
        (lambda rows: rows.drop(columns="curve"), "lacks the column curve"),
        (lambda rows: rows[:0], "is empty"),
        (lambda rows: rows[:4], "at least 8"),
        (lambda rows: rows.assign(mode="lowest"), "'lowest'"),
        (lambda rows: rows.assign(mode=["min", "max"] * 12), "both modes"),
        (lambda rows: rows.assign(config="lr=1"), "JSON object"),
        (lambda rows: rows.assign(curve=0.5), "list of numbers"),
        (lambda rows: rows.assign(curve="123"), "list of numbers"),
    ],
)
def test_a_bad_table_names_its_fault(read, curve_rows, damage, cause):
    with pytest.raises(DaboError, match=cause):
        read(damage(curve_rows()))


def test_a_missing_empty_or_damaged_corpus_says_so(tmp_path):
    with pytest.raises(DaboError, match="does not exist"):
        read_corpus([tmp_path / "nowhere"])
    with pytest.raises(DaboError, match="is empty"):
        read_corpus([tmp_path])
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    with pytest.raises(DaboError, match=r"cut\.parquet cannot be read"):
        read_corpus([tmp_path])


def test_a_long_csv_gives_the_same_task_as_a_curve_table(tmp_path, read, curve_rows):
    rows = curve_rows()
    reports = [
        {"run": f"r{run:02}", "step": step, "lr": json.loads(config)["lr"], "val_loss": value}
        for run, (config, curve) in enumerate(zip(rows["config"], rows["curve"], strict=True))
        for step, value in enumerate(curve, 1)
    ]
    pd.DataFrame(reports).to_csv(tmp_path / "log.csv", sep=";", index=False)
    [logged], [tabled] = read_corpus([tmp_path / "log.csv"]), read(rows)
    np.testing.assert_allclose(logged.curves, tabled.curves, rtol=1e-6)
    assert logged.configs == [pytest.approx(config) for config in tabled.configs]


def test_whole_sources_are_kept_aside_and_survive_storage(tmp_path, curve_rows):
    pd.concat([curve_rows(name, 64) for name in "abcd"]).to_parquet(tmp_path / "big.parquet")
    for source in ("small", "aside", "bad"):
        curve_rows(runs=64).to_parquet(tmp_path / f"{source}.parquet")
    corpus = Corpus.split(read_corpus([tmp_path]), held_out=["aside"], exclude=["bad/*"])
    assert [task.source for task in corpus.held_out] == ["aside"]
    assert task_weights(corpus.training, {}) == pytest.approx([1 / 6] * 4 + [1 / 3])

    corpus.save(tmp_path / "stored")
    assert Corpus.load(tmp_path / "stored").digest() == corpus.digest()
    assert np.isfinite(pd.read_parquet(tmp_path / "stored")[list(LABELS)]).all(axis=None)


def test_the_packaged_sample_is_small_and_varied(sample_tasks):
    assert sum(path.stat().st_size for path in SAMPLE.iterdir()) < 2_000_000
    assert {"mlp", "gru", "boosting", "search"} <= {t.name.split("_")[0] for t in sample_tasks}
