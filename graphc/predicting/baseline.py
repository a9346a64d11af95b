"""Scores the plainest model: one that ignores its inputs, and always predicts the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from graphc.programs import Programs, feed
from graphc.state import ModelState
from graphc.state.typical import baseline_of, has_baseline, recorded
from graphc_compiler.ir import BATCH, Function, Tensor, log_softmax, placeholder, sigmoid, softmax
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.scope import Trace
from graphc_runtime.data import DataSplit
from graphc_runtime.data.series.scores import naive_scores
from graphc_runtime.execution.batches import Result, combine
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.loop import Scores
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import joined

_ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {"softmax": softmax, "log_softmax": log_softmax, "sigmoid": sigmoid}
_VALUES_AT_ONCE = 2**20
_LEAST_SHARE = 1e-7
"""A class that training never saw gives a large loss, and not an infinite one."""


@dataclass(frozen=True)
class Baseline:
    scores: Scores
    predicts: str
    """Such as `the training rows' mean`."""


def score_baseline(state: ModelState, split: DataSplit) -> Baseline | None:
    """With the model's own loss and metrics. None for a padded sequence, or a series that is no forecaster's."""
    if split.baselines:
        return Baseline(naive_scores(split.own_baselines()), "the value of the last season, or else the last value")
    programs, outputs, words = state.programs, {}, []
    if not has_baseline(programs.network, programs.preprocessing):
        return None
    for name, target in programs.preprocessing.targets.items():
        stored = recorded(state.provenance, "baselines", name)
        found = stored or baseline_of(target, programs.config.outputs[name].loss, split)
        outputs[name] = _as_output(programs, name, np.array(found["values"]))
        words.append(f"the {'training' if stored else 'scored'} rows' {found['predicts']}")
    objective = _Constant(programs, outputs).objective(split)
    data = feed(replace(split, inputs={}))
    result = _interpreted(objective.evaluation(), data, split.row_numbers(), outputs)
    return Baseline(objective.scorer(data, split.rows)(result), joined(dict.fromkeys(words)))


class _Constant(Programs):
    """Its inputs are its outputs."""

    def __init__(self, model: Programs, outputs: Arrays) -> None:
        super().__init__(model.network, Store({}), model.preprocessing, model.class_weights, model.config)
        self._outputs = outputs

    def _trace(self, training: bool = False) -> Trace:
        trace = Trace(training=False)
        for name, row in self._outputs.items():
            trace.outputs[name] = placeholder("data", name, (BATCH, *row.shape))
            if ending := self.network.final_activations[name]:
                trace.logits[name] = ending, trace.outputs[name]
                trace.outputs[name] = _ENDINGS[ending](trace.outputs[name])
        return trace


def _as_output(programs: Programs, name: str, values: Array) -> Array:
    """A row of the output or, where that ends in a softmax or sigmoid, of its logits."""
    network, head = programs.network, programs.fitted_head(name)
    shape, ending = network.shape_trace.values[network.outputs[name]].shape[1:], network.final_activations[name]
    width = shape[-1] if shape else 1
    if width == 1 and len(values) == 2 and programs.preprocessing.targets[name].classes:
        values = values[1:]  # the one unit stands for the second class
    if ending or (head.task == "classification" and head.expects != "values"):
        shares = values.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        are_odds = width == 1 or "sigmoid" in (ending, head.expects) or head.expects == "margins"
        values = np.log(shares / (1 - shares) if are_odds else shares)[:: -1 if head.expects == "ranking" else 1]
    return np.resize(values, shape).astype(np.float32)


def _interpreted(function: Function, data: Arrays, rows: Array, constants: Arrays) -> Result:
    """In NumPy, which is quicker than compiling so little work."""
    step, results = max(1, _VALUES_AT_ONCE // sum(math.prod(row.shape) for row in constants.values())), []
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        batch = {name: array[part] for name, array in data.items()}
        batch |= {name: np.broadcast_to(row, (len(part), *row.shape)) for name, row in constants.items()}
        values = interpret(function.tensors(), {"data": batch}, np.float64)
        totals, outputs = ({n: values[x] for n, x in each.items()} for each in (function.totals, function.outputs))
        results.append(Result(True, 1, len(part), totals, outputs))
    return combine(results)
