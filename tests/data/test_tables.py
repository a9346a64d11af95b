"""What is learned from a table, and how it meets new data."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from graphc_runtime.data import InputSignature, OutputSignature, Preprocessing, Signature, prepare
from graphc_runtime.data.columns import numeric
from graphc_runtime.data.containers import parallel
from graphc_runtime.errors import GraphcError, GraphcWarning
from support.tables import predicted, prepared, real_data, rows_of, signature, written

MIXED = "a,colour,y\n1,red,10\n2,blue,20\n6,red,60\n"


def lines(header, *columns):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def test_a_missing_number_takes_the_median_and_a_target_is_never_filled(tmp_path):
    data = prepared(tmp_path, "x,y\n1,2\n,4\n3,NA\n2,7\n9,1\n", normalize="none")
    inputs, targets = rows_of(data.train)
    assert (inputs.ravel().tolist(), targets.ravel().tolist()) == ([1, 2, 2, 9], [2, 4, 7, 1])
    assert {"skipped:    1 row with no target", "filled:     x (1 cell with 2)"} <= set(data.summary)


def test_a_missing_category_is_one_of_its_own(tmp_path):
    data = prepared(tmp_path, "c,y\nred,1\nNA,2\n,3\n?,4\n")
    assert data.train.inputs["x"].tolist() == [[0, 1], [1, 0], [1, 0], [1, 0]]


def test_a_numeric_marker_matches_by_value(tmp_path):
    data = prepared(tmp_path, "x;y\n1,5;1\n-200,0;2\n-200;3\n2,5;-200\n", missing=-200, normalize="none")
    assert rows_of(data.train)[0].ravel().tolist() == [1.5, 1.5, 1.5]


@pytest.mark.parametrize(
    "labels", [(1, 2, 3), (2, 4), (2, 9, 10), ("no", "yes"), ("007", "010"), (False, True), (0.5, 1.0, 1.5)]
)
def test_labels_map_to_sorted_indices_and_back(tmp_path, labels):
    column = [*reversed(labels), *labels]
    data = prepared(tmp_path, lines("x,y", range(len(column)), column), task="classification")
    target = data.preprocessing.targets["out"]
    assert target.classes == labels
    assert target.labels(np.eye(len(labels))[data.train.targets["out"]]).tolist() == column


def test_integer_labels_are_the_same_in_every_format(tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [5, 6, 7]})
    frame.write_parquet(tmp_path / "data.parquet")
    sources = [frame, frame.cast(float), tmp_path / "data.parquet", written(tmp_path, "x,y\n1,5\n2,6.0\n3,7\n")]
    for source in sources:
        data = prepare({"target": "y"}, signature(task="classification"), x=source)
        assert data.preprocessing.targets["out"].classes == (5, 6, 7)


@pytest.mark.parametrize(
    ("column", "model", "section", "task"),
    [
        ("aab", signature(), {}, "classification"),
        ("242", signature(), {}, "classification"),
        ("123", signature(), {}, "regression"),
        ("123", signature(units=3), {}, "classification"),
        ("123", signature(task="classification"), {}, "classification"),
        ("242", signature(task="regression"), {}, "regression"),
        ("123", signature(task="regression"), {"task": "classification"}, "classification"),
    ],
)
def test_the_task(tmp_path, column, model, section, task):
    assert prepared(tmp_path, lines("x,y", "123", column), model, **section).preprocessing.targets["out"].task == task


def test_the_positive_class(tmp_path):
    content = "x,y\n1,ham\n2,spam\n"
    assert prepared(tmp_path, content).preprocessing.targets["out"].positive == 1
    assert prepared(tmp_path, content, positive="ham").preprocessing.targets["out"].positive == 0
    with pytest.raises(GraphcError, match="the classes are: ham, spam"):
        prepared(tmp_path, content, positive="eggs")


@pytest.mark.parametrize("method", ["standard", "minmax"])
@pytest.mark.parametrize("column", [[5] * 3, [14.62] * 1000])
def test_a_constant_column_is_centred_and_not_scaled(tmp_path, column, method):
    data = prepared(tmp_path, lines("x,y", column, range(len(column))), normalize=method)
    assert data.preprocessing.inputs["x"].scale == (1.0,)
    assert not data.train.inputs["x"].any()


def test_a_column_of_tiny_values_is_not_constant(tmp_path):
    data = prepared(tmp_path, "x,y\n1e-12,1\n2e-12,2\n3e-12,3\n")
    np.testing.assert_allclose(data.train.inputs["x"].ravel(), [-(1.5**0.5), 0, 1.5**0.5], atol=1e-6)


@pytest.mark.parametrize("values", [[10, 20, 60], [1_700_000_001, 1_700_000_002, 1_700_000_006]])
def test_a_regression_target_is_standardized_and_comes_back(tmp_path, values):
    data = prepared(tmp_path, lines("x,y", "123", values))
    scaled = data.train.targets["out"]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-6)
    np.testing.assert_allclose(data.preprocessing.targets["out"].decode(scaled).ravel(), values, atol=1e-4, rtol=0)


def test_a_loss_can_keep_the_targets_units(tmp_path):
    model = Signature((InputSignature("x"),), (OutputSignature("out", keeps_units=True),))
    assert prepared(tmp_path, MIXED, model).train.targets["out"].ravel().tolist() == [10, 20, 60]


def test_nothing_is_learned_from_held_out_rows(tmp_path):
    data = prepared(tmp_path, "x,c,y\n0,a,1\n2,b,3\n1000,c,500\n", validation=1, split="ordered")
    number, category = data.preprocessing.inputs["x"].encoders
    assert (number.offset, number.fill, category.values) == (1, 1, ("a", "b"))
    assert data.preprocessing.targets["out"].offset == (2,)


@pytest.mark.parametrize("seed", range(10))
def test_every_class_of_a_sorted_file_is_trained_on(tmp_path, seed):
    data = prepared(tmp_path, lines("x,y", range(11), "aaaabbbbccd"), validation=0.2, test=0.4, seed=seed)
    assert set(rows_of(data.train)[1]) == {0, 1, 2, 3}
    assert sorted([*data.train.rows, *data.validation.rows, *data.test.rows]) == list(range(11))


def test_splits_are_seeded_and_stratified():
    first, again, other = (prepare({"dataset": "iris", "test": 30, "seed": seed}, signature()) for seed in (1, 1, 2))
    assert np.bincount(rows_of(first.test)[1]).tolist() == [10, 10, 10]
    assert first.test.rows.tolist() == again.test.rows.tolist() != other.test.rows.tolist()
    assert "split:      120 train, 30 test (shuffled, stratified, seed 1)" in first.summary


def test_held_out_data_can_be_another_file_beside_the_spec(tmp_path):
    written(tmp_path, MIXED, "train.csv")
    written(tmp_path, "Y;COLOUR;A\n30;red;3\n", "test.csv")
    data = prepare({"train": "train.csv", "test": "test.csv", "target": "y"}, signature(), folder=tmp_path)
    assert [array.tolist() for array in rows_of(data.test)] == [[[0, 0, 1]], [[0]]]


def test_an_unseen_category_is_unknown_and_reported(tmp_path):
    fitted = prepared(tmp_path, MIXED).preprocessing
    with pytest.warns(GraphcWarning, match="`colour` has 2 rows with a category .* such as green"):
        split = fitted.encode(written(tmp_path, "a,colour\n3,green\n3,RED\n3,green\n"))
    assert split.inputs["x"].tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_columns_match_by_name_and_only_evaluation_needs_the_target(tmp_path):
    fitted = prepared(tmp_path, "a,b,y\n1,10,1\n2,30,2\n3,20,5\n", normalize="none").preprocessing
    for new in ["a,b\n1,10\n", " B ,A,id\n10,1,7\n"]:
        assert fitted.encode(written(tmp_path, new)).inputs["x"].tolist() == [[1, 10]]
    for new in [np.array([[1, 10]]), {"b": [10], "a": [1]}, pd.DataFrame({"b": [10], "a": [1]})]:
        assert fitted.encode(new).inputs["x"].tolist() == [[1, 10]]
    with pytest.raises(GraphcError, match="no column `y`"):
        fitted.encode(written(tmp_path, "a,b\n1,10\n"), targets=True)
    with pytest.raises(GraphcError, match="lacks 1 column that the model reads: b"):
        fitted.encode(written(tmp_path, "a,y\n1,10\n"))


def test_a_file_with_no_header_may_leave_out_the_target(tmp_path):
    fitted = prepared(tmp_path, "1,4,7\n2,5,8\n3,6,9\n", column_names=["y", "a", "b"], normalize="none").preprocessing
    for new in ["0,4,7\n", "4,7\n", "b,a\n7,4\n"]:
        assert fitted.encode(written(tmp_path, new)).inputs["x"].tolist() == [[4, 7]]


def test_an_unknown_class_in_evaluation_is_an_error(tmp_path):
    fitted = prepared(tmp_path, "x,y\n1,a\n2,b\n").preprocessing
    with pytest.raises(GraphcError, match="line 3, column `y`: `c` is not among the classes"):
        fitted.encode(written(tmp_path, "x,y\n1,a\n2,c\n"), targets=True)


def test_identifiers_are_left_out_unless_listed(tmp_path):
    content = lines("UserId,name,paid,y", range(100, 120), (f"n{i}" for i in range(20)), range(20), range(20))
    data = prepared(tmp_path, content)
    assert data.preprocessing.columns == ("paid",)
    assert "left out:   UserId (an identifier), name (near-unique text)" in data.summary
    assert prepared(tmp_path, content, features=["userid", "name"]).preprocessing.columns == ("UserId", "name")
    assert prepared(tmp_path, content, categorical=["name"], ignore=["paid"]).preprocessing.columns == ("name",)


def test_a_column_with_no_value_in_the_training_rows_is_left_out(tmp_path):
    data = prepared(tmp_path, "a,b,y\n1,,1\n2,,2\n3,5,4\n", test=1, split="ordered")
    assert data.preprocessing.columns == ("a",)
    assert "left out:   b (empty)" in data.summary


def test_unscaling_follows_the_columns_through_a_stated_shape(tmp_path):
    data = prepared(tmp_path, "a,b,c,d,y\n1,20,300,4,1\n2,10,100,8,2\n", signature((2, 2)))
    unscaled = data.preprocessing.inputs["x"].unscale(data.train.inputs["x"])
    assert unscaled.tolist() == [[[1, 20], [300, 4]], [[2, 10], [100, 8]]]


def test_titanic():
    data = prepare({"train": str(real_data("titanic/titanic.csv")), "target": "survived"}, signature())
    assert data.preprocessing.columns == ("Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked")


@pytest.mark.parametrize(
    ("model", "section", "message"),
    [
        (signature(), {"features": ["a", "y"]}, "reads `y`, which is the target"),
        (signature(), {"ignore": ["color"]}, "did you mean `colour`"),
        (signature(), {"target": None}, "name a column in `data.target`"),
        (signature(), {"validation": 2, "test": 1}, "leaves none to train on"),
        (signature(), {"validation": 1.5}, "a share between 0 and 1"),
        (signature(), {"target": "colour", "task": "regression"}, "line 2, column `colour`: `red`"),
        (signature((2,)), {}, r"has shape \(2,\), but its 2 columns give \(3,\)"),
        (signature(units=2, task="classification"), {}, "has 3 classes .* has 2 units"),
        (signature(units=2, task="regression"), {}, "its target is 1 column"),
        (signature(dtype="int32", index_count=3), {}, "needs 7 indices"),
    ],
)
def test_a_spec_that_does_not_fit_its_table(tmp_path, model, section, message):
    with pytest.raises(GraphcError, match=message):
        prepared(tmp_path, MIXED, model, **section)


@pytest.mark.parametrize("y", ["y", ["y"], [10, 20, 60], np.array([[10], [20], [60]]), pd.Series([10, 20, 60])])
def test_a_frames_target_can_be_a_name_or_values(y):
    frame = pd.DataFrame({"a": [1, 2, 6], "y": [10, 20, 60]})
    x = frame if isinstance(y, str | list) and y[0] == "y" else frame[["a"]]
    data = prepare({"normalize": "none"}, signature(), x=x, y=y)
    assert [array.ravel().tolist() for array in rows_of(data.train)] == [[1, 2, 6], [10, 20, 60]]
    assert data.preprocessing.encode(x, y).targets["out"].ravel().tolist() == [10, 20, 60]


def test_a_target_taken_from_the_frame_is_not_also_a_feature():
    frame = pl.DataFrame({"a": [1, 2, 6], "y": [10, 20, 60]})
    assert prepare({}, signature(), x=frame, y=frame["y"]).preprocessing.columns == ("a",)


def test_columns_that_share_an_embedding_have_their_own_indices(tmp_path):
    model = Signature(
        (InputSignature("wide"), InputSignature("deep", dtype="int32", columns=("colour", "shop"))),
        (OutputSignature("out"),),
    )
    data = prepared(tmp_path, "a,colour,shop,y\n1,red,7,1\n2,blue,7,2\n3,red,9,3\n", model)
    assert data.train.inputs["deep"].tolist() == [[2, 4], [1, 4], [2, 5]]
    assert (data.preprocessing.inputs["deep"].index_count, data.preprocessing.inputs["wide"].names) == (6, ["a"])
    with pytest.warns(GraphcWarning):
        assert data.preprocessing.encode({"a": [1], "colour": ["pink"], "shop": [8]}).inputs["deep"].tolist() == [
            [0, 3]
        ]


def test_several_outputs(tmp_path):
    model = Signature((InputSignature("x"),), (OutputSignature("price"), OutputSignature("kind")))
    data = prepared(tmp_path, MIXED, model, target={"price": "y", "kind": "colour"})
    assert data.preprocessing.columns == ("a",)
    assert [target.task for target in data.preprocessing.targets.values()] == ["regression", "classification"]


def test_an_autoencoder_gives_back_the_columns_in_their_units(tmp_path):
    fitted = prepared(tmp_path, "a,b\n1,10\n3,50\n", target="x").preprocessing
    header, *rows = predicted(fitted, tmp_path / "data.csv", lambda x: x)
    assert (header, rows) == (["prediction_a", "prediction_b"], [["1", "10"], ["3", "50"]])


def test_fine_tuning_keeps_the_scaling_and_learns_new_classes(tmp_path):
    old = prepared(tmp_path, "x,y\n0,a\n2,b\n").preprocessing
    new = written(tmp_path, "x,y\n10,p\n20,q\n30,r\n")
    data = prepare({"target": "y"}, signature(), x=new, fitted=old, new_targets=True)
    assert data.train.inputs["x"].ravel().tolist() == [9, 19, 29]
    assert data.preprocessing.targets["out"].classes == ("p", "q", "r")
    with pytest.raises(GraphcError, match="not among the classes"):
        prepare({}, signature(), x=new, fitted=old)


def test_a_second_fit_reuses_everything():
    section = {"dataset": "penguins", "target": "body_mass_g", "validation": 0.2}
    first = prepare(section, signature())
    second = prepare(section, signature(), fitted=first.preprocessing)
    assert second.preprocessing is first.preprocessing
    np.testing.assert_array_equal(rows_of(second.validation)[1], rows_of(first.validation)[1])


def test_another_target_gets_its_own_scaling():
    frame = pd.DataFrame({"x": [1, 2, 3], "near": [1, 2, 6], "far": [100, 200, 600]})
    first = prepare({"features": ["x"]}, signature(), x=frame, y="near").preprocessing
    assert prepare({}, signature(), x=frame, y="far", fitted=first).preprocessing.targets["out"].offset == (300,)


def test_threads_change_nothing(monkeypatch):
    alone = prepare({"dataset": "penguins"}, signature())
    monkeypatch.setattr(parallel, "WORTH_THREADS", 0)
    threaded = prepare({"dataset": "penguins"}, signature())
    assert threaded.preprocessing == alone.preprocessing
    np.testing.assert_array_equal(threaded.train.inputs["x"], alone.train.inputs["x"])


def test_preprocessing_survives_json_and_refuses_damage(tmp_path):
    fitted = prepared(tmp_path, MIXED, signature(dtype="int32")).preprocessing
    text = json.dumps(fitted.to_json(), allow_nan=False)
    assert Preprocessing.from_json(json.loads(text)) == fitted
    for old, new in [
        ('"index_count": 7', '"index_count": 2'),
        ('"start": 0', '"start": -9'),
        ("category", "other"),
        ('"a"', "null"),
        ('"factor": 1.0, ', ""),
        ('"factor": 1.0', '"factor": 1.0, "more": 1'),
        ('"factor": 1.0', '"factor": NaN'),
        ('"index_count": 7', f'"index_count": {2**63}'),
    ]:
        with pytest.raises(GraphcError, match="damaged"):
            Preprocessing.from_json(json.loads(text.replace(old, new)))


def test_data_beyond_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("graphc_runtime.system.resources.cgroup_memory", lambda: 2 * 10**9)
    with written(tmp_path, MIXED).open("ab") as file:
        file.truncate(11 * 10**9)
    with pytest.raises(GraphcError, match=r"the limit here is 2\.0 GB"):
        prepare({"target": "y"}, signature(), x=tmp_path / "data.csv")


@pytest.mark.parametrize(("pack", "message"), [(bytes, "^reading"), (gzip.compress, "^going on reading")])
def test_a_small_file_that_swells_beyond_memory_is_refused_as_it_is_read(tmp_path, monkeypatch, pack, message):
    monkeypatch.setattr("graphc_runtime.data.readers.delimited.BLOCK", 1000)
    monkeypatch.setattr("graphc_runtime.system.resources.ALWAYS_FITS", 0)
    monkeypatch.setattr("graphc_runtime.system.resources._memory_limits", lambda: [("a small one", 50_000, 0)])
    with pytest.raises(GraphcError, match=message):
        prepare({"target": "y"}, signature(), x=written(tmp_path, pack(b"x,y\n" + b"0,1\n1,0\n" * 2500)))


def test_escape_codes_do_not_reach_the_summary(tmp_path):
    summary = "".join(prepared(tmp_path, 'a\x1b[2J,y\n1,"b\n\x07"\n2,c\n').summary)
    assert summary.isprintable()
    assert r"a\x1b[2J" in summary


def test_the_index_that_pandas_saves_is_left_out_even_if_it_repeats(tmp_path):
    frame = pd.concat([pd.DataFrame({"a": [1, 2, 4], "y": [1, 2, 3]})] * 3)
    assert prepared(tmp_path, frame.to_csv()).preprocessing.columns == ("a",)


def test_numbers_of_the_category_dtype_are_categories():
    frame = pd.DataFrame({"zone": [7, 9, None], "y": [1, 2, 3]}).astype("category")
    fitted = prepare({"target": "y"}, signature(), x=frame).preprocessing
    assert (fitted.inputs["x"].names, fitted.targets["out"].classes) == (["zone=7", "zone=9", "zone="], (1, 2, 3))


@pytest.mark.parametrize("shape", [(5, 300), (700, 4)])
def test_numbers_are_filled_and_scaled_as_pandas_would_across_groups(monkeypatch, shape):
    monkeypatch.setattr(numeric, "_IN_CACHE", 100)
    frame = pd.DataFrame(np.random.default_rng(0).normal(3, 2, shape)).mask(np.eye(*shape, dtype=bool))
    filled = frame.fillna(frame.median())
    frame.insert(2, "colour", "red")
    inputs = prepare({}, signature(), x=frame, y=np.arange(shape[0])).train.inputs["x"]
    np.testing.assert_allclose(np.delete(inputs, 2, 1), (filled - filled.mean()) / filled.std(ddof=0), atol=1e-6)


def test_new_rows_can_be_records(tmp_path):
    fitted = prepared(tmp_path, MIXED, normalize="none").preprocessing
    row = {"colour": "red", "A": 3}
    for new in [row, pd.Series(row), [row]]:
        assert fitted.encode(new).inputs["x"].tolist() == [[3, 0, 1]]
    with pytest.warns(GraphcWarning, match="filled with 2"):
        assert fitted.encode([{"colour": "blue"}, row]).inputs["x"].tolist() == [[2, 1, 0], [3, 0, 1]]
