"""The specs beyond the reference jobs: several inputs and outputs, text and series, through the commands."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from support.commands import graphc
from support.models import fit
from support.tables import real_data

SPECS = Path(__file__).parents[2] / "specs"

pytestmark = pytest.mark.filterwarnings("ignore:.*rows with no target")


def train(name, model, *options):
    return graphc("train", SPECS / f"{name}.yaml", "-o", model, "--json", *options).json


def predict(*arguments):
    return list(csv.DictReader(io.StringIO(graphc("predict", *arguments).stdout)))


def test_every_spec_checks_without_a_warning():
    outcome = graphc("check", *SPECS.glob("*.yaml"))
    assert (outcome.status, outcome.stderr) == (0, "")


def test_two_outputs_carry_their_names_everywhere(tmp_path):
    scores = train("two_outputs", tmp_path / "m")["test"]
    assert scores["species_accuracy"] > 0.95 and scores["mass_r2"] > 0.75
    assert scores["loss"] == pytest.approx(scores["species_loss"] + 2 * scores["mass_loss"])

    rows, model = predict(tmp_path / "m", "penguins"), gc.load(tmp_path / "m")
    masses = [float(row["mass_prediction"]) for row in rows]
    np.testing.assert_allclose(model.predict("penguins")["mass"][:, 0], masses, rtol=1e-5)
    assert list(model.predict_labels("penguins")) == [row["species_prediction"] for row in rows]


def test_several_inputs_and_outputs_as_dicts_of_arrays():
    a, b = gc.Input("a", shape=[1]), gc.Input("b", shape=[1])
    both = gc.Concatenate()(a, b)
    model = gc.Model([gc.Dense(1, name="sum")(both), gc.Dense(1, name="difference")(both)])
    x = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 64, 1)), strict=True))
    y = {"sum": x["a"] + x["b"], "difference": x["a"] - x["b"]}
    fit(model, x, y, optimizer=gc.SGD(0.2), epochs=30)
    for name, output in model.predict(x).items():
        np.testing.assert_allclose(output, y[name], atol=1e-4)


def test_wide_and_deep(tmp_path):
    assert train("wide_and_deep", tmp_path / "m")["test"]["r2"] > 0.8


def test_lenet_within_three_epochs_and_fine_tuning_on_its_convolutions(tmp_path):
    real_data("mnist")
    base, tuned = tmp_path / "base", tmp_path / "tuned"
    trained = train("lenet", base)
    assert trained["epochs"] == 3 and trained["test"]["accuracy"] >= 0.98
    assert train("fine_tune", tuned, "--set", f"train.init_from={base}")["test"]["accuracy"] >= 0.97
    np.testing.assert_array_equal(*(gc.load(model).params["conv_1"]["kernel"] for model in (base, tuned)))


def test_spam(tmp_path):
    assert train("spam", tmp_path / "m", "--data", real_data("sms_spam/sms.tsv"))["test"]["accuracy"] >= 0.97


def test_the_forecaster_beats_repeating_the_last_value_and_feeds_on_its_own_forecasts(tmp_path):
    data, model = real_data("airline_passengers/airline-passengers.csv"), tmp_path / "m"
    series = list(np.loadtxt(data, delimiter=",", skiprows=1, usecols=1))
    assert train("forecaster", model, "--data", data)["test"]["rmse"] < np.sqrt(np.mean(np.diff(series)[-24:] ** 2)) / 2

    linear = graphc("inspect", model, "--json").json["linear"]
    for _ in range(3):
        series.append(np.ravel(list(linear["coefficients"].values())) @ series[-13:] + linear["intercept"][0])
    forecast = [float(row["prediction"]) for row in predict(model, data, "--horizon", 3)]
    assert forecast == pytest.approx(series[-3:], rel=1e-5)


def test_an_autoencoders_loss_picks_out_noise(tmp_path):
    real_data("mnist")
    train("autoencoder", tmp_path / "m", "--set", "train.epochs=1")
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8))
    noise = [float(row["loss"]) for row in predict(tmp_path / "m", tmp_path / "noise.npy", "--loss")]
    assert min(noise) > 3 * gc.load(tmp_path / "m").evaluate("mnist")["loss"]
