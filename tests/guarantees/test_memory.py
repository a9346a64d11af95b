"""Under a cap of 2 GB, whatever cannot fit is refused with the limit's name, before anything is compiled."""

import sys

import numpy as np
import pytest

import graphc as gc
from graphc_runtime.system.resources import cgroup_memory
from support import jobs

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import graphc as gc

def model(shape, *layers):
    net = gc.Input("x", shape=shape)
    for layer in layers:
        net = net >> layer
    return gc.Model(net)

def fit(model, x, **keys):
    model.fit(x, np.zeros(len(x), "f"), loss="mean_squared_error", progress=False, **keys)

def rows(*shape, dtype="f"):
    return np.broadcast_to(np.ones((), dtype), shape)

try:
    {attempt}
except gc.GraphcError as error:
    print(error)
assert "numba" not in sys.modules
"""
ATTEMPTS = {
    "as float32": "fit(model([1000], gc.Dense(1)), rows(600_000, 1000, dtype='d'))",
    "the model's 900,000,000 parameters": "model([30_000], gc.Dense(30_000, use_bias=False)).params",
    "training 100,020,001 parameters": "fit(model([10_000], gc.Dense(10_000), gc.Dense(1)), rows(4, 10_000))",
    "a batch of 100,000 rows": (
        "fit(model([2], gc.Dense(9000), gc.BatchNorm(), gc.Dense(1)), rows(200_000, 2), batch_size=100_000)"
    ),
    "running this network": (
        "model([1000, 1000, 1], gc.Conv(900), gc.Conv(900), gc.GlobalAvgPool()).predict(rows(1, 1000, 1000, 1))"
    ),
    "the result for 100,000 rows": "model([2], gc.Dense(9000)).predict(np.ones((100_000, 2), 'f'))",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
@pytest.mark.parametrize("cause", ATTEMPTS)
def test_what_cannot_fit_is_refused_by_name(cause):
    message = jobs.finish(jobs.start(CAPPED.format(attempt=ATTEMPTS[cause]), OPENBLAS_NUM_THREADS=1))
    assert cause in message
    assert "the limit here is 2.0 GB (`ulimit -v`)" in message


@pytest.mark.parametrize(
    ("group", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")]
)
def test_a_containers_limit_is_found_on_any_group_above(tmp_path, group, file):
    for name, text in {"proc/self/cgroup": group, f"sys/fs/cgroup/{file}": "5000"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_memory(tmp_path) == 5000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_the_mistakes_among_many_classes_are_counted_without_their_square(tmp_path):
    model = gc.Model(gc.Input("x", shape=[1]) >> gc.Dense(50_000, activation="softmax"))
    model.params["dense_0"]["bias"][49_999] = 1
    model.save(tmp_path / "m")
    np.savez(tmp_path / "rows.npz", x=np.zeros((6, 1), "f"), y=[49_998, 7, 49_998, 49_999, 49_998, 7])
    arguments = ["evaluate", str(tmp_path / "m"), str(tmp_path / "rows.npz")]
    code = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))"
    shown = jobs.finish(jobs.start(f"{code}; from graphc.commands import main; main({arguments})"))
    assert shown.split()[-9:] == ["actual", "predicted", "rows", "49998", "49999", "3", "7", "49999", "2"]
