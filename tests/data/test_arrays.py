"""Any array is converted or clearly refused, and one that is ready is not copied."""

import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from graphc_runtime.data import (
    InputSignature,
    OutputSignature,
    Preprocessing,
    Signature,
    datasets,
    explain_non_finite,
    prepare,
)
from graphc_runtime.data.readers.array_files import read_array
from graphc_runtime.errors import GraphcError
from support.tables import real_data, rows_of, signature, written

X = np.arange(12, dtype=np.float32).reshape(4, 3)
LABELS = np.array([0, 1, 2, 1])
CLASSIFIER = signature(units=3, task="classification")


def idx(array, code=0x08):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(("dtype", "factor"), [(np.float32, 1), (np.uint8, 1 / 255)])
def test_ready_arrays_are_shared_by_every_split(dtype, factor):
    x = X.astype(dtype)
    data = prepare({"validation": 1}, CLASSIFIER, x=x, y=LABELS)
    assert data.train.inputs["x"] is data.validation.inputs["x"] is x
    assert data.preprocessing.inputs["x"].factor == factor
    assert data.train.targets["out"].dtype == np.int32


@pytest.mark.parametrize(
    "x", [X.astype(">f8"), X.astype(np.float16), X.astype(np.int64), X.astype(object), np.asfortranarray(X), X.tolist()]
)
def test_other_arrays_are_converted(x):
    converted = prepare({}, CLASSIFIER, x=x, y=LABELS).train.inputs["x"]
    assert converted.dtype == np.float32
    np.testing.assert_array_equal(converted, X)


def test_rows_take_the_models_shapes():
    data = prepare({}, signature((4,), units=1), x=np.zeros((3, 2, 2)), y=np.array([1.0, 2.0, 3.0]))
    assert [array.shape for array in rows_of(data.train)] == [(3, 4), (3, 1)]


@pytest.mark.parametrize(
    ("model", "x", "y", "message"),
    [
        (CLASSIFIER, X, [1, 2, 3, 1], "has 3 in row 2, but must hold whole numbers from 0 to 2"),
        (CLASSIFIER, X, [0, -1, 2, 1], "has -1 in row 1"),
        (CLASSIFIER, X, [0, 1.5, 2, 1], "has 1.5 in row 1"),
        (CLASSIFIER, X, [0, np.nan, 2, 1], "has nan in row 1"),
        (CLASSIFIER, X, [0, 2**32, 2, 1], "has 4294967296 in row 1"),
        (CLASSIFIER, X, LABELS[:3], "same number of rows"),
        (CLASSIFIER, X, None, "no target"),
        (CLASSIFIER, X, X, "none can be beyond 1"),
        (CLASSIFIER, X, X[:, :2], "rows of shape"),
        (CLASSIFIER, X[:0], LABELS[:0], "no rows"),
        (CLASSIFIER, X[:, :0], LABELS, "rows are empty"),
        (CLASSIFIER, 3.0, LABELS, "a row for each example"),
        (CLASSIFIER, X.astype(complex), LABELS, "real numbers"),
        (CLASSIFIER, X.astype(str), LABELS, "real numbers"),
        (CLASSIFIER, [[1, 2], [3]], [0, 1], "not an array"),
        (CLASSIFIER, np.ma.masked_less(X, 1), LABELS, "masked"),
        (CLASSIFIER, np.broadcast_to(np.uint8(0), (2**31, 1)), LABELS, "the limit is 2,147,483,647"),
        (CLASSIFIER, np.broadcast_to(0.0, (4, 2**44)), LABELS, "GB of memory"),
        (signature((4,)), X, LABELS, r"rows of shape \(3,\), but the model needs \(4,\)"),
        (signature((4, 4, 3)), np.zeros((4, 3, 4, 4)), LABELS, "channels come last"),
        (signature(units=2, task="regression"), X, LABELS, r"rows of shape \(1,\), but the model needs \(2,\)"),
        (signature(dtype="int32", index_count=10), X, LABELS, "has 10.0 in row 3"),
    ],
)
def test_refusals(model, x, y, message):
    with pytest.raises(GraphcError, match=message):
        prepare({}, model, x=x, y=y)


@pytest.mark.parametrize(
    ("y", "units", "classes", "dtype"),
    [
        (LABELS, None, (0, 1, 2), "int32"),
        (LABELS.astype(np.uint8)[:, None], 5, (0, 1, 2, 3, 4), "int32"),
        (np.eye(3)[LABELS], 3, (0, 1, 2), "float32"),
        (np.eye(3)[LABELS], None, (0, 1, 2), "float32"),
        ([[1, 1], [0, 1], [0, 0], [1, 0]], 2, None, "float32"),
        ([0.1, 0.9, 0.5, 0], 1, (0, 1), "float32"),
        ([True, False, True, True], 1, (False, True), "int32"),
        ([-1, 1, 1, -1], 1, (-1, 1), "int32"),
        (["cat", "dog", "cat", "ant"], None, ("ant", "cat", "dog"), "int32"),
    ],
)
def test_the_forms_of_classes(y, units, classes, dtype):
    data = prepare({}, signature(units=units, task="classification"), x=X, y=y)
    target, encoded = data.preprocessing.targets["out"], data.train.targets["out"]
    assert (target.classes, encoded.dtype) == (classes, dtype)
    decoded, expected = (np.take(classes, encoded), y) if dtype == "int32" else (encoded, np.float32(y))
    np.testing.assert_array_equal(np.ravel(decoded), np.ravel(expected))


def test_later_data_is_checked_against_the_indices_seen():
    fitted = prepare({}, signature(dtype="int32"), x=X, y=LABELS).preprocessing
    assert fitted.inputs["x"].index_count == 12
    with pytest.raises(GraphcError, match="from 0 to 11"):
        fitted.encode(X + 1)


def test_a_model_that_was_never_fitted_takes_labels_or_rows():
    plain = Preprocessing.plain(signature((3,), units=3, task="classification"))
    assert plain.encode(X, LABELS).targets["out"].tolist() == LABELS.tolist()
    assert plain.encode(X, np.full((4, 3), 0.25)).targets["out"].tolist() == [[0.25] * 3] * 4


@pytest.mark.parametrize("given", [{"section": {"target": "x"}}, {"section": {}, "y": X.astype(np.uint8)}])
def test_an_autoencoder_of_bytes_scales_its_target_alike(given):
    data = prepare(signature=signature(units=3, task="classification"), x=X.astype(np.uint8), **given)
    target = data.preprocessing.targets["out"]
    assert (target.task, target.factor, data.train.targets["out"].dtype) == ("regression", 1 / 255, np.uint8)
    np.testing.assert_allclose(target.decode(X / 255), X, rtol=1e-6)


def test_normalizing_arrays_uses_the_training_rows():
    section = {"normalize": "standard", "test": 2, "split": "ordered"}
    data = prepare(section, signature(), x=X.astype(np.uint8), y=[1.0, 3.0, 5.0, 7.0])
    assert [array[:, 0].tolist() for array in rows_of(data.test)] == [[3, 5], [3, 5]]
    assert data.preprocessing.inputs["x"].factor == 1


def test_a_failure_can_be_traced_to_its_value():
    x = X.astype(np.float64)
    assert explain_non_finite(prepare({}, CLASSIFIER, x=x, y=LABELS).train) is None
    x[2, 1] = 1e300
    assert "too large for float32, in row 2, at [1]" in explain_non_finite(prepare({}, CLASSIFIER, x=x, y=LABELS).train)


def test_several_inputs_and_outputs_go_by_name():
    model = Signature((InputSignature("a"), InputSignature("b")), (OutputSignature("p"), OutputSignature("q")))
    data = prepare({}, model, x={"b": X, "a": X[:, :2]}, y={"q": LABELS, "p": X}, validation=1)
    assert [node.shape for node in data.preprocessing.inputs.values()] == [(2,), (3,)]
    assert [target.shape for target in data.preprocessing.targets.values()] == [(3,), (1,)]
    with pytest.raises(GraphcError, match="no array for input `b`"):
        prepare({}, model, x={"a": X}, y={"q": LABELS, "p": X})


def test_npy_is_memory_mapped_and_npz_goes_by_key(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", LABELS)
    np.savez_compressed(tmp_path / "both.npz", pictures=X, kinds=LABELS)
    mapped = prepare({"train": {"x": "x.npy", "target": "y.npy"}}, CLASSIFIER, folder=tmp_path).train
    archived = prepare({"train": "both.npz", "target": "kinds"}, CLASSIFIER, folder=tmp_path).train
    assert isinstance(mapped.inputs["x"].base, np.memmap)
    for split in (mapped, archived):
        assert [array.tolist() for array in rows_of(split)] == [X.tolist(), LABELS.tolist()]


@pytest.mark.parametrize(("save", "name"), [(np.savez, "data.npz"), (np.save, "data.npy")])
def test_pickles_are_refused(tmp_path, save, name):
    save(tmp_path / name, np.array([{}], dtype=object))
    with pytest.raises(GraphcError, match="pickled Python objects"):
        prepare({}, signature(), x=tmp_path / name)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("code", "dtype"), [(0x08, "u1"), (0x09, "i1"), (0x0B, ">i2"), (0x0C, ">i4"), (0x0E, ">f8")])
def test_idx(tmp_path, pack, code, dtype):
    content = idx(X.astype(dtype), code)
    np.testing.assert_array_equal(read_array(written(tmp_path, pack(content), "whole")), X)
    for damaged in (content[:-1], content + b"\0", content[:6], content[:4] + b"\xff" * 8):
        with pytest.raises(GraphcError, match=r"damaged|GB of memory"):
            read_array(written(tmp_path, pack(damaged)))


def test_mnist():
    real_data("mnist")
    data = prepare({"dataset": "mnist", "validation": 10_000, "split": "ordered"}, signature((784,)))
    assert [len(split) for split in (data.train, data.validation, data.test)] == [50_000, 10_000, 10_000]
    assert data.train.targets["out"][:5].tolist() == [5, 0, 4, 1, 9]
    assert (data.train.inputs["x"].max(axis=0) == 0).sum() == 67


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server that stands in for MNIST's host. Gives the folder that it serves."""
    served = tmp_path / "served"
    served.mkdir()
    for name in datasets.IMAGES["mnist"].md5:
        array = np.zeros((4, 28, 28), np.uint8) if "images" in name else LABELS.astype(np.uint8)
        written(served, gzip.compress(idx(array)), name)
    sums = {path.name: hashlib.md5(path.read_bytes()).hexdigest() for path in served.iterdir()}
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setitem(
            datasets.IMAGES, "mnist", datasets.Download(f"http://127.0.0.1:{server.server_port}/", sums)
        )
        monkeypatch.setenv("GRAPHC_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("GRAPHC_DATA", raising=False)
        yield served
        server.shutdown()


def test_a_dataset_is_downloaded_once(mirror):
    assert prepare({"dataset": "mnist"}, signature()).test.inputs["x"].shape == (4, 28, 28, 1)
    for path in mirror.iterdir():
        path.unlink()
    assert len(prepare({"dataset": "mnist"}, signature()).train) == 4


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror):
    written(mirror, b"something else", "train-images-idx3-ubyte.gz")
    with pytest.raises(GraphcError, match=r"(?s)cannot download .*GRAPHC_DATA"):
        prepare({"dataset": "mnist"}, signature())
    assert not list((mirror.parent / "cache").rglob("*.gz"))


def test_two_values_that_cannot_be_indices_are_a_quantity():
    fitted = prepare({}, signature(units=1), x=np.ones((3, 1)), y=[0, 0, 3.16]).preprocessing
    assert fitted.targets["out"].task == "regression"


def test_an_output_for_every_step_is_told_to_pool():
    with pytest.raises(GraphcError, match="`flatten` or pool"):
        prepare(
            {},
            Signature((InputSignature("x"),), (OutputSignature("out", (8, 1)),)),
            x=np.ones((4, 8, 1)),
            y=np.arange(4.0),
        )
