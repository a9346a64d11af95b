"""What a command writes costs no data and no other run's work, and is what its name says."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from graphc.fitting.training import Training
from graphc_runtime.system import locks
from support import jobs
from support.commands import graphc
from support.models import CLASSIFIER, bits, blobs, fit, write_blobs, write_spec


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("far").mkdir()
    for seed, name in enumerate(["far/train.csv", "far/test.csv", "far/other.csv", "new.csv"]):
        write_blobs(Path(name), seed=seed)
    write_spec(Path("far"), CLASSIFIER, data={"train": "train.csv", "test": "test.csv", "target": "kind"})
    assert graphc("train", "far/net.yaml", "--data", "far/other.csv", "-o", "m").status == 0


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(*arguments):
    before, outcome = everything(), graphc(*arguments)
    assert (outcome.status, everything()) == (1, before)
    return outcome.stderr


@pytest.mark.parametrize("data", ["far/other.csv", "far/train.csv", "far/test.csv"])
def test_predictions_replace_no_data_wherever_it_has_gone(data):
    assert "would replace" in refusal("predict", "m", "new.csv", "-o", data)
    assert "would replace" in refusal("predict", "m", "new.csv", "-o", Path(data).rename("moved.csv"))


def test_predictions_replace_no_data_that_came_as_a_frame_or_arrays():
    fit(model := gc.load("far/net.yaml"), pd.read_csv("far/other.csv"))
    model.save("m")
    with Path("arrays").open("wb") as file:
        np.save(file, blobs()[0])
    for data in ("far/other.csv", "arrays"):
        assert "would replace" in refusal("predict", "m", "new.csv", "-o", data)
    assert "would replace" in refusal("predict", "m", "new.csv", shutil.copy("far/other.csv", "."), "-o", "far")


def test_earlier_predictions_are_replaced_unless_the_model_learned_from_them():
    keep = [word for name in ("a", "b", "c", "d", "kind") for word in ("--keep", name)]
    for options in ([], keep, keep):
        assert graphc("predict", "m", "new.csv", "-o", "out.csv", *options).status == 0
    assert (
        graphc("train", "far/net.yaml", "--data", "out.csv", "--set", "data.features=[a,b,c,d]", "-o", "m").status == 0
    )
    assert "would replace" in refusal("predict", "m", "new.csv", "-o", "out.csv", *keep)


@pytest.mark.parametrize("target", ["far/other.csv", "far/net.yaml"])
@pytest.mark.parametrize(
    "command",
    [
        "predict m new.csv -o link.csv",
        "report m -o link.html",
        "export m -o link.onnx",
        "train far/net.yaml -o link.safetensors",
        "sweep far/net.yaml -o link.safetensors",
    ],
)
def test_no_output_reaches_an_input_through_a_link(command, target):
    Path(command.split()[-1]).symlink_to(target)
    assert "link." in (message := refusal(*command.split())) or target in message


def test_a_spec_replaces_neither_data_nor_a_model():
    for path in ("far/other.csv", "m"):
        assert path in refusal("init", "new.csv", "--target", "kind", "-o", path, "--force")


def test_the_model_that_a_run_starts_from_is_kept():
    donor = Path("m").read_bytes()
    assert graphc("train", "far/net.yaml", "--set", "train.init_from=../m", "-o", "m").status == 0
    assert Path("m.1").read_bytes() == donor != Path("m").read_bytes()


@pytest.mark.parametrize(
    ("command", "suffix"),
    [
        ("export m -o a.tflite", ".onnx"),
        ("export m -o a.onnx.xyz", ".onnx"),
        ("predict m new.csv -o a.feather", ".csv"),
        ("train far/net.yaml -o a.pt", ".safetensors"),
        ("init new.csv --target kind -o a.json", ".yaml"),
    ],
)
def test_a_name_of_another_format_is_refused(command, suffix):
    assert f"would misname; end it in {suffix}" in refusal(*command.split())


def during_training(monkeypatch, action):
    """Calls it once, when the next run has trained and is about to save."""
    scores = Training.scores

    def interrupted(training):
        monkeypatch.setattr(Training, "scores", scores)
        action()
        return scores(training)

    monkeypatch.setattr(Training, "scores", interrupted)


def test_two_runs_at_once_keep_both_models_and_both_checkpoints(monkeypatch):
    command = ["train", "far/net.yaml", "--set"]
    assert graphc(*command, "train.epochs=1").status == 0
    during_training(monkeypatch, lambda: graphc(*command, "train.epochs=3"))
    assert graphc(*command, "train.epochs=2").status == 0
    names = ["net.2.safetensors", "net.safetensors", "net.1.safetensors"]
    assert [gc.load(name).history.epochs for name in names] == [1, 2, 3]
    assert [bits(gc.load(f"{name}.checkpoint")) for name in names[1:]] == [bits(gc.load(name)) for name in names[1:]]
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("second", ["train", "sweep"])
def test_a_second_run_to_one_name_is_refused(second, monkeypatch):
    messages = []
    during_training(monkeypatch, lambda: messages.append(refusal(second, "far/net.yaml", "-o", "./m")))
    assert graphc("train", "far/net.yaml", "-o", "m").status == 0
    assert "another run is writing m" in messages[0]
    assert graphc("train", "far/net.yaml", "-o", "m", "--resume", "--set", "train.epochs=11").status == 0


def test_a_checkpoint_serves_one_fit_at_a_time():
    with locks.locked(Path("run")), pytest.raises(gc.GraphcError, match="another run is writing run"):
        fit(gc.load("far/net.yaml"), checkpoint="run")


def test_a_killed_runs_claim_ends_with_it():
    code = "from graphc_runtime.system.locks import locked\nwith locked(Path('m')): os.kill(os.getpid(), 9)"
    jobs.start(code).communicate(timeout=240)
    assert list(Path().glob(".*"))
    assert graphc("train", "far/net.yaml", "-o", "m").status == 0
    assert not list(Path().glob(".*"))
