"""Files of the first format, which every later release must read. Never write them again: add a folder instead."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from support.commands import graphc

FILES = Path(__file__).parents[1] / "fixtures/version_1"
EXPECTED = json.loads((FILES / "expected.json").read_text())


def test_a_version_1_model_predicts_as_it_did():
    model = gc.load(FILES / "model.safetensors")
    assert model.classes == ("large", "small")
    np.testing.assert_allclose(model.predict(FILES / "rows.csv")[:, 0], EXPECTED["probability_large"], atol=1e-5)


def test_a_version_1_checkpoint_resumes_as_an_unbroken_run_went_on(tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    model = tmp_path / "model.safetensors"
    outcome = graphc("train", tmp_path / "spec.yaml", "-o", model, "--resume", "--set", "train.epochs=6")
    assert "resuming after step 9" in outcome.stderr
    assert gc.load(model).history["loss"] == pytest.approx(EXPECTED["loss_of_6_epochs"], abs=1e-4)
