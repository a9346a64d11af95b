"""The reference jobs, each run as its example."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

from support.commands import graphc
from support.tables import real_data

ROOT = Path(__file__).parents[2]


@functools.cache
def example(name):
    return runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_every_example_runs(path, tmp_path, monkeypatch):
    if "mnist" in path.read_text():
        real_data("mnist")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert example(path.stem)["__doc__"]


def test_softmax_regression_on_iris():
    accuracies = example("iris")["accuracies"]
    assert len(accuracies) == 10
    assert np.mean(accuracies) >= 0.92


def test_linear_regression_recovers_its_plane():
    found = example("linear_regression")
    np.testing.assert_allclose([*found["weights"], found["bias"]], [2, -3.4, 4.2], atol=0.01)


def test_a_linear_map_is_learned_in_one_pass():
    assert example("linear_map")["error"] < 1e-6


def test_the_penguin_line_is_the_least_squares_one():
    table = np.genfromtxt(ROOT / "runtime/graphc_runtime/data/bundled/penguins.csv", delimiter=",", names=True)
    table = table[np.isfinite(table["body_mass_g"])]
    best = np.polyfit(table["flipper_length_mm"], table["body_mass_g"], 1)
    found = example("penguin_line")
    np.testing.assert_allclose(found["masses"], np.polyval(best, found["flippers"]), rtol=1e-5)


def test_the_same_spec_fits_wingspan_to_height(tmp_path):
    data, model = real_data("nba_draft/nba_draft_2019.csv"), tmp_path / "line.safetensors"
    columns = ["--set", "data.features=[height_no_shoes]", "--set", "data.target=wingspan"]
    trained = graphc("train", ROOT / "specs/penguin_line.yaml", "--data", data, *columns, "-o", model, "--json").json
    assert trained["train"]["rmse"] ** 2 == pytest.approx(4.63667, rel=1e-5)
    linear = graphc("inspect", model, "--json").json["linear"]
    assert linear["coefficients"]["height_no_shoes"] == pytest.approx([1.030517], abs=1e-5)
    assert linear["intercept"] == pytest.approx([2.598100], abs=1e-3)


def test_mnist_from_its_spec_and_from_the_builder(tmp_path):
    real_data("mnist")
    trained = graphc("train", ROOT / "specs/mnist.yaml", "-o", tmp_path / "mnist.safetensors", "--json").json
    assert [trained[part]["rows"] for part in ("train", "validation", "test")] == [50_000, 10_000, 10_000]
    assert example("mnist")["history"]["val_accuracy"][-1] == trained["validation"]["accuracy"] >= 0.93
