"""Finds where NaN or infinity first appears in a training step, by running that step in the interpreter."""

from collections.abc import Mapping

import numpy as np

from graphc_compiler.ir import Function, Tensor
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.ir.leaves import Constant, ConstantArray
from graphc_runtime.trainer.loop import TrainingRun
from graphc_runtime.typing import Array

HUGE = 1e6
"""No value of a healthy network comes near it."""

_PHASES = {"forward": "in `{}`", "backward": "in the gradient of `{}`", "update": "in the update of `{}`"}


def explain_step(function: Function, run: TrainingRun, rate: float) -> str:
    """`run` has the weights and optimizer state from just before the step that fails."""
    rows = run.program.rows_of(run.batches, run.optimizer.step)
    batch = {name: array[rows] for name, array in run.data.items()}
    scalars = {"rate": rate, "step": run.optimizer.step, "seed": run.batches.seed}
    values = interpret(
        function.tensors(),
        {"data": batch, "weight": run.weights, "moment": run.optimizer.moments, "scalar": scalars},
        np.float32,
    )
    first = _first_non_finite([*function.totals.values(), *function.updates.values()], values)
    cause = f"NaN or infinity first appears {_place(first)}"
    if (huge := _first_huge(values)) is not None:
        cause += f"; before that, values reach {_size(values[huge]):.2g} in `{huge.origin.node}`"
    if (largest := max(map(_size, batch.values()))) > 100:
        advice = f"the data reaches {largest:.3g}, so scale it (`data.normalize: standard`), or lower the learning rate"
    else:
        advice = "lower the learning rate"
    return f"{cause}\nhelp: {advice}, which is {rate:.3g}; `train.clip_norm: 1` also keeps steps small"


def _place(tensor: Tensor | None) -> str:
    if tensor is None or tensor.origin.node in ("loss", "metrics"):
        return "in the loss"
    return _PHASES[tensor.origin.phase].format(tensor.origin.node)


def _first_non_finite(results: list[Tensor], values: Mapping[Tensor, Array]) -> Tensor | None:
    """Follows the fault back from a result. An infinity that comes from a constant, as in a mask, is no fault."""
    masks: set[Tensor] = set()
    faults: set[Tensor] = set()
    for tensor, value in values.items():
        if not np.isfinite(value).all():
            meant = isinstance(tensor.op, Constant | ConstantArray) or not masks.isdisjoint(tensor.inputs)
            (masks if meant and faults.isdisjoint(tensor.inputs) and not np.isnan(value).any() else faults).add(tensor)
    first, candidates = None, results
    while faulty := [tensor for tensor in candidates if tensor in faults]:
        first, candidates = faulty[0], list(faulty[0].inputs)
    return first


def _first_huge(values: Mapping[Tensor, Array]) -> Tensor | None:
    computed = (x for x in values if x.inputs and x.dtype == "float32" and x.origin.phase == "forward")
    return next((x for x in computed if _size(values[x]) > HUGE), None)


def _size(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)], dtype=np.float64).max(initial=0))
