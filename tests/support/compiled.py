"""Runs a function as machine code and in the NumPy interpreter, and compares the two."""

import numpy as np

from graphc.engine import Engine
from graphc_compiler.ir import Function, gradients, row_count
from graphc_compiler.ir.interpreter import interpret
from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.store import Store


def random_store(function, role, generator):
    store = Store({name: wanted.shape for name, wanted in function.inputs(role).items()})
    for array in store.values():
        array[...] = (
            generator.uniform(0.1, 1, array.shape) if role == "moment" else generator.normal(0, 0.3, array.shape)
        )
    return store


def random_data(function, rows, generator):
    return {
        name: generator.integers(0, 3, (rows, *wanted.shape[1:]), np.int32)
        if wanted.dtype == "int32"
        else generator.normal(size=(rows, *wanted.shape[1:])).astype(np.float32)
        for name, wanted in function.inputs("data").items()
    }


def descent(output, state_updates=(), rate=1.0):
    """A step of gradient descent on every weight behind `output`, which also reports the output and a loss."""
    loss = (output * output).sum()
    weights = [x for x in Function(totals={"": loss}).tensors() if getattr(x.op, "role", None) == "weight"]
    updates = {
        w: w - rate * g / row_count() for w, g in zip(weights, gradients(loss, weights), strict=True) if g is not None
    }
    return Function({"y": output}, {"loss": loss}, updates | dict(state_updates))


def assert_close(actual, expected, label="", tolerance=2e-5):
    scale = max(float(np.abs(expected).max(initial=0)), 1e-3)
    np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=0, atol=tolerance * scale, err_msg=label)


def check(function, batch_size, rows=None, *, data=None, threads=None, seed=0, tolerance=2e-5):
    """Runs one step for each row count in `rows`, all with the one program compiled for `batch_size`."""
    generator = np.random.default_rng(seed)
    weights, moments = (random_store(function, role, generator) for role in ("weight", "moment"))
    stores = {"weight": weights, "moment": moments}
    initial = {role: {name: array.copy() for name, array in store.items()} for role, store in stores.items()}
    engine = Engine(function, weights, moments, batch_size=batch_size, threads=threads)
    for count in rows or [batch_size, max(batch_size - 3, 1)]:
        given = data or random_data(function, count + 2, generator)
        chosen = generator.permutation(len(next(iter(given.values()))))[:count].astype(np.int32)
        for role, store in stores.items():
            for name, array in store.items():
                array[...] = initial[role][name]
        inputs = {"data": {name: array[chosen] for name, array in given.items()}, **initial}
        expected = interpret(function.tensors(), {**inputs, "scalar": {"rate": 0.5, "step": 0, "seed": 7}})
        # A batch that is all of the rows would be compiled for any number of them.
        listed = np.concatenate([chosen, chosen[:1]]) if count == batch_size else chosen
        result = engine.train(given, Batches(listed, batch_size or count, False, seed=7), 0, np.float32([0.5]))
        assert (result.rows, result.steps, result.finite) == (count, 1, True)
        for name, tensor in function.outputs.items():
            assert_close(result.outputs[name], expected[tensor], f"output {name}, {count} rows", tolerance)
        for name, tensor in function.totals.items():
            assert_close(result.totals[name], expected[tensor], f"total {name}, {count} rows", tolerance)
        for old, new in function.updates.items():
            assert_close(
                stores[old.op.role][old.op.name], expected[new], f"update {old.op.name}, {count} rows", tolerance
            )
    return engine
