import csv
import io
import subprocess
import sys

import numpy as np
import pytest

import graphc as gc
from support.commands import graphc
from support.models import CLASSIFIER, LINE, bits, blobs, fit, write_blobs, write_spec


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_blobs(tmp_path / "blobs.csv")
    data = {"train": "blobs.csv", "target": "kind", "validation": 20, "test": 10}
    return write_spec(tmp_path, CLASSIFIER, data=data, train={"optimizer": {"adam": 0.02}})


@pytest.fixture
def model(spec):
    return graphc("train", spec, "--json").json["model"]


def rows_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout)))


def test_train_reports_each_part_and_saves_what_fit_gives(spec):
    outcome = graphc("train", spec, "--set", "train.epochs=3", "--json")
    result = outcome.json
    assert list(result) == ["model", "epochs", "seconds", "train", "validation", "test"]
    assert (result["model"], result["epochs"]) == ("net.safetensors", 3)
    assert [result[part]["rows"] for part in ("train", "validation", "test")] == [70, 20, 10]
    assert "epoch 3/3" in outcome.stderr

    in_python = gc.load(spec)
    assert fit(in_python, epochs=3)["val_loss"][-1] == result["validation"]["loss"]
    assert bits(in_python) == bits(gc.load(result["model"]))


def test_an_earlier_model_moves_aside(spec, tmp_path):
    for epochs in (1, 2, 3):
        assert graphc("train", spec, "--set", f"train.epochs={epochs}").status == 0
    assert [gc.load(f"net{number}.safetensors").history.epochs for number in (".1", ".2", "")] == [1, 2, 3]


def test_a_specs_name_cannot_lead_the_model_elsewhere(spec):
    assert graphc("train", spec, "--set", "name=../a/b", "--json").json["model"] == "_a_b.safetensors"


@pytest.mark.parametrize(
    ("output", "message"),
    [("absent/m.safetensors", "no folder absent"), (".", "a folder"), ("blobs.csv", "not a model")],
)
def test_a_bad_output_path_is_refused_before_training(spec, output, message):
    outcome = graphc("train", spec, "-o", output)
    assert (outcome.status, outcome.stderr.count("\n"), message in outcome.stderr) == (1, 1, True)


def test_a_failed_run_leaves_the_model_and_its_checkpoint(spec, model, tmp_path):
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    for options in ([], ["-o", model]):
        outcome = graphc("train", spec, "--set", "train.optimizer={adam: 1e30}", *options)
        assert (outcome.status, outcome.stdout) == (1, "")
        assert (
            "error: training stopped at step 2, in epoch 1: NaN or infinity first appears in `dense_1`"
            in outcome.stderr
        )
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_bad_test_set_is_refused_before_training(tmp_path):
    x, y = blobs()
    np.savez(tmp_path / "good.npz", x=x, y=y)
    x, y = blobs(seed=1)
    x[5, 0] = np.inf
    np.savez(tmp_path / "bad.npz", x=x, y=y)
    spec = write_spec(tmp_path, CLASSIFIER, data={"train": "good.npz", "test": "bad.npz"})
    assert graphc("train", spec, "-o", tmp_path / "m").stderr.startswith("error: in the test data, input `x` has inf")
    assert "not a model" in graphc("train", spec, "-o", tmp_path / "good.npz").stderr


def test_resume_gives_the_unbroken_file(spec, model, tmp_path):
    assert graphc("train", spec, "-o", "halves", "--set", "train.epochs=4").status == 0
    assert graphc("train", spec, "-o", "halves", "--resume", "--json").json["epochs"] == 10
    assert (tmp_path / "halves").read_bytes() == (tmp_path / model).read_bytes()


def test_evaluate_and_predict_agree(model, tmp_path):
    new = write_blobs(tmp_path / "new.csv", seed=1)
    rows = rows_of(graphc("predict", model, new, "--keep", "kind", "--loss"))
    assert list(rows[0]) == ["kind", "prediction", "probability_ant", "probability_bee", "probability_cat", "loss"]
    probabilities = [[float(row[f"probability_{kind}"]) for kind in ("ant", "bee", "cat")] for row in rows]
    np.testing.assert_allclose(probabilities, gc.load(model).predict(blobs(seed=1)[0]), rtol=1e-4, atol=1e-6)
    assert graphc("evaluate", model, new, "--json").scores == pytest.approx(
        {
            "loss": np.mean([float(row["loss"]) for row in rows]),
            "accuracy": np.mean([row["kind"] == row["prediction"] for row in rows]),
            "rows": 100,
        },
        rel=1e-4,
    )
    ants = [sum(row["kind"] == "ant" and row["prediction"] == kind for row in rows) for kind in ("ant", "bee", "cat")]
    assert ["ant", *map(str, ants)] in map(str.split, graphc("evaluate", model, new).stdout.splitlines())


def test_predictions_replace_a_file_only_when_they_are_whole(model, tmp_path):
    assert graphc("predict", model, "blobs.csv", "-o", "out.csv").stdout == ""
    whole = (tmp_path / "out.csv").read_text()
    assert whole == graphc("predict", model, "blobs.csv").stdout
    (tmp_path / "bad.csv").write_text("a,b,c,d\n1,2,3,4\n1,2,3,12kg\n")
    assert graphc("predict", model, "bad.csv", "-o", "out.csv").status == 1
    assert "would replace" in graphc("predict", model, "out.csv", "-o", "out.csv").stderr
    assert (tmp_path / "out.csv").read_text() == whole


def test_names_stay_text_in_the_terminal_and_in_csv(spec, tmp_path):
    write_blobs(tmp_path / "blobs.csv", labels=["=1+1", "\x1b[2Jwiped", "[bold]<script>"])
    outcomes = [graphc("train", spec, "-o", "m\x1b[31m"), graphc("inspect", "m\x1b[31m"), graphc("inspect", "\x1b[2J")]
    outcomes.append(graphc("evaluate", "m\x1b[31m", "blobs.csv"))
    assert [outcome.status for outcome in outcomes] == [0, 0, 1, 0]
    assert not any("\x1b" in outcome.stdout + outcome.stderr for outcome in outcomes)
    assert "[bold]<script>" in outcomes[-1].stdout
    predictions = {row["prediction"] for row in rows_of(graphc("predict", "m\x1b[31m", "blobs.csv"))}
    assert "'=1+1" in predictions


def test_inspect_gives_a_linear_model_in_the_datas_own_units(tmp_path):
    x = np.random.default_rng(0).normal([1000, -5], [100, 0.01], (64, 2))
    np.savetxt(tmp_path / "t.csv", np.c_[x, x @ [3, 2e4] + 7], delimiter=",", header="a,b,y", comments="")
    train = {"optimizer": {"sgd": 0.1}, "epochs": 100}
    spec, model = write_spec(tmp_path, LINE, data={"train": "t.csv", "target": "y"}, train=train), tmp_path / "m"
    assert graphc("train", spec, "-o", model).status == 0
    report = graphc("inspect", model, "--json").json
    assert (report["data"], report["rows"], report["epochs"]) == ("t.csv", 64, 100)
    assert report["linear"]["coefficients"] == {"a": pytest.approx([3], rel=1e-4), "b": pytest.approx([2e4], rel=1e-4)}
    assert report["linear"]["intercept"] == pytest.approx([7], abs=1)
    assert "(intercept)" in graphc("inspect", model).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["train"], 2, "Missing argument"),
        (["train", "net.yaml", "--set", "epochs"], 2, "KEY=VALUE"),
        (["train", "absent.yaml"], 1, "absent.yaml"),
        (["evaluate", "net.yaml", "blobs.csv"], 1, "a spec, not a trained model"),
        (["predict", "blobs.csv", "blobs.csv"], 1, "not a graphc model"),
    ],
)
def test_mistakes_get_a_message_and_their_exit_status(spec, arguments, status, message):
    outcome = graphc(*arguments)
    assert (outcome.status, outcome.stdout) == (status, "")
    assert message in outcome.stderr


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "graphc", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "predict" in done.stdout
    assert imported.isdisjoint(["numpy", "rich", "yaml", "numba"])
