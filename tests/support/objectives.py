"""Small objectives, and a way to run their functions on the interpreter."""

import numpy as np

from graphc_compiler.ir import BATCH, contract, log_softmax, placeholder, sigmoid, softmax, tanh
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.scope import Scope, Trace
from graphc_compiler.objective import Head, Objective, loss, metric
from graphc_runtime.execution.batches import Result

ENDINGS = {"softmax": softmax, "log_softmax": log_softmax, "sigmoid": sigmoid}


def data_like(name, array):
    return placeholder("data", name, (BATCH, *array.shape[1:]), "int32" if array.dtype.kind == "i" else "float32")


def head(y, spelling, metrics=(), *, output="out", target="y", task=None, **settings):
    chosen = loss.build(spelling)
    return Head(output, data_like(target, y), task or chosen.task, chosen, [*map(metric.build, metrics)], **settings)


def of_inputs(x, y, spelling, metrics=(), *, ending=None, **settings):
    """The objective of a network that passes `x` through, but for its ending."""
    trace, logits = Trace(training=False), data_like("x", x)
    trace.outputs["out"] = ENDINGS[ending](logits) if ending else logits
    if ending:
        trace.logits["out"] = ending, logits
    return Objective(trace, [head(y, spelling, metrics, **settings)])


def two_layers(x, width):
    """The trace of `tanh(x @ net.hidden) @ net.kernel + net.bias`, and random weights for it."""
    trace = Trace(training=True)
    scope = Scope(trace, "net", "net")
    hidden = tanh(contract("bi,io->bo", data_like("x", x), scope.param("hidden", (x.shape[1], 5), "zeros")))
    output = contract("bi,io->bo", hidden, scope.param("kernel", (5, width), "zeros"))
    trace.outputs["out"] = output + scope.param("bias", (width,), "zeros")
    rng = np.random.default_rng(0)
    return trace, {name: rng.normal(size=weight.tensor.shape) for name, weight in trace.weights.items()}


def run(function, data, weights=None, moments=None, *, batch_size=None, real=np.float64, **scalars):
    """One pass over the data. Updates replace the arrays in `weights` and `moments`."""
    rows, stores = len(next(iter(data.values()))), {"weight": weights, "moment": moments}
    batches = []
    for start in range(0, rows, batch_size or rows):
        batch = {name: array[start:][:batch_size] for name, array in data.items()}
        inputs = {"data": batch, "scalar": {"step": len(batches), **scalars}, **stores}
        batches.append(interpret(function.tensors(), inputs, real))
        for old, new in function.updates.items():
            stores[old.op.role][old.op.name] = batches[-1][new]
    totals = {name: sum(values[x].astype(np.float64) for values in batches) for name, x in function.totals.items()}
    outputs = {name: np.concatenate([values[x] for values in batches]) for name, x in function.outputs.items()}
    return Result(True, len(batches), rows, totals, outputs)


def scores(objective, data, weights=None, **options):
    return objective.scorer(data)(run(objective.evaluation(), data, weights, **options))
