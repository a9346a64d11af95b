"""Two real ranks on this machine, against one process."""

import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from graphc.engine import Engine
from graphc_compiler.ir import Function
from graphc_compiler.layers.scope import layer
from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.system import cores
from graphc_runtime.trainer.shards import Shard
from support import penalties
from support.commands import graphc
from support.models import CLASSIFIER, blobs, write_spec
from support.sweeps import wait_for
from support.texts import tagged_texts

MPIEXEC = [Path(sys.executable).with_name("mpiexec"), "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
LOCAL = {"FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo", "UCX_TLS": "self,sm"}
# Each rank leaves its process id behind, for a test that ends it.
RANK = """
import os, pathlib, graphc.commands
pathlib.Path("rank" + os.environ["PMI_RANK"]).write_text(str(os.getpid()))
if os.environ["PMI_RANK"] == "1":
    {fault}
graphc.commands.main()
"""


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def project(nodes=CLASSIFIER, rows=100, data=(), **sections):
    x, y = blobs(rows)
    for name, array in {"x": x, "y": y.astype(np.int32), "size": x[:, :1] * 2}.items():
        np.save(f"{name}.npy", array)
    return write_spec(Path(), nodes, data={"train": {"x": "x.npy", "target": "y.npy"}, **dict(data)}, **sections)


def launch(spec, *options, fault="pass"):
    script = RANK.format(fault=fault)
    command = [*MPIEXEC, "-n", "2", sys.executable, "-c", script, "train", spec, "--distributed", "--json", *options]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | LOCAL, text=True, **pipes)


def together(spec, *options, **keys):
    process = launch(spec, *options, **keys)
    stdout, stderr = process.communicate(timeout=600)
    return process.returncode, stdout, stderr


def assert_matches_one_process(spec, *options):
    status, stdout, stderr = together(spec, *options)
    assert status == 0, stderr
    shared, alone = json.loads(stdout), graphc("train", spec, "-o", "alone.safetensors", "--json").json
    for part in shared.keys() & {"train", "validation"}:
        assert shared[part] == pytest.approx(alone[part], rel=1e-4)
    ours, theirs = gc.load(shared["model"]), gc.load(alone["model"])
    np.testing.assert_allclose(ours.history["loss"], theirs.history["loss"], rtol=1e-4)
    for node, arrays in theirs.params.items():
        for name, array in arrays.items():
            np.testing.assert_allclose(ours.params[node][name], array, atol=1e-4)


@pytest.mark.parametrize("rows", [104, 122], ids=["a last batch for one rank", "an uneven last batch"])
def test_two_ranks_match_one_process(rows):
    train = {"batch_size": 33, "epochs": 4, "optimizer": {"adam": 0.01}, "early_stopping": 3}
    train |= {"average": True, "calibrate": True} if rows == 122 else {}
    assert_matches_one_process(project(rows=rows + 10, data={"validation": 10}, train=train))


def test_weighted_losses_penalties_and_clipping_are_those_of_the_whole_batch():
    nodes = [
        {"input": {"name": "x", "shape": [4]}},
        {"dense": {"name": "hidden", "units": 8, "activation": "tanh", "l2": 0.01}},
        {"dense": {"name": "kind", "units": 3, "activation": "softmax"}},
        {"dense": {"name": "size", "units": 1, "from": "hidden"}},
    ]
    data = {"train": {"x": "x.npy", "kind": "y.npy", "size": "size.npy"}}
    train = {"epochs": 3, "optimizer": {"sgd": {"learning_rate": 0.1, "momentum": 0.9}}, "clip_norm": 2}
    train |= {"class_weights": [1, 5, 0.2], "losses": {"size": {"weight": 0.3}}, "schedule": "cosine"}
    assert_matches_one_process(project(nodes, data=data, outputs=["kind", "size"], train=train))


@pytest.mark.parametrize("keys", [{}, {"class_weights": "balanced"}])
def test_row_weights_and_groups_hold_on_every_rank(keys):
    np.save("w.npy", np.arange(100) % 4)
    np.save("site.npy", np.arange(100) % 9)
    files = {"x": "x.npy", "target": "y.npy", "w": "w.npy", "site": "site.npy"}
    data = {"train": files, "weight": "w", "group": "site", "validation": 0.2}
    assert_matches_one_process(project(data=data, train={"epochs": 3, "optimizer": {"sgd": 0.1}, **keys}))


def test_penalties_of_activations_are_those_of_the_whole_batch(monkeypatch):
    monkeypatch.setattr(layer, "kinds", dict(layer.kinds))
    layer("penalized")(penalties.Penalized)
    setup = "import support.penalties; graphc.layer('penalized')(support.penalties.Penalized)"
    monkeypatch.setattr(sys.modules[__name__], "RANK", RANK.replace("pathlib.Path(", f"{setup}\npathlib.Path("))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    train = {"epochs": 2, "batch_size": 33, "optimizer": {"sgd": 0.1}, "loss": "categorical_cross_entropy"}
    assert_matches_one_process(project(penalties.nodes("all"), rows=104, train=train))


def test_padded_steps_count_for_nothing_on_any_rank():
    nodes = [{"input": {"name": "x", "dtype": "int32", "padded": True}}, {"embedding": 4}, {"dense": 3}, "softmax"]
    train = {"epochs": 2, "batch_size": 16, "optimizer": {"sgd": 1}, "metrics": ["f1", "auc"]}
    spec, (x, labels) = project(nodes, data={"validation": 10}, train=train), tagged_texts()
    np.save("x.npy", x)
    np.save("y.npy", np.where(x > 0, labels, -100))
    assert_matches_one_process(spec)


def test_batch_norm_averages_the_statistics_of_the_shares():
    nodes = [CLASSIFIER[0], "batch_norm", {"dense": 3}, "softmax"]
    status, _, stderr = together(project(nodes, rows=41, train={"batch_size": "full", "epochs": 1}))
    assert status == 0, stderr
    x, state = np.load("x.npy"), gc.load("net.safetensors").params["batch_norm_0"]
    np.testing.assert_allclose(state["mean"], x.mean(0), rtol=1e-5)
    np.testing.assert_allclose(
        state["variance"], (21 * x[:21].var(0, ddof=1) + 20 * x[21:].var(0, ddof=1)) / 41, rtol=1e-5
    )


def test_a_rank_that_dies_ends_the_job_and_resume_goes_on():
    spec, checkpoint = project(train={"batch_size": 33}), Path("net.safetensors.checkpoint")
    process = launch(spec, "--set", "train.epochs=10000000")
    wait_for(lambda: checkpoint.exists() or process.poll() is not None)
    os.kill(int(Path("rank1").read_text()), signal.SIGKILL)
    process.communicate(timeout=600)
    assert process.returncode != 0
    assert not Path("net.safetensors").exists()

    with model_file.read(checkpoint, "checkpoint") as (saved, _):
        options = ["--set", f"train.epochs={saved['steps'] // 4 + 3}", "--resume"]
    Path("copy.safetensors.checkpoint").write_bytes(checkpoint.read_bytes())
    status, stdout, stderr = together(spec, *options)
    assert (status, "resuming after step" in stderr) == (0, True), stderr
    alone = graphc("train", spec, *options, "-o", "copy.safetensors", "--json").json
    assert json.loads(stdout)["train"] == pytest.approx(alone["train"], rel=1e-3)


@pytest.mark.parametrize(
    ("override", "message"),
    [("train.batch_size=1", "too small for 2 ranks"), ("train.optimizer.learning_rate=1e38", "NaN or infinity")],
)
def test_a_failure_is_reported_once(override, message):
    status, _, stderr = together(project(train={"batch_size": 33}), "--set", override)
    assert (status, stderr.count(message), "Traceback" in stderr) == (1, 1, False), stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.chdir('..')", "on rank 1:"),
        ("import sys; sys.argv += ['--set', 'train.seed=1']", "rank 1 has another spec or other data"),
        ("import graphc.fitting.distributed as d; d.Shard.batches_at = lambda *_: 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_fault_of_one_rank_leaves_none_waiting(fault, message):
    status, _, stderr = together(project(train={"batch_size": 33}), fault=fault)
    assert (status != 0, message in stderr) == (True, True), stderr
    assert not Path("net.safetensors").exists()


@pytest.mark.parametrize("seed", range(30))
def test_the_shares_of_a_step_make_up_its_batch(seed):
    random, engine = np.random.default_rng(seed), Engine(Function(), Store({}))
    ranks = int(random.integers(1, 6))
    size = int(random.integers(ranks, 20))
    whole = Batches(random.permutation(100).astype(np.int32)[: random.integers(size, 60)], size, bool(seed % 4), seed)
    shares = [Shard(whole, rank, ranks, engine.order_of) for rank in range(ranks)]
    for step in range(3 * whole.per_pass):
        parts = [engine.rows_of(own, step) for share in shares if (own := share.batches_at(step))]
        np.testing.assert_array_equal(np.concatenate(parts), engine.rows_of(whole, step))


@pytest.mark.parametrize(
    ("allowed", "quota", "limit", "expected"),
    [
        ([range(8), range(8, 16)], math.inf, "", [8, 8]),
        ([range(16)] * 2, math.inf, "", [8, 8]),
        ([range(6)] * 3 + [range(6, 12)], math.inf, "", [2, 2, 2, 6]),
        ([range(16)] * 2, math.inf, "4", [4, 4]),
        ([range(8), range(8, 16)], 6, "", [3, 3]),
        ([range(1)] * 2, math.inf, "", [1, 1]),
    ],
)
def test_ranks_divide_only_the_cores_that_they_have_in_common(allowed, quota, limit, expected, monkeypatch):
    monkeypatch.setattr(cores, "cgroup_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    everyones = list(map(set, allowed))
    assert [cores.share_of_cores(own, everyones) for own in everyones] == expected
