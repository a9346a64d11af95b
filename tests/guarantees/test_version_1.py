"""Files that 0.1.0 wrote, which every later release must read. Never write them again: add a folder instead.

Each folder has a model trained on its made-up rows, and what `graphc predict` and `graphc evaluate` gave for those.
"""

import copy
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import graphc as gc
from graphc_runtime.data import Preprocessing, as_version_1, prepare
from graphc_runtime.data.columns.categorical import LabelIndex
from graphc_runtime.data.containers import TextColumn
from support.commands import graphc
from support.tables import signature

FILES = Path(__file__).parents[1] / "fixtures/version_1"
MODELS = ["table", "ensemble", "forecaster", "text", "images"]


def assert_predicts(expected, *arguments):
    outcome = graphc("predict", *arguments)
    assert outcome.status == 0, outcome.stderr
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(outcome.stdout)), pd.read_csv(expected), rtol=1e-4)


def rows_of(folder):
    return next(folder.glob("rows.*"))


@pytest.mark.parametrize("kind", MODELS)
def test_a_version_1_model_predicts_and_scores_as_it_did(kind):
    model, rows = FILES / kind / "model.safetensors", rows_of(FILES / kind)
    assert_predicts(FILES / kind / "predictions.csv", model, rows)
    scores = graphc("evaluate", model, rows, "--json").json
    for name, score in json.loads((FILES / kind / "scores.json").read_text()).items():
        assert scores[name] == pytest.approx(score, rel=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_a_version_1_model_is_the_same_once_saved_again(kind, tmp_path):
    model = gc.load(FILES / kind / "model.safetensors")
    model.save(tmp_path / "again.safetensors")
    assert_predicts(FILES / kind / "predictions.csv", tmp_path / "again.safetensors", rows_of(FILES / kind))
    assert gc.load(tmp_path / "again.safetensors").history == model.history


@pytest.mark.parametrize("spec", sorted(FILES.glob("*/spec.yaml")), ids=lambda spec: spec.parent.name)
def test_a_version_1_spec_still_trains(spec, tmp_path):
    assert np.isfinite(graphc("train", spec, "-o", tmp_path / "model", "--json").json["train"]["loss"])


def test_a_version_1_forecaster_forecasts_as_it_did():
    folder = FILES / "forecaster"
    assert_predicts(folder / "forecast.csv", folder / "model.safetensors", folder / "rows.csv", "--horizon", 3)


def test_a_version_1_classifier_keeps_its_classes():
    folder = FILES / "classifier"
    model, expected = gc.load(folder / "model.safetensors"), json.loads((folder / "expected.json").read_text())
    assert model.classes == ("large", "small")
    np.testing.assert_allclose(model.predict(folder / "rows.csv")[:, 0], expected["probability_large"], atol=1e-5)


def resumed_for_6_epochs(kind, folder):
    shutil.copytree(FILES / kind, folder, dirs_exist_ok=True)
    model = folder / "model.safetensors"
    outcome = graphc("train", folder / "spec.yaml", "-o", model, "--resume", "--set", "train.epochs=6")
    assert "with 3 of 6 epochs done" in outcome.stderr
    return model


def test_a_version_1_checkpoint_resumes_as_an_unbroken_run_went_on(tmp_path):
    model = gc.load(resumed_for_6_epochs("classifier", tmp_path))
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert model.history["loss"] == pytest.approx(expected["loss_of_6_epochs"], abs=1e-4)


def test_a_version_1_checkpoint_of_a_mixed_table_resumes_to_the_same_predictions(tmp_path):
    model = resumed_for_6_epochs("table", tmp_path)
    assert_predicts(tmp_path / "predictions_after_6_epochs.csv", model, tmp_path / "rows.csv")


def test_a_pickled_version_1_model_predicts_as_it_did():
    folder = FILES / "table"
    model = pickle.loads((folder / "model.pickle").read_bytes())
    np.testing.assert_allclose(model.predict(folder / "rows.csv"), pd.read_csv(folder / "predictions.csv"), rtol=1e-4)


def test_a_pickled_version_1_estimator_predicts_as_it_did():
    folder = FILES / "estimator"
    estimator = pickle.loads((folder / "estimator.pickle").read_bytes())
    probabilities = estimator.predict_proba(pd.read_csv(folder / "rows.csv")[["x", "y"]])
    np.testing.assert_allclose(probabilities, pd.read_csv(folder / "probabilities.csv"), atol=1e-5)


PICKLES = json.loads((FILES / "pickles/expected.json").read_text())
"""For each pickle, the first of its predictions: as it was stored, and after 0.1.0 had trained it further."""


@pytest.mark.parametrize("kind", PICKLES)
def test_a_version_1_pickle_predicts_and_trains_on_as_it_did(kind, monkeypatch):
    monkeypatch.chdir(FILES)  # the folders of the specs are relative to it
    model, expected = pickle.loads(Path(f"pickles/{kind}.pickle").read_bytes()), PICKLES[kind]
    with np.load("pickles/rows.npz") as arrays:
        x, y = arrays["x"], arrays["y"]
    rows = expected["rows"] or x
    if expected["predictions"]:
        np.testing.assert_allclose(copy.deepcopy(model).predict(rows).flat[:6], expected["predictions"], rtol=1e-4)
    if kind == "untrained":  # its dates would now give a trend, unless they are listed as the changelog says
        model = gc.Model(model.spec, data={"categorical": ["postcode", "listed"]})
    if expected["after_another_fit"]:
        model.fit(*(() if expected["rows"] else (x, y)), progress=False)
        np.testing.assert_allclose(model.predict(rows).flat[:6], expected["after_another_fit"], rtol=1e-3)


def test_a_version_1_pickle_keeps_its_history():
    history = pickle.loads((FILES / "pickles/built.pickle").read_bytes()).history
    assert (history.epochs, np.shape(history["010.bias"])) == (3, (4, 3))
    assert history.best_epoch == np.argmin(history["val_loss"]) + 1


def test_a_version_1_model_knows_its_categories_as_they_are_now_spelled():
    stored = json.loads(safe_open(FILES / "table/model.safetensors", "numpy").metadata()["graphc"])["preprocessing"]
    assert as_version_1(Preprocessing.from_json(stored).to_json()) == stored
    old = LabelIndex(["2024-01-31 09:30:00", "2024-02-01 00:00:00", "true", "0.10000000149011612", "0 days 01:00:00"])
    assert old(TextColumn.of(["2024-01-31T09:30:00", "2024-02-01", "True", "0.1", "3600"])).tolist() == [0, 1, 2, 3, 4]


def test_a_version_1_model_reads_parquets_durations_as_it_did(tmp_path):
    frame = pd.DataFrame({"took": [2_000, 5_000], "y": [1.5, 2.5]})
    stored = as_version_1(prepare({"target": "y", "normalize": "none"}, signature(), x=frame).preprocessing.to_json())
    frame.astype({"took": "m8[ms]"}).to_parquet(tmp_path / "new.parquet")
    assert Preprocessing.from_json(stored).encode(tmp_path / "new.parquet").inputs["x"].tolist() == [[2_000], [5_000]]
