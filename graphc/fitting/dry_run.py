"""Plans a spec's training without running it, for the commands that show or time its compiled step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.engine import Engine
from graphc.fitting.planning import plan_training
from graphc.state import ModelState
from graphc_runtime.errors import GraphcError
from graphc_runtime.trainer.loop import TrainingRun
from graphc_runtime.trainer.members import Members

_BATCHES = 8
_FULL_BATCH = 256
_NEED_DATA = ("class_weights", "early_stopping", "init_from", "schedule", "calibrate", "threshold")


def plan_dry_run(state: ModelState, *, read_data: bool) -> tuple[Engine, TrainingRun]:
    """It uses random rows, unless `read_data` asks for the spec's data or the network takes shapes from that."""
    spec = state.spec
    if state.config.device != "cpu":
        raise GraphcError(
            f"this shows graphc's own code for the CPU, but `train.device` is `{state.config.device}`\n"
            "help: add `--set train.device=cpu`"
        )
    if (read_data and ("train" in spec.data or "dataset" in spec.data)) or not spec.network.complete:
        run = plan_training(state, state.config).run
    else:
        train = {key: value for key, value in spec.train.items() if key not in _NEED_DATA}
        state = ModelState.untrained(spec.replace(data={}, train=train))
        x, y = _random_rows(state)
        run = plan_training(state, state.config, x=x, y=y).run
    if isinstance(run.program, Members):  # they all run the same code
        run = run.program.alone(run, run.program.members[0])
    assert isinstance(run.program, Engine)
    return run.program, run


def _random_rows(state: ModelState) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    signature, generator = state.signature(state.config), np.random.default_rng(0)
    size = state.config.section["batch_size"]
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
        if output.task == "classification" and (
            width == 1 or state.spec.network.final_activations[output.name] != "sigmoid"
        ):
            y[output.name] = generator.integers(0, max(width, 2), (rows, *positions))
        else:
            values = generator.random((rows, *positions, width))
            y[output.name] = values.round() if output.task == "classification" else values
    return x, y
