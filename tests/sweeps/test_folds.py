import numpy as np
import pytest

from graphc_runtime.data import Fold, InputSignature, OutputSignature, Signature, prepare
from graphc_runtime.data.readers import sources
from graphc_runtime.errors import GraphcError
from support.models import write_blobs

REQUEST = Signature((InputSignature("x"),), (OutputSignature("y"),))


@pytest.fixture
def table(tmp_path):
    return {"train": str(write_blobs(tmp_path / "blobs.csv", rows=103)), "target": "kind"}


def rows(split):
    return set() if split is None else set(split.row_numbers().tolist())


@pytest.mark.parametrize("held", [{}, {"test": 20}, {"test": 0.1, "validation": 0.2}])
def test_folds_partition_the_rows_outside_the_test_set(table, held):
    plain = prepare(table | held, REQUEST)
    folds = [prepare(table | held, REQUEST, fold=Fold(number, 4)) for number in range(4)]
    everything = rows(plain.train) | rows(plain.validation)
    assert sorted(row for each in folds for row in rows(each.fold)) == sorted(everything)
    for each in folds:
        assert rows(each.test) == rows(plain.test)
        assert sorted([*rows(each.train), *rows(each.validation), *rows(each.fold)]) == sorted(everything)
        assert bool(each.validation) == ("validation" in held)


def test_folds_are_stratified(table):
    folds = [prepare(table, REQUEST, fold=Fold(number, 5)).fold for number in range(5)]
    counts = np.array([np.bincount(fold.targets["y"][fold.rows]) for fold in folds])
    assert np.ptp(counts, axis=0).max() <= 2


def test_each_fold_is_scaled_by_its_own_training_rows(table):
    values = np.loadtxt(table["train"], delimiter=",", skiprows=1, usecols=range(4))
    for number in range(3):
        dataset = prepare(table, REQUEST, fold=Fold(number, 3))
        offset = dataset.preprocessing.inputs["x"].offset
        np.testing.assert_allclose(offset, values[dataset.train.rows].mean(0), rtol=1e-6)


@pytest.mark.parametrize("ordering", [{"split": "ordered"}, {"window": 3}])
def test_ordered_folds_train_only_on_the_past(table, ordering):
    for number in range(3):
        dataset = prepare(table | ordering | {"test": 10}, REQUEST, fold=Fold(number, 3))
        assert max(rows(dataset.train)) + 1 == min(rows(dataset.fold))
        assert max(rows(dataset.fold)) < min(rows(dataset.test))


def test_too_many_folds(table):
    with pytest.raises(GraphcError, match="103 rows outside the test set are too few for 104 folds"):
        prepare(table, REQUEST, fold=Fold(0, 104))


def test_the_file_is_read_once(table, monkeypatch):
    reads, read, opened = [], sources.read_tables, {}
    monkeypatch.setattr(sources, "read_tables", lambda *given: reads.append(given) or read(*given))
    for number in range(3):
        prepare(table, REQUEST, fold=Fold(number, 3), opened=opened)
    assert len(reads) == 1
