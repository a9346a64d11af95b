"""A spec's training step, made ready without training: for looking at its code, or timing it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.core.binding import signature_of
from graphc.core.state import State, new_state
from graphc.engine import Engine
from graphc.fitting.fitting import Training
from graphc_runtime.trainer.loop import Run

_BATCHES = 8
_FULL_BATCH = 256
_NEED_DATA = ("class_weights", "early_stopping", "init_from", "schedule")


def rehearse(state: State, *, read_data: bool) -> tuple[Engine, Run]:
    """On the spec's data if asked for, or if its shapes wait for data; otherwise on random rows."""
    spec = state.spec
    if (read_data and ("train" in spec.data or "dataset" in spec.data)) or not spec.network.complete:
        run = Training(state, state.settings).run
    else:
        train = {key: value for key, value in spec.train.items() if key not in _NEED_DATA}
        state = new_state(spec.replace(data={}, train=train))
        run = Training(state, state.settings, None, *_random_rows(state)).run
    assert isinstance(run.program, Engine)
    return run.program, run


def _random_rows(state: State) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    signature, generator = signature_of(state.spec, state.settings), np.random.default_rng(0)
    size = state.settings.section["batch_size"]
    rows = _FULL_BATCH if size == "full" else size * _BATCHES
    x: dict[str, NDArray[Any]] = {}
    y: dict[str, NDArray[Any]] = {}
    for wanted in signature.inputs:
        shape = (rows, *(wanted.shape or ()))
        is_index = wanted.dtype == "int32"
        x[wanted.name] = (
            generator.integers(0, wanted.index_count or 2, shape) if is_index else generator.random(shape) - 0.5
        )
    for output in signature.outputs:
        *positions, width = output.shape or (1,)
        if output.task == "classification" and (width == 1 or state.spec.network.heads[output.name] != "sigmoid"):
            y[output.name] = generator.integers(0, max(width, 2), (rows, *positions))
        else:
            values = generator.random((rows, *positions, width))
            y[output.name] = values.round() if output.task == "classification" else values
    return x, y
