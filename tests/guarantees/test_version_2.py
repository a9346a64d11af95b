"""Files of format version 2, which every later release must read. Never write them again: add a folder instead.

They were made as those of version 1 were, and hold the encodings that version 1 lacks.
"""

import json
from pathlib import Path

import pytest

import graphc as gc
from guarantees.test_version_1 import assert_predicts, resumed_for_6_epochs
from support.commands import graphc

FILES = Path(__file__).parents[1] / "fixtures/version_2"
TABLE, FORECASTER = FILES / "table", FILES / "forecaster"


@pytest.mark.parametrize("folder", [TABLE, FORECASTER], ids=lambda folder: folder.name)
def test_a_version_2_model_predicts_and_scores_as_it_did(folder):
    model, rows = folder / "model.safetensors", folder / "rows.csv"
    assert_predicts(folder / "predictions.csv", model, rows)
    expected = json.loads((folder / "scores.json").read_text())
    assert graphc("evaluate", model, rows, "--json").scores == pytest.approx(expected, rel=1e-4)


def test_a_version_2_forecaster_forecasts_as_it_did():
    model, rows = FORECASTER / "model.safetensors", FORECASTER / "rows.csv"
    assert_predicts(FORECASTER / "forecast.csv", model, rows, "--horizon", 3)


def test_a_version_2_checkpoint_resumes_to_the_same_predictions(tmp_path):
    model = resumed_for_6_epochs(TABLE, tmp_path)
    assert_predicts(TABLE / "predictions_after_6_epochs.csv", model, TABLE / "rows.csv")


def test_a_version_2_model_still_knows_its_rows_by_their_hashes():
    model = gc.load(TABLE / "model.safetensors")
    assert model.evaluate(part="validation")["loss"] == pytest.approx(model.history["val_loss"][-1], rel=1e-4)
