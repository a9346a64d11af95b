"""Every built-in layer, in a step of training: the same bits on any number of threads, and no stray access."""

import numpy as np
import pytest

from graphc.engine import Engine
from graphc_compiler.ir import Function
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec import parse_spec
from graphc_runtime.execution import store, workspace
from graphc_runtime.execution.batches import Batches
from support.compiled import descent, random_data, random_store
from support.guards import fenced, fenced_copy
from support.layer_cases import CASES, on, on_text

ROWS = 600
ELEMENTWISE = [*CASES["piecewise"][1:-1], *CASES["smooth"][1:-1], *CASES["softmaxes"][1:-1]]
NETWORKS = {
    "rows": [
        *on([40], {"dense": {"name": "x", "units": 19}}),
        *ELEMENTWISE,
        {"concatenate": {"from": [next(iter(node)) for node in ELEMENTWISE]}},
        {"dense": {"name": "a", "units": 9}},
        {"dropout": {"name": "b", "rate": 0.2}},
        {"alpha_dropout": {"name": "c", "rate": 0.2}},
        {"add": {"from": ["a", "c"]}},
        {"multiply": {"from": ["add_0", "b"]}},
        {"subtract": {"from": ["multiply_0", "a"]}},
        "rms_norm",
        {"bilinear": {"from": ["rms_norm_0", "a"], "units": 3}},
    ],
    "images": on(
        [9, 8, 3],
        *({"conv": 6}, "batch_norm", {"spatial_dropout": 0.2}, "max_pool", {"conv_transpose": 4}, {"group_norm": 2}),
        *("global_avg_pool", {"dense": 3}),
    ),
    "resampling": on(
        [6, 5, 3],
        *({"dense": 4}, {"pad": 1}, {"resize": {"size": [10, 9], "method": "bilinear"}}, "instance_norm", "avg_pool"),
        *({"adaptive_avg_pool": [4, 3]}, {"adaptive_max_pool": [3, 2]}, {"reshape": {"shape": [6, 4]}}, "transpose"),
        *({"split": {"pieces": 2, "index": 1}}, "flatten", {"dense": 3}),
    ),
    "tables": on(
        [12], {"numeric_embedding": {"numbers": 5, "dropout": 0.1}}, {"feature_selection": 1e-3}, {"dense": 3}
    ),
    "attention": on_text("positional_embedding", {"attention": 2}, "layer_norm", "global_max_pool"),
    "recurrent": on([5, 6], {"lstm": {"units": 7, "return_sequences": True}}, {"gru": 5}),
}


def network_of(name):
    return parse_spec({"nodes": NETWORKS[name]}, name).network


def test_the_networks_use_every_layer():
    built_in = {kind for kind, definition in layer.kinds.items() if definition.__module__.startswith("graphc_compiler")}
    assert {node.kind for name in NETWORKS for node in network_of(name).nodes.values()} == built_in


@pytest.mark.parametrize("name", NETWORKS)
def test_the_same_bits_on_1_2_3_and_8_threads_between_guard_pages(name, monkeypatch):
    trace = network_of(name).trace(training=True)
    step = descent(*trace.outputs.values(), rate=1e-6)
    function, results = Function(step.outputs, step.totals, {**step.updates, **trace.updates}), set()
    for threads, at_end in [(1, True), (2, False), (3, True), (8, False)]:

        def guarded(size, at_end=at_end):
            return fenced(-(-size // 64) * 64, at_end)[:size]

        monkeypatch.setattr(store, "aligned_zeros", guarded)
        monkeypatch.setattr(workspace, "aligned_zeros", guarded)
        generator, count = np.random.default_rng(0), 2 * ROWS - 5
        weights = random_store(function, "weight", generator)
        data = {name: fenced_copy(array, at_end) for name, array in random_data(function, count, generator).items()}
        engine = Engine(function, weights, batch_size=ROWS, threads=threads)
        batches = Batches(np.arange(count, dtype="i"), ROWS)
        result = engine.train(data, batches, 0, np.zeros(3, "f"))
        assert result.finite
        assert engine.job(data, batches).threads_used == threads
        results.add((weights.flat.tobytes(), result.outputs["y"].tobytes(), result.totals["loss"].tobytes()))
    assert len(results) == 1
