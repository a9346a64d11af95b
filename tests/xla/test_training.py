"""The trainer on XLA, against the native path. It runs on a GPU where there is one."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import graphc as gc
from graphc.xla import compiling, engine
from graphc_compiler.objective import optimizer
from graphc_runtime.errors import GraphcError
from graphc_runtime.trainer import loop
from graphc_runtime.xla import residence
from graphc_runtime.xla.devices import Devices, default_devices
from support.commands import graphc
from support.models import CLASSIFIER, blobs, classifier, fit, line, plane, write_blobs, write_spec

RNG = np.random.default_rng(0)


def images():
    x = gc.Input("x", shape=[12, 12, 3]) >> gc.Conv(8, padding="same") >> gc.BatchNorm() >> gc.Activation("tanh")
    return gc.Model(x >> gc.MaxPool(2) >> gc.Dropout(0.1) >> gc.Flatten() >> gc.Dense(3))


def texts():
    x = gc.Input("x", shape=[9], dtype="int32", padded=True) >> gc.Embedding(8, vocab_size=20)
    return gc.Model(x >> gc.Attention(heads=2) >> gc.LayerNorm() >> gc.LSTM(6) >> gc.Dense(3))


LABELS = RNG.integers(3, size=100)
JOBS = {
    "table": (classifier, *blobs()),
    "images": (images, RNG.integers(256, size=(100, 12, 12, 3), dtype=np.uint8), LABELS),
    "texts": (texts, RNG.integers(1, 20, (100, 9)) * (np.arange(9) < RNG.integers(1, 10, (100, 1))), LABELS),
}


def assert_same_weights(one, other, tolerance=1e-4):
    for node, arrays in one.params.items():
        for name, array in arrays.items():
            np.testing.assert_allclose(other.params[node][name], array, 0, tolerance, err_msg=f"{node}.{name}")


def on_both(make, *data, **keys):
    """Checks that the weights and the histories agree, and gives the model from XLA."""
    native, xla = make(), make()
    histories = fit(native, *data, **keys), fit(xla, *data, device="xla", **keys)
    assert_same_weights(native, xla)
    assert histories[0].keys() == histories[1].keys()
    for name in histories[0]:
        np.testing.assert_allclose(histories[1][name], histories[0][name], 1e-3, 1e-6, err_msg=name)
    return xla


def in_new_process(code, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(Path(__file__).parent)])} | environment
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("job", JOBS)
def test_twenty_steps_of_sgd_agree_with_the_native_path(job):
    make, x, y = JOBS[job]
    model = on_both(make, x, y, optimizer={"sgd": 0.05}, batch_size=18, epochs=4, validation=0.15)
    np.testing.assert_allclose(model.predict(x, device="xla"), model.predict(x), 1e-4, 1e-5)
    assert model.evaluate(x, y, device="xla") == pytest.approx(model.evaluate(x, y), 1e-4)
    assert (model.predict_labels(x[:7], device="xla") == model.predict_labels(x[:7])).all()


@pytest.mark.parametrize("name", [each.kind for each in optimizer.built_in.values()])
def test_every_optimizer(name):
    on_both(line, *plane(), optimizer=name, epochs=3, clip_norm=0.5, schedule="cosine")


def test_weights_of_rows_and_metrics_that_keep_every_row():
    x, y = blobs()

    def make():
        return gc.Model(gc.Input("x", shape=[4]) >> gc.Dense(1, activation="sigmoid"))

    on_both(make, x, y == 1, sample_weight=1 + y, metrics=["auc", "f1"], class_weights="balanced", steps_per_epoch=7)


def test_early_stopping_keeps_the_best_weights():
    model = on_both(classifier, *blobs(), optimizer={"sgd": 0.9}, validation=0.3, early_stopping=2, epochs=50)
    assert 0 < model.history.best_epoch < model.history.epochs < 50


def test_an_ensemble_of_averaged_weights():
    native, xla, (x, y) = classifier(), classifier(), blobs(200)
    keys = {"members": 3, "average": True, "calibrate": True, "early_stopping": 2, "optimizer": "sgd", "epochs": 5}
    histories = fit(native, x, y, **keys), fit(xla, x, y, device="xla", **keys)
    np.testing.assert_allclose(histories[1]["val_loss"], histories[0]["val_loss"], 1e-3)
    for pair in zip(native.members, xla.members, strict=True):
        assert_same_weights(*pair)
    np.testing.assert_allclose(xla.predict(x, device="xla"), native.predict(x), 0, 1e-4)


def test_a_callback_reads_and_writes_the_live_weights():
    def trained(device):
        model, seen = line(), []
        kernel = model.params["dense_0"]["kernel"]

        def halve(epoch, scores):
            seen.append(kernel.copy())
            kernel[...] /= 2

        fit(model, *plane(), epochs=3, callbacks=[halve], device=device, optimizer="sgd")
        return seen

    np.testing.assert_allclose(trained("xla"), trained("cpu"), 1e-4)


def test_changes_to_weights_and_data_after_a_fit_are_seen():
    model, (x, y) = line(), plane()
    fit(model, x, y, epochs=1, device="xla")
    model.predict(x, device="xla")
    model.params["dense_0"]["kernel"][0] += 1
    x[:] = x[::-1].copy()
    np.testing.assert_allclose(model.predict(x, device="xla"), model.predict(x), 1e-5, 1e-6)


def test_weights_and_data_cross_to_the_device_once(monkeypatch):
    sent, device_put = [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda x, *rest, **keys: sent.append(x) or device_put(x, *rest, **keys))
    fit(classifier(), *blobs(), epochs=20, validation=0.2, device="xla")
    from_host = [x for x in sent if any(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(x))]
    assert len(from_host) == 3  # the weights, the moments and the data


@pytest.mark.parametrize("job", ["table", "images"])
def test_data_that_does_not_fit_streams(job, monkeypatch):
    make, x, y = JOBS[job]
    monkeypatch.setattr(residence, "MOST_MEMORY_FOR_DATA", 0)
    monkeypatch.setattr(engine, "BYTES_PER_BLOCK", 40 * x[0].nbytes)
    on_both(make, x, y, optimizer="sgd", batch_size=12, epochs=2, validation=0.1)


@pytest.mark.parametrize(("first", "second"), [("cpu", "xla"), ("xla", "cpu")])
def test_a_run_stopped_by_ctrl_c_goes_on_with_the_other_device(first, second, tmp_path, monkeypatch):
    whole, stopped, resumed, (x, y) = classifier(), classifier(), classifier(), blobs()
    fit(whole, x, y, epochs=6)
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 0)  # so that it stops within an epoch
    take_steps = loop.TrainingRun._take_steps

    def interrupted(run):
        if run.steps == 9:
            signal.raise_signal(signal.SIGINT)
        return take_steps(run)

    monkeypatch.setattr(loop.TrainingRun, "_take_steps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(stopped, x, y, epochs=6, device=first, checkpoint=tmp_path / "run.checkpoint")
    fit(resumed, x, y, epochs=6, device=second, checkpoint=tmp_path / "run.checkpoint", resume=True)
    assert_same_weights(whole, resumed)
    assert resumed.history["loss"] == pytest.approx(whole.history["loss"], 1e-4)


def test_ctrl_c_in_the_middle_of_a_call_keeps_its_weights(monkeypatch):
    native, xla, replace = line(), line(), residence.Mirror.replace
    fit(native, *plane(), epochs=1, steps_per_epoch=1)
    monkeypatch.setattr(
        residence.Mirror, "replace", lambda *given: signal.raise_signal(signal.SIGINT) or replace(*given)
    )
    with pytest.raises(KeyboardInterrupt):
        fit(xla, *plane(), device="xla")
    assert_same_weights(native, xla, 1e-6)


def test_divergence_and_bad_rows_get_the_same_messages():
    def messages(device):
        model, (x, y) = classifier(), blobs()
        with pytest.raises(GraphcError) as diverged:
            fit(line(), *plane(), optimizer={"sgd": 1e3}, device=device)
        fit(model, x, y, epochs=1)
        x[41, 2] = -np.inf
        with pytest.raises(GraphcError) as bad_row:
            model.predict(x, device=device)
        return str(diverged.value), str(bad_row.value)

    assert messages("xla") == messages("cpu")


def test_the_commands(tmp_path):
    data, model = write_blobs(tmp_path / "blobs.csv"), tmp_path / "model.safetensors"
    spec = write_spec(tmp_path, CLASSIFIER, data={"train": "blobs.csv", "target": "kind"}, train={"device": "xla"})
    trained = graphc("train", spec, "-o", model)
    assert f"training on {default_devices()}" in trained.stdout + trained.stderr
    native = graphc("evaluate", model, data, "--json").scores
    assert graphc("evaluate", model, data, "--json", "--device", "xla").scores == pytest.approx(native, 1e-4)
    labels = [
        [row.split(",")[0] for row in graphc("predict", model, data, "--device", device).stdout.splitlines()]
        for device in ("cpu", "xla")
    ]
    assert len(labels[0]) == 101
    assert labels[0] == labels[1]
    assert "--set train.device=cpu" in graphc("profile", spec).stderr
    in_new_process(
        f"import sys, graphc; graphc.load({str(model)!r}).predict({str(data)!r}); assert 'jax' not in sys.modules"
    )


def test_a_sweep_and_its_ensemble():
    x, y = blobs()
    keys = {"over": {"train.batch_size": [10, 40]}, "seeds": 2, "validation": 0.2, "epochs": 2, "progress": False}
    best = gc.sweep(classifier(), x, y, device="xla", **keys).best
    np.testing.assert_allclose(best.predict(x, device="xla"), best.predict(x), 1e-4, 1e-6)
    assert len(best.members) == 2
    assert best.spec.train["device"] == "xla"


def test_several_devices_share_each_batch():
    code = """
import test_training as tests
assert len(tests.default_devices().all) == 3
for job in tests.JOBS:
    tests.test_twenty_steps_of_sgd_agree_with_the_native_path(job)
tests.test_weights_of_rows_and_metrics_that_keep_every_row()
model = tests.classifier()
tests.fit(model, *tests.blobs(), batch_size=32, device="xla")
engines = [each for each in model._state.programs._cache.values() if isinstance(each, tests.engine.XlaEngine)]
(program,) = engines[0]._programs.values()
assert "all-reduce" in program.as_text() and "f32[11,8]" in program.as_text()
"""
    in_new_process(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="3")


def test_a_second_run_takes_its_programs_from_the_cache(monkeypatch):
    first, second = classifier(), classifier()
    fit(first, *blobs(77), device="xla")
    monkeypatch.setattr(compiling, "lowered", None)
    fit(second, *blobs(77), device="xla")
    assert_same_weights(first, second, 1e-6)


def test_the_settings_of_jax_change_no_result():
    with jax.enable_x64(True), jax.default_matmul_precision("bfloat16"), jax.numpy_dtype_promotion("strict"):
        on_both(classifier, *blobs(61))


def test_gpu_without_one_is_an_error_that_says_what_to_install():
    code = """
import test_training as tests
try:
    tests.fit(tests.line(), *tests.plane(), device="gpu")
except tests.GraphcError as error:
    print(error)
"""
    assert re.search(r"finds no GPU.*\n.*install.*\[gpu\]", in_new_process(code, JAX_PLATFORMS="cpu").stdout)


def test_a_batch_that_does_not_fit_gets_a_size_that_does(monkeypatch):
    def wide():
        return gc.Model(gc.Input("x", shape=[2]) >> gc.Dense(4096, activation="tanh") >> gc.Dense(1))

    monkeypatch.setattr(Devices, "free_memory", lambda self: 10**8)
    x, y = plane(20_000)
    with pytest.raises(GraphcError, match="a batch of 20,000 rows does not fit in the memory") as error:
        fit(wide(), x, y, batch_size="full", device="xla")
    size = int(re.search(r"batch_size: (\d+)", str(error.value))[1])
    assert size >= 256
    fit(model := wide(), x, y, batch_size=size, epochs=1, device="xla")
    np.testing.assert_allclose(model.predict(x, device="xla"), model.predict(x), 1e-3, 1e-4)
