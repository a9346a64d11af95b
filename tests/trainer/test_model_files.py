import contextlib
import errno
import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import graphc as gc
from graphc.inspection import describe
from graphc.state.serialization import read_model
from graphc_runtime.storage import large_headers, model_file
from support.models import CLASSIFIER, bits, blobs, fit, write_blobs, write_spec

CASES = int(os.environ.get("GRAPHC_FUZZ", "300"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def trained(folder):
    write_blobs(folder / "blobs.csv")
    model = gc.load(write_spec(folder, CLASSIFIER, data={"train": "blobs.csv", "target": "kind", "validation": 0.2}))
    fit(model, epochs=3, early_stopping=True, record=["dense_1.bias"], checkpoint=folder / "good.checkpoint")
    model.save(folder / "good.safetensors")
    return model


@pytest.fixture(scope="module")
def good(folder, trained):
    return folder / "good.safetensors"


def header_of(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["graphc"])


def test_a_loaded_model_is_the_saved_one(trained, good, tmp_path):
    loaded, x = gc.load(good), blobs()[0]
    assert (bits(loaded), loaded.to_yaml()) == (bits(trained), trained.to_yaml())
    assert (loaded.history.metrics, loaded.history.best_epoch) == (trained.history.metrics, 3)
    np.testing.assert_array_equal(loaded.history["dense_1.bias"], trained.history["dense_1.bias"])
    np.testing.assert_array_equal(loaded.predict(x), trained.predict(x))
    np.testing.assert_array_equal(loaded.predict_labels(x), trained.predict_labels(x))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == good.read_bytes()


@pytest.mark.parametrize(
    ("name", "message"), [("net.yaml", "`to_yaml`"), ("new.onnx", "`export`"), ("blobs.csv", "not a model")]
)
def test_a_model_neither_replaces_nor_passes_for_another_kind_of_file(trained, folder, name, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(gc.GraphcError, match=message):
        trained.save(folder / name)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_overrides_take_python_values(tmp_path):
    overrides = {"train.epochs": np.int64(3), "train.optimizer": gc.SGD(0.5), "data.train": tmp_path / "a: b.csv"}
    spec = gc.load(write_spec(tmp_path, CLASSIFIER), overrides).spec
    assert spec.train == {"epochs": 3, "optimizer": {"sgd": {"learning_rate": 0.5}}}
    assert spec.data == {"train": str(tmp_path / "a: b.csv")}


@pytest.mark.parametrize("large", ["description", "names"])
def test_a_file_holds_more_than_a_header_can(large, tmp_path):
    words = [f"{number}{'é' * 100_000}" for number in range(510 if large == "names" else 170)]
    description = {"words": words if large == "description" else []}
    names = words if large == "names" else ["few"]
    arrays = {f"{name}.x": np.full((n % 3, 2), n % 251, ["f4", "u1", "i8"][n % 3]) for n, name in enumerate(names, 1)}
    model_file.write(tmp_path / "large", "trial", description, arrays)
    with model_file.read(tmp_path / "large", "trial") as (saved, found):
        assert model_file.fingerprint(saved["words"], found) == model_file.fingerprint(description["words"], arrays)


@pytest.mark.parametrize("limit", [0, 1200])
def test_models_and_checkpoints_with_large_headers_are_whole(limit, folder, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(large_headers, "MOST_BYTES", limit)
    keys = {"early_stopping": True, "record": ["dense_1.bias"], "checkpoint": tmp_path / "checkpoint"}
    fit(gc.load(folder / "net.yaml"), epochs=2, **keys)
    fit(resumed := gc.load(folder / "net.yaml"), epochs=3, resume=True, **keys)
    resumed.save(tmp_path / "model")
    loaded = gc.load(tmp_path / "model")
    assert header_of(tmp_path / "model").keys() == {"version", "kind", "is_large", "checksum"}
    assert (bits(loaded), loaded.classes) == (bits(trained), ("ant", "bee", "cat"))


def test_other_programs_can_read_the_weights(trained, good):
    np.testing.assert_array_equal(load_file(good)["dense_0.kernel"], trained.params["dense_0"]["kernel"])
    assert (header_of(good)["version"], header_of(good)["spec"]["version"]) == (2, 1)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the pickle was run",)


def with_header(good, path, **changes):
    save_file(load_file(good), path, {"graphc": json.dumps(header_of(good) | changes)})


def write_npz(good, path):
    with path.open("wb") as file:
        np.savez(file, np.array([Trap()], dtype=object))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda good, path: None, "cannot read"),
        (lambda good, path: path.touch(), "it is empty"),
        (lambda good, path: path.write_bytes(good.read_bytes()[:-1]), "cut short"),
        (lambda good, path: path.write_bytes(good.read_bytes()[:-4] + bytes(4)), "checksum"),
        (lambda good, path: path.write_bytes(good.read_bytes().replace(b"bee", b"fly")), "checksum"),
        (lambda good, path: with_header(good, path, version=model_file.VERSION + 1), "newer graphc"),
        (lambda good, path: path.write_bytes(pickle.dumps(Trap())), "pickle"),
        (write_npz, "pickle"),
        (lambda good, path: save_file(load_file(good), path), "no spec"),
        (lambda good, path: model_file.write(path, "trial", {}, {}), "a trial, not a model"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(good, tmp_path, make, message):
    make(good, tmp_path / "bad.safetensors")
    with pytest.raises(gc.GraphcError, match=message):
        gc.load(tmp_path / "bad.safetensors")


@settings(max_examples=CASES, derandomize=True, deadline=None)
@given(st.data())
def test_changed_bytes_are_refused_or_change_nothing(trained, good, data):
    contents = bytearray(good.read_bytes())
    start = data.draw(st.integers(0, len(contents) - 1))
    contents[start : start + data.draw(st.sampled_from([0, 1, 2, 8, 10_000]))] = data.draw(st.binary(max_size=8))
    path = good.with_name("changed.safetensors")
    path.write_bytes(contents)
    with contextlib.suppress(gc.GraphcError):
        assert bits(gc.load(path)) == bits(trained)


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


@settings(max_examples=CASES, derandomize=True, deadline=None)
@given(st.data())
def test_an_edit_under_a_fresh_checksum_is_refused_or_gives_a_model_that_works(good, data):
    header = header_of(good)
    del header["checksum"]
    *parents, key = data.draw(st.sampled_from(places(header)))
    owner = header
    for parent in parents:
        owner = owner[parent]
    owner[key] = data.draw(st.sampled_from([None, True, -1, 0, 7, 2**70, 0.5, "", "x", [], [1], ["x"], {}, {"x": 1}]))
    if data.draw(st.booleans()):
        del owner[key]
    path, arrays = good.with_name("forged.safetensors"), load_file(good)
    save_file(arrays, path, {"graphc": json.dumps(header | {"checksum": model_file.fingerprint(header, arrays)})})
    with contextlib.suppress(gc.GraphcError):
        state = read_model(path)
        assert describe(state)["weights"]["dense_0.kernel"]["shape"] == (4, 8)
        assert gc.Model(state).predict_labels(blobs()[0]).shape == (100,)


def test_a_best_epoch_outside_the_history_is_refused(good, tmp_path):
    with model_file.read(good, "model") as (header, arrays):
        header["history"]["best_epoch"] = 7
    model_file.write(tmp_path / "model", "model", header, arrays)
    with pytest.raises(gc.GraphcError, match="best epoch"):
        gc.load(tmp_path / "model")


def test_a_full_disk_leaves_the_old_file_and_no_litter(trained, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "model.safetensors").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gc.GraphcError, match=r"cannot write .*model\.safetensors: No space left"):
        trained.save(tmp_path / "model.safetensors")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.safetensors": "old"}


def test_saving_keeps_a_link_and_the_files_permissions(trained, good, tmp_path):
    (tmp_path / "model").touch(0o600)
    (tmp_path / "latest").symlink_to("model")
    trained.save(tmp_path / "latest")
    assert (tmp_path / "model").read_bytes() == good.read_bytes()
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


def test_weights_that_are_not_finite_are_not_saved(good, tmp_path):
    model = gc.load(good)
    model.params["dense_0"]["bias"][0] = np.nan
    with pytest.raises(gc.GraphcError, match=r"dense_0\.bias"):
        model.save(tmp_path / "model")
