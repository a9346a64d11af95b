import os
import re
import signal
import subprocess
import sys
import time

import pytest

import graphc as gc
from graphc_runtime.trainer import checkpoints, loop
from support.commands import graphc
from support.models import CLASSIFIER, bits, blobs, classifier, fit, write_blobs, write_spec

KEYS = [
    {"schedule": {"cosine": {"steps": 30, "warmup": 3}}, "record": ["dense_1.bias"]},
    {"schedule": {"reduce_on_plateau": {"patience": 0, "min_delta": 1}}, "validation": 0.2},
    {"early_stopping": {"patience": 3, "min_delta": 1}, "validation": 0.2},
]


def saved(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("keys", KEYS)
def test_more_epochs_after_a_resume_give_an_unbroken_runs_file(tmp_path, keys):
    unbroken, resumed, checkpoint = classifier(), classifier(), tmp_path / "run.checkpoint"
    fit(unbroken, *blobs(), epochs=6, **keys)
    fit(classifier(), *blobs(), epochs=2, checkpoint=checkpoint, **keys)
    fit(resumed, *blobs(), epochs=6, checkpoint=checkpoint, resume=True, **keys)
    assert saved(resumed, tmp_path / "resumed") == saved(unbroken, tmp_path / "unbroken")


def test_ctrl_c_within_an_epoch_saves_it_as_far_as_it_got(tmp_path, monkeypatch):
    unbroken, resumed, checkpoint = classifier(), classifier(), tmp_path / "run.checkpoint"
    history = fit(unbroken, *blobs(), epochs=3)

    def interrupt(self, run, *_):
        if run.steps == 6:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SECONDS_PER_CALL", 0)
        patch.setattr(checkpoints.Checkpoints, "after_steps", interrupt)
        fit(classifier(), *blobs(), epochs=3, checkpoint=checkpoint)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    epochs = []
    keys = {"checkpoint": checkpoint, "resume": True, "callbacks": [lambda epoch, _: epochs.append(epoch)]}
    assert fit(resumed, *blobs(), epochs=3, **keys) == history
    assert (epochs, bits(resumed)) == ([2, 3], bits(unbroken))


@pytest.mark.parametrize(
    ("seed", "keys", "message"),
    [
        (0, {"optimizer": gc.Adam(0.1)}, "`train.optimizer` changed"),
        (0, {"seed": 1}, "`train.seed` changed"),
        (1, {}, "the data changed"),
        (0, {"epochs": 1}, "already past epoch 1"),
    ],
)
def test_a_changed_run_does_not_resume(tmp_path, seed, keys, message):
    checkpoint = tmp_path / "run.checkpoint"
    fit(classifier(), *blobs(), epochs=2, checkpoint=checkpoint)
    with pytest.raises(gc.GraphcError, match=message):
        fit(classifier(), *blobs(seed=seed), checkpoint=checkpoint, resume=True, **keys)


def test_starting_afresh_keeps_an_unfinished_runs_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_PER_CHECKPOINT", 0)
    checkpoint = tmp_path / "run.checkpoint"
    with pytest.raises(ZeroDivisionError):
        fit(classifier(), *blobs(), checkpoint=checkpoint, callbacks=[lambda epoch, _: 1 / (2 - epoch)])
    unfinished = checkpoint.read_bytes()
    with pytest.warns(gc.GraphcWarning, match="unfinished run"):
        fit(classifier(), *blobs(), checkpoint=checkpoint)
    fit(classifier(), *blobs(), checkpoint=checkpoint)
    assert [path.read_bytes() for path in tmp_path.glob("run.*.checkpoint")] == [unfinished]


@pytest.mark.parametrize("keys", [{}, {"early_stopping": {"monitor": "val_accuracy"}, "record": ["dense_1.bias"]}])
def test_a_checkpoint_loads_as_the_model_of_a_run_that_ended_there(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(checkpoints, "SECONDS_PER_CHECKPOINT", 0)
    monkeypatch.setattr(checkpoints, "MOST_TIME_SAVING", 1e9)
    shorter, checkpoint = classifier(), tmp_path / "run.checkpoint"
    keys = {"validation": 2, "optimizer": gc.Adam(0.1), **keys}
    history = fit(shorter, *blobs(), epochs=4, **keys)
    with pytest.raises(ZeroDivisionError):
        fit(classifier(), *blobs(), checkpoint=checkpoint, callbacks=[lambda epoch, _: 1 / (5 - epoch)], **keys)
    loaded = gc.load(checkpoint)
    assert history.best_epoch != 4
    assert (bits(loaded), loaded.history.metrics) == (bits(shorter), history.metrics)
    assert loaded.evaluate(*blobs()) == shorter.evaluate(*blobs())


def test_a_checkpoint_never_replaces_another_kind_of_file(tmp_path):
    model, path = classifier(), tmp_path / "model.safetensors"
    before = saved(model, path)
    with pytest.raises(gc.GraphcError, match="not a checkpoint"):
        fit(model, *blobs(), checkpoint=path)
    assert path.read_bytes() == before


def test_a_longer_run_warns_that_its_schedule_stretches(tmp_path):
    keys = {"schedule": "cosine", "checkpoint": tmp_path / "run.checkpoint"}
    fit(classifier(), *blobs(), epochs=2, **keys)
    with pytest.warns(gc.GraphcWarning, match="`steps`"):
        fit(classifier(), *blobs(), epochs=4, resume=True, **keys)


@pytest.fixture
def spec(tmp_path):
    write_blobs(tmp_path / "blobs.csv")
    return write_spec(tmp_path, CLASSIFIER, data={"train": "blobs.csv", "target": "kind"})


def test_ctrl_c_exits_130_and_prints_a_command_that_resumes(spec, tmp_path):
    command = [sys.executable, "-m", "graphc", "train", spec.name, "--set", "train.epochs=10000000"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (tmp_path / "net.safetensors.checkpoint").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        messages = process.stderr.read()
    assert process.returncode == 130
    assert messages.endswith("graphc train net.yaml --set train.epochs=10000000 --resume\n")
    assert not (tmp_path / "net.safetensors").exists()


KILLED_RUNS = """
import os, random, signal, sys, time
import graphc.fitting.planning
from graphc.commands import main
from graphc_runtime.trainer import checkpoints, loop

checkpoints.SECONDS_PER_CHECKPOINT, checkpoints.MOST_TIME_SAVING, loop.SECONDS_PER_CALL = 0, 1e9, 0

def train(output, *options, kill_after=None):
    if (child := os.fork()) == 0:
        try:
            main(["train", sys.argv[1], "-o", output, *options])
        except SystemExit as stop:
            os._exit(stop.code)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]

assert train("unbroken") == 0
started = time.perf_counter()
assert train("unbroken") == 0
seconds, expected = time.perf_counter() - started, open("unbroken", "rb").read()
random.seed(0)
for trial in range(int(sys.argv[2])):
    with open(f"{trial}", "wb") as old:
        old.write(expected)
    train(f"{trial}", kill_after=random.uniform(0.3, 1.05) * seconds)
    assert open(f"{trial}", "rb").read() == expected
    os.remove(f"{trial}")
    assert train(f"{trial}", *["--resume"] * os.path.exists(f"{trial}.checkpoint")) == 0
    assert open(f"{trial}", "rb").read() == expected
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the trials fork, so that each need not import graphc again")
def test_after_kill_9_the_old_model_is_whole_and_resuming_gives_the_unbroken_bits(spec, tmp_path):
    trials = os.environ.get("GRAPHC_KILL_TRIALS", "15")
    done = subprocess.run(
        [sys.executable, "-c", KILLED_RUNS, spec, trials], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "resuming after step" in done.stderr


def test_a_variable_may_change_the_epochs_but_not_the_network(tmp_path):
    nodes = [*CLASSIFIER[:2], {"dropout": "$rate"}, *CLASSIFIER[3:]]
    spec = write_spec(tmp_path, nodes, vars={"n": 1, "rate": 0.2}, data={"dataset": "iris"}, train={"epochs": "$n"})
    command = ["train", spec, "-o", tmp_path / "m", "--json"]
    assert graphc(*command).json["epochs"] == 1
    assert graphc(*command, "--resume", "--set", "vars.n=2").json["epochs"] == 2
    assert "`nodes` changed" in graphc(*command, "--resume", "--set", "vars.rate=0.3").stderr


def test_a_run_that_diverges_says_how_to_start_from_its_checkpoint(spec, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_PER_CHECKPOINT", 0)
    command = ["train", spec, "-o", tmp_path / "m.safetensors"]
    failed = graphc(*command, "--set", "train.optimizer={adam: 1e30}")
    restart = re.search("`--set (.*)` starts from it", failed.stderr)[1]
    restarted = graphc("train", spec, "-o", tmp_path / "n.safetensors", "--set", restart, "--set", "train.epochs=0")
    assert "copied from" in restarted.stderr


def test_training_a_fine_tuned_model_further_does_not_start_it_over(spec, tmp_path):
    base, tuned, further = (tmp_path / f"{name}.safetensors" for name in ("base", "tuned", "further"))
    graphc("train", spec, "-o", base)
    graphc("train", spec, "-o", tuned, "--set", f"train.init_from={base}")
    graphc("train", tuned, "-o", further, "--set", "train.epochs=0")
    assert bits(gc.load(further)) == bits(gc.load(tuned)) != bits(gc.load(base))


def test_resume_needs_a_checkpoint(spec, tmp_path):
    outcome = graphc("train", spec, "-o", tmp_path / "m.safetensors", "--resume")
    assert (outcome.status, "no checkpoint" in outcome.stderr) == (1, True)
