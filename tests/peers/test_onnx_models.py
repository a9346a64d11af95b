"""Whole models in ONNX Runtime against `predict`, with their inputs made from the file's metadata alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from graphc_compiler.spec import load_spec
from graphc_runtime.data.datasets import IMAGES, TABLES, table_path
from support.exports import Exported, assert_close
from support.layer_cases import random_rows
from support.models import fit
from support.tables import trained_from_init

SPECS = sorted(Path(__file__).parents[2].glob("specs/*.yaml"))
ROWS = 200

pytestmark = pytest.mark.filterwarnings("ignore::graphc.GraphcWarning")


def texts(rng):
    return [" ".join(rng.choice(["Win", "£5", "now!", "see", "you"], rng.integers(0, 9))) for _ in range(ROWS)]


def stand_in(spec, rng):
    """Data of the kind that the spec reads, since only the smallest data sets ship."""
    data = spec.data
    if data.get("dataset") in TABLES:
        return pd.read_csv(table_path(data["dataset"])), data.get("target", TABLES[data["dataset"]])
    if data.get("dataset") in IMAGES:
        return rng.integers(0, 256, (ROWS, 28, 28, 1), np.uint8), None if "target" in data else np.arange(ROWS) % 10
    if "target" in data:
        target = rng.choice([data.get("positive", "yes"), "no"], ROWS) if "text" in data else rng.normal(300, 50, ROWS)
        columns = {name: texts(rng) for name in data.get("text", ())}
        columns |= {name: rng.normal(size=ROWS) for name in data.get("features", ()) if name not in columns}
        return pd.DataFrame({**columns, data["target"]: target}), None
    return None, None


def disturb(model, rng):
    """So that no bias is zero and no running statistic is neutral."""
    for arrays in model.params.values():
        for array in arrays.values():
            array += rng.normal(0, 0.03, array.shape)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_a_shipped_spec(path, tmp_path):
    spec, rng = load_spec(path), np.random.default_rng(0)
    x, y = stand_in(spec, rng)
    data = {key: value for key, value in spec.data.items() if key not in ("validation", "test")}
    model = gc.Model(spec.replace(data=data, train={k: v for k, v in spec.train.items() if k != "init_from"}))
    if x is None:
        x = {name: random_rows(tensor, rng) for name, tensor in spec.network.placeholders().items()}
    else:
        fit(model, x, None if "target" in data else y, epochs=0)
    disturb(model, rng)

    exported = Exported(model, tmp_path)
    if isinstance(x, np.ndarray):
        x = {given.name: x.reshape(-1, *given.shape[1:]).astype(np.float32) for given in exported.session.get_inputs()}
    assert_close(exported(x if isinstance(x, dict) else exported.encode(x)), model.predict(x))


def test_a_table_with_gaps_words_and_large_close_numbers(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "time": 2.0**23 + rng.integers(0, 9, ROWS),
            "size": np.where(rng.random(ROWS) < 0.2, np.nan, rng.normal(5, 1, ROWS)),
            "town": rng.choice(["Ås", "Bø"], ROWS),
            "note": texts(rng),
            "answer": rng.choice(["oui", 'dit "non"', "peut-être"], ROWS),
        }
    )
    net = gc.Input("row", dtype="float32") >> gc.Dense("auto", name="answer", activation="softmax")
    model = gc.Model(net, data={"text": ["note"]})
    fit(model, frame, "answer", epochs=0)
    frame.loc[0, "town"] = "unseen"

    exported = Exported(model, tmp_path)
    outputs, described = exported(exported.encode(frame)), exported.metadata["outputs"]["answer"]
    assert_close(outputs, model.predict(frame))
    assert list(np.take(described["classes"], outputs["answer"].argmax(1))) == list(model.predict_labels(frame))
    assert described["activation"] == "softmax"
    assert exported({"row": exported.encode(frame)["row"][:0]})["answer"].shape == (0, 3)


def test_normalized_arrays(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal([0, 100], [1, 20], (ROWS, 3, 2)).astype(np.float32), rng.normal([5, 1000], 10, (ROWS, 2))
    model = gc.Model(gc.Input("x") >> gc.Flatten() >> gc.Dense(2), data={"normalize": "standard"})
    fit(model, x, y, epochs=0)
    assert_close(Exported(model, tmp_path)({"x": x}), model.predict(x))


def messy_table():
    rng = np.random.default_rng(0)
    sold = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 24 * 500, ROWS), "h")
    frame = pd.DataFrame({"sold": sold, "kind": rng.choice(["a", "b"], ROWS), "size": rng.normal(size=ROWS)})
    frame = frame.assign(income=np.exp(rng.normal(8, 3, ROWS)), town=[f"t{n % 30}" for n in range(ROWS)])
    frame.loc[::9, ["size", "sold"]] = None
    return frame.assign(y=rng.normal(size=ROWS))


@pytest.mark.parametrize("is_series", [False, True])
def test_dates_flags_curves_and_limits_are_inside_the_file(tmp_path, is_series):
    frame = messy_table().drop(columns="sold").fillna(0) if is_series else messy_table()
    model = trained_from_init(tmp_path, frame, "y", *["window=3"] * is_series, epochs=3)
    frame.loc[5, "size"], frame.loc[6, "income"] = -1e9, 1e20
    exported = Exported(model, tmp_path)
    assert_close(exported(exported.encode(frame)), model.predict(frame))


def test_a_target_with_a_large_offset_comes_out_in_float64(tmp_path):
    frame = pd.DataFrame({"x": np.linspace(-1, 1, ROWS)}).assign(t=lambda rows: 1_700_000_000 + 600 * rows.x)
    model = trained_from_init(tmp_path, frame, "t", epochs=3)
    exported = Exported(model, tmp_path)
    np.testing.assert_allclose(*exported(exported.encode(frame)).values(), model.predict(frame), rtol=0, atol=0.01)
    with pytest.warns(gc.GraphcWarning, match="values of t are large and close together"):
        trained_from_init(tmp_path, frame, "x", epochs=1).export(tmp_path / "other.onnx")


@pytest.mark.parametrize("target", ["y", "kind", "income"])
def test_an_ensemble_is_one_file(tmp_path, target):
    frame = messy_table()
    model = trained_from_init(tmp_path, frame, target, members=3, epochs=3)
    exported = Exported(model, tmp_path)
    assert_close(exported(exported.encode(frame)), model.predict(frame))
    assert not np.allclose(model.members[0].predict(frame), model.predict(frame), rtol=1e-3)
