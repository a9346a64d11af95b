"""`train.log`, as TensorBoard's and MLflow's own readers see it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphc as gc
from graphc.tracking.mlflow_log import MlflowClient  # imported with its telemetry off
from graphc.tracking.tensorboard_log import TensorBoardLog
from graphc_runtime.errors import GraphcError, GraphcWarning
from support.commands import graphc

SPEC = """
name: flowers
nodes: [input, {dense: 3}, softmax]
data: {dataset: iris, validation: 30}
train: {epochs: 3, optimizer: {sgd: 0.1}}
"""
BOTH = ["--set", "train.log.tensorboard=runs", "--set", "train.log.mlflow=tracked"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(SPEC)


def train(*options):
    outcome = graphc("train", "spec.yaml", "-o", "model.safetensors", *options)
    assert outcome.status == 0, outcome.stderr
    return outcome


def boards(root="runs"):
    readers = [EventAccumulator(str(folder)).Reload() for folder in sorted(Path(root).iterdir())]
    return [{tag: [(e.step, e.value) for e in each.Scalars(tag)] for tag in each.Tags()["scalars"]} for each in readers]


def mlflow_runs(experiment="flowers"):
    client = MlflowClient(f"sqlite:///{Path('tracked/mlflow.db').absolute()}")
    return [
        (run, {name: [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, name)] for name in names})
        for run in client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        for names in [run.data.metrics]
    ]


def curves(history):
    return {name: [(n, pytest.approx(x)) for n, x in enumerate(values, 1)] for name, values in history.items()}


def test_a_run_is_logged_and_continued():
    train(*BOTH)
    train(*BOTH, "--resume", "--set", "train.epochs=5")
    history = gc.load("model.safetensors").history
    [(run, scores)] = mlflow_runs()
    assert history.epochs == 5 and "val_accuracy" in history
    assert boards() == [scores_of_both := curves(history)] and scores == scores_of_both
    assert run.info.status == "FINISHED" and run.data.tags["resumed.train.epochs"] == "5"
    assert {"data.dataset": "iris", "train.epochs": "3", "nodes.dense_0.dense.units": "3"}.items() <= (
        run.data.params.items()
    )
    assert {path.name for path in Path().iterdir() if path.is_dir()} == {"runs", "tracked"}

    train("--resume", "--set", "train.epochs=6", "--set", "train.log.tensorboard=elsewhere")
    assert boards("elsewhere") == [curves(gc.load("model.safetensors").history)]


def test_epochs_logged_after_the_last_checkpoint_are_not_repeated():
    train(*BOTH)
    earlier = Path("model.safetensors.checkpoint").read_bytes()
    train(*BOTH, "--resume", "--set", "train.epochs=5")
    Path("model.safetensors.checkpoint").write_bytes(earlier)
    train(*BOTH, "--resume", "--set", "train.epochs=7")
    assert [step for step, _ in boards()[0]["loss"]] == list(range(1, 8))
    assert mlflow_runs()[0][1] == curves(gc.load("model.safetensors").history)


def test_fit_logs_an_interrupted_run():
    def interrupt(epoch, scores):
        if epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gc.load("spec.yaml").fit(log={"mlflow": Path("tracked"), "experiment": "mine"}, callbacks=[interrupt])
    [(run, scores)] = mlflow_runs("mine")
    assert run.info.status == "KILLED" and len(scores["loss"]) == 2


def test_a_stored_model_does_not_log():
    model = gc.load("spec.yaml", {"train.log.tensorboard": "private-place"})
    model.fit(checkpoint="run.checkpoint")
    model.save("model.safetensors")
    for stored in (Path("model.safetensors").read_bytes(), Path("run.checkpoint").read_bytes(), pickle.dumps(model)):
        assert b"private-place" not in stored
    gc.load("model.safetensors").fit()
    assert len(boards("private-place")) == 1
    gc.load("model.safetensors", {"train.log.tensorboard": "private-place"}).fit()
    assert len(boards("private-place")) == 2


@pytest.mark.parametrize("key", ["tensorboard", "mlflow"])
def test_a_place_that_cannot_be_written_does_not_stop_training(key):
    with pytest.warns(GraphcWarning, match=f"`train.log.{key}` failed"):
        assert gc.load("spec.yaml").fit(log={key: "spec.yaml/inside"}).epochs == 3


def test_a_failure_midway_spares_the_other_log(monkeypatch):
    def fail(self, epochs):
        raise OSError("the disk is full")

    monkeypatch.setattr(TensorBoardLog, "write", fail)
    with pytest.warns(GraphcWarning, match="the disk is full") as caught:
        history = gc.load("spec.yaml").fit(log={"tensorboard": "runs", "mlflow": "tracked"})
    assert sum("disk" in str(each.message) for each in caught) == 1 and mlflow_runs()[0][1] == curves(history)


@pytest.mark.parametrize("key", ["tensorboard", "mlflow"])
def test_a_missing_package_says_what_to_install(key, monkeypatch):
    monkeypatch.delitem(sys.modules, f"graphc.tracking.{key}_log")
    for name in [name for name in sys.modules if name.partition(".")[0] == key]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(GraphcError, match=rf"(?s)needs the `{key}` package.*install.*\[{key}\]"):
        gc.load("spec.yaml").fit(log={key: "runs"})


def test_mlflow_reaches_for_no_network():
    """In a bare environment, since MLflow turns its telemetry off under pytest and in CI."""
    script = """
import sys
attempts = []
def refuse(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        attempts.append(arguments)
        raise OSError("no network")
sys.addaudithook(refuse)
import graphc
graphc.load("spec.yaml").fit(log={"mlflow": "tracked"})
from mlflow.telemetry.client import get_telemetry_client
assert get_telemetry_client() is None and not attempts, attempts
"""
    environment = {name: os.environ[name] for name in ("PATH", "GRAPHC_CACHE")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert len(mlflow_runs()) == 1
