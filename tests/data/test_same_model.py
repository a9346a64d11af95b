"""One table gives one model and one set of predictions, by every route and through every interface."""

import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphc as gc
from graphc.sklearn import GraphClassifier, GraphRegressor
from graphc_runtime.data import prepare
from graphc_runtime.data.containers import spill
from graphc_runtime.data.readers import delimited
from support.commands import graphc
from support.models import bits, fit
from support.routes import KINDS, ROUTES, typed_tables
from support.tables import from_init, signature

pytestmark = pytest.mark.filterwarnings("ignore::graphc.GraphcWarning")
PORTABLE = tuple(kind for kind in KINDS if kind != "category")  # CSV cannot say that numbers are categories


def outcome(source, section):
    """All that the data decides of a model, or else the kind of refusal."""
    try:
        data = prepare(section, signature(dtype="float32"), x=source)
    except gc.GraphcError as error:
        return str(error).split()[-1]
    again = data.preprocessing.encode(source).inputs["x"]
    np.testing.assert_array_equal(again, data.train.inputs["x"])
    stored = data.preprocessing.to_json() | {"reading": None}
    return stored, again.tolist(), data.train.targets["out"].tolist(), data.test.rows.tolist(), data.seen.to_json()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(typed_tables(PORTABLE, min_rows=5, max_rows=25), st.sampled_from(["standard", "robust"]))
def test_every_route_gives_the_same_encodings_and_split(tmp_path_factory, table, normalize):
    folder, dates = tmp_path_factory.mktemp("routes"), sorted(table.keys() & {"date", "moment", "zoned"})
    section = {
        "target": "y",
        "task": "regression",
        "test": 2,
        "normalize": normalize,
        "flag_missing": True,
        "dates": dates,
    }
    expected = outcome(ROUTES["csv"](table, folder), section)
    with pytest.MonkeyPatch.context() as patch:  # as a very large file is read
        patch.setattr(delimited, "BLOCK", 64)
        patch.setattr(spill, "LARGEST_IN_MEMORY", 100)
        assert outcome(folder / "table.csv", section) == expected
    for name, route in ROUTES.items():
        assert outcome(route(table, folder), section) == expected, name


@pytest.fixture
def frame():
    rng, rows = np.random.default_rng(0), 200
    size = rng.normal(size=rows).round(3)
    columns = {
        "id": range(rows),
        "size": np.where(size > 1.5, np.nan, size),
        "customer_id": 2**61 + rng.integers(0, 30, rows),
        "sold": pd.Timestamp("2023") + pd.to_timedelta(rng.integers(0, 99, rows), "D"),
        "region": rng.choice(["EU", "AS", "OC"], rows),
        "w": rng.integers(1, 4, rows),
        "clinic": rng.integers(0, 25, rows),
    }
    return pd.DataFrame(columns).assign(y=(size * 10).round(2))


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_command_python_and_an_estimator_give_one_model(tmp_path, frame, task):
    frame = frame if task == "regression" else frame.assign(y=np.where(frame.y > 0, "high", "low"))
    model = from_init(tmp_path, frame, "y", "weight=w", "group=clinic")
    assert graphc("train", tmp_path / "spec.yaml", "--set", "train.epochs=3", "-o", tmp_path / "model").status == 0
    fit(model, pa.Table.from_pandas(frame), epochs=3)
    kind = GraphRegressor if task == "regression" else GraphClassifier
    estimator = kind(tmp_path / "spec.yaml", epochs=3).fit(frame.drop(columns="y"), frame.y)
    assert bits(gc.load(tmp_path / "model")) == bits(model) == bits(estimator.model_)
    written = pd.read_csv(io.StringIO(graphc("predict", tmp_path / "model", tmp_path / "data.csv").stdout)).prediction
    assert estimator.predict(frame.drop(columns="y")).tolist() == pytest.approx(written.tolist(), abs=1e-4)


def test_columns_are_read_by_name_whoever_trained_the_model(tmp_path, frame):
    x = frame[["id", "w", "clinic"]].astype(float)
    estimator = pickle.loads(pickle.dumps(GraphRegressor(hidden_layer_sizes=4, epochs=2).fit(x, frame.y)))
    estimator.model_.save(tmp_path / "model")
    expected, swapped = estimator.predict(x), x[x.columns[::-1]]
    for source in (swapped, pa.Table.from_pandas(swapped), swapped.to_records(index=False)):
        np.testing.assert_allclose(gc.load(tmp_path / "model").predict(source).ravel(), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(estimator.predict(x.to_numpy()), expected)


def test_an_estimators_class_weights_go_by_label():
    x, y = np.zeros((100, 2)), np.arange(100) % 2 + 1
    estimator = GraphClassifier(hidden_layer_sizes=4, learning_rate=0.02, overrides={"train.class_weights": {1: 5}})
    assert estimator.fit(x, y).predict_proba(x[:1])[0] == pytest.approx([5 / 6, 1 / 6], abs=0.03)
    with pytest.raises(gc.GraphcError, match="`class_weights` names `1`, but the classes are 3, 4"):
        estimator.fit(x, y + 2)


def test_an_estimator_takes_sample_weight():
    x, y = np.zeros((100, 2)), np.arange(100) % 2 * 10.0
    estimator = GraphRegressor(hidden_layer_sizes=4, learning_rate=0.02).fit(x, y, sample_weight=1 + 0.8 * y)
    assert estimator.predict(x[:1])[0] == pytest.approx(9, abs=0.3)
