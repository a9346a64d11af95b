"""Every loss, metric and optimizer as machine code, against the interpreter. Several share a program, to save time."""

import numpy as np

from graphc_compiler.ir import BATCH, Function, placeholder
from graphc_compiler.layers.scope import Trace, Weight
from graphc_compiler.objective import Objective, loss, metric, optimizer
from graphc_compiler.objective.transforms import Parameter
from support.compiled import check
from support.objectives import head, of_inputs

rng = np.random.default_rng(0)
ROWS = 21


def built_in(family):
    return [kind for kind, cls in family.kinds.items() if cls.__module__.startswith("graphc_compiler.")]


def test_losses_and_their_gradients():
    x, bias = placeholder("data", "x", (BATCH, 2)), placeholder("weight", "bias", (2,))
    data = {"x": rng.uniform(2, 5, (ROWS, 2)), "regression": rng.normal(size=(ROWS, 2))}
    data["classification"] = rng.integers(0, 2, ROWS)
    trace = Trace(training=True, outputs=dict.fromkeys(built_in(loss), x + bias))
    trace.weights["bias"] = Weight("net", "bias", bias, None, trainable=True)
    data["gaussian"] = data["regression"][:, :1]
    targets = {kind: kind if kind in data else loss.kinds[kind].task for kind in built_in(loss)}
    objective = Objective(trace, [head(data[name], kind, output=kind, target=name) for kind, name in targets.items()])
    check(objective.training(optimizer.build("sgd"), clip_norm=0.5).function, ROWS - 2, data=data)


def test_metrics_with_tied_scores():
    data = {"x": rng.integers(0, 3, (ROWS, 7)).astype(np.float32), "y": rng.integers(0, 7, ROWS)}
    objective = of_inputs(*data.values(), "categorical_cross_entropy", built_in(metric), class_weights=range(1, 8))
    check(objective.evaluation(confusion=True), ROWS - 2, data=data)


def test_optimizers():
    gradient, updates = placeholder("data", "x", (BATCH, 3, 7)).sum(0), {}
    for kind in built_in(optimizer):
        parameter = Parameter(kind, placeholder("weight", kind, (3, 7)))
        direction = optimizer.build({kind: {"weight_decay": 0.1}}).transform()(gradient, parameter)
        updates |= {parameter.value: parameter.value - direction, **parameter.next_moments}
    check(Function(updates=updates), 4)
