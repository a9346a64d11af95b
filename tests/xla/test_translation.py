"""The translation to XLA, against the NumPy interpreter."""

import math

import jax
import numpy as np
import pytest

from graphc.xla.compiling import described, lowered
from graphc.xla.engine import XlaEngine
from graphc_compiler.ir import BATCH, Function, contract, gather, placeholder, scatter_add, slice_axis, to_int, window
from graphc_compiler.ir.elementwise import RULES, apply
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.ir.views import IndexMap, Place, View
from graphc_compiler.xla.indexing import translate_place, translate_view
from graphc_compiler.xla.programs import Batch
from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.store import Store
from graphc_runtime.xla.devices import default_devices
from support.compiled import assert_close, descent, random_data, random_store
from support.layer_cases import CASES, ROWS, network_of, random_rows, random_weight


def assert_step_agrees(function, data, weights, size):
    """The last step of a pass, which has fewer rows than the program has room for."""
    count = len(next(iter(data.values())))
    batches = Batches(np.arange(count, dtype=np.int32), size, shuffle=False, seed=7)
    step = batches.per_pass - 1
    inputs = {"data": {name: x[step * size :] for name, x in data.items()}, "weight": Store.of(weights)}
    expected = interpret(function.tensors(), {**inputs, "scalar": {"step": step, "seed": 7}})
    result = XlaEngine(function, weights).train(data, batches, step, np.float32([0.5]))
    assert (result.rows, result.steps, result.finite) == (count - step * size, 1, True)
    for name, x in function.outputs.items():
        assert_close(result.outputs[name], expected[x], name)
    for name, x in function.totals.items():
        assert_close(result.totals[name], expected[x], name)
    for old, new in function.updates.items():
        assert_close(weights[old.op.name], expected[new], old.op.name, 1e-4)


def descent_of(name):
    """The inputs are multiplied by a weight, so that their gradients are checked too."""
    network = network_of(name)
    inputs = network.placeholders()
    scaled = {
        key: x * placeholder("weight", f"scale of {key}", x.shape[1:]) if x.dtype == "float32" else x
        for key, x in inputs.items()
    }
    trace = network.trace(scaled, training=True)
    (output,) = trace.outputs.values()
    return descent(output, trace.updates), inputs


def stablehlo(function):
    devices = default_devices()
    data = {name: np.zeros((ROWS, *x.shape[1:]), x.dtype) for name, x in function.inputs("data").items()}
    weights = dict(Store({name: x.shape for name, x in function.inputs("weight").items()}))
    gradients = Function(totals={old.op.name: new for old, new in function.updates.items()})
    batch = Batch(gradients, ROWS, ROWS, devices.by_rows)
    arguments = described([weights, data, np.int32(ROWS)], devices.replicated)
    return lowered(batch.run, devices, *arguments, donates=False).as_text()


@pytest.mark.parametrize("name", CASES)
def test_every_layer_and_its_gradients(name):
    (function, inputs), rng = descent_of(name), np.random.default_rng(0)
    shapes = function.inputs("weight")
    weights = Store.of({key: random_weight(key, x.shape, rng) for key, x in shapes.items()})
    data = {key: np.concatenate([random_rows(x, rng), random_rows(x, rng)[:-1]]) for key, x in inputs.items()}
    assert_step_agrees(function, data, weights, ROWS)


@pytest.mark.parametrize("name", ["conv", "conv same", "conv causal", "conv 3-d", "conv in groups", "conv_transpose"])
def test_a_convolution_and_both_its_gradients_are_operations_of_xla(name):
    text = stablehlo(descent_of(name)[0])
    assert text.count("stablehlo.convolution") == 3
    assert "dot_general" not in text
    assert "stablehlo.pad" not in text


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("conv same", "attention", "lstm"))])
def test_every_product_asks_for_true_float32(name):
    products = [
        line for line in stablehlo(descent_of(name)[0]).splitlines() if "dot_general" in line or ".convolution" in line
    ]
    assert products
    assert all(line.count("HIGHEST") == 2 for line in products)


@pytest.mark.parametrize("step", [-2, -1, 2])
@pytest.mark.parametrize("taps", [3, 20])
def test_a_convolution_over_a_reversed_or_thinned_view(step, taps):
    x = placeholder("data", "x", (BATCH, 90, 2)) * placeholder("weight", "scale", (90, 2))
    windows = window(slice_axis(x, 1, 85 if step < 0 else 3, None, step), [taps], [2], [1])
    y = contract("bxui,uio->bxo", windows, placeholder("weight", "kernel", (taps, 2, 3)))
    function, rng = descent(y + windows.max([2, 3], keepdims=True).sum(3)), np.random.default_rng(0)
    assert_step_agrees(function, random_data(function, 7, rng), random_store(function, "weight", rng), 4)


@pytest.mark.parametrize("seed", range(40))
def test_any_affine_map_reads_and_writes_as_in_numpy(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(map(int, rng.choice([1, 2, 3, 18], rng.integers(1, 4))))
    steps = tuple((int(rng.integers(2)), int(rng.choice([-3, -1, 1, 2, 5]))) if n > 1 else None for n in shape)
    reaches = [
        [(n - 1) * step[1] for n, step in zip(shape, steps, strict=True) if step and step[0] == axis] for axis in (0, 1)
    ]
    start = tuple(int(rng.integers(2)) - sum(min(reach, 0) for reach in each) for each in reaches)
    base = tuple(
        at + sum(max(n, 0) for n in each) + int(rng.integers(1, 3)) for at, each in zip(start, reaches, strict=True)
    )
    index_map, x = IndexMap(shape, steps, start), rng.integers(9, size=base).astype(np.float32)
    read = View(index_map).evaluate(shape, x)
    np.testing.assert_array_equal(jax.jit(lambda x: translate_view(x, index_map, shape))(x), read)
    place = Place(base, (index_map,), fill=seed % 2 * -1.0)
    np.testing.assert_array_equal(
        jax.jit(lambda y: translate_place([y], place, base))(read), place.evaluate(base, read)
    )


def test_every_elementwise_rule_at_the_edges():
    edges = np.float32([0, -0.0, 1e-20, -1e-5, 0.5, -1, 20, -90, 90, 3e9, -3e9, math.inf, -math.inf, math.nan])
    x = placeholder("data", "x", (BATCH,))
    unary = [name for name, rule in RULES.items() if len(rule.gradients) == 1 or name == "to_int"]
    function = Function({name: apply(name, x) for name in unary})
    expected = interpret(function.tensors(), {"data": {"x": edges}}, np.float32)
    for name, values in XlaEngine(function, Store({})).run({"x": edges}).outputs.items():
        np.testing.assert_allclose(values, expected[function.outputs[name]], 2e-6, 1e-37, err_msg=name)


def test_indices_out_of_range_are_clamped():
    x, table = placeholder("data", "x", (BATCH,)), placeholder("weight", "table", (3,))
    function = Function({"picked": gather(table, to_int(x))}, {"sums": scatter_add(x, to_int(x), 3)})
    result = XlaEngine(function, Store.of({"table": np.float32([10, 20, 30])})).run({"x": np.float32([-1, 1, 7])})
    assert result.outputs["picked"].tolist() == [10, 20, 30]
    assert result.totals["sums"].tolist() == [-1, 1, 7]
