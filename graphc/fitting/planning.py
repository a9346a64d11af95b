"""From a model's state and its data to a Training that is ready to run. The state that goes in is not changed."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.config import TrainConfig
from graphc.fitting.class_weights import class_weights_of
from graphc.fitting.training import Training
from graphc.fitting.training_data import TrainingData, read_training_data
from graphc.programs import Programs, training_feed
from graphc.state import ModelState
from graphc.state.data_shapes import size_network
from graphc.state.weights import draw_weights
from graphc_compiler.network import Network
from graphc_compiler.objective import Optimizer, TrainingStep
from graphc_compiler.objective.transforms import moments_per_weight
from graphc_runtime.data import DataSplit
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.program import Element
from graphc_runtime.execution.store import Store
from graphc_runtime.system.resources import require_memory
from graphc_runtime.trainer.loop import MOST_STEPS, OptimizerState, Rates, TrainingRun


def plan_training(before: ModelState, config: TrainConfig, data: TrainingData | None = None, **source: Any) -> Training:
    """Reads the data from `source`, the arguments of `read_training_data`, unless it is given as `data`."""
    before.require_single("trained further")
    data = data or read_training_data(before, config, **source)  # read, describe the columns, split and encode
    preprocessing = data.dataset.preprocessing
    continues = preprocessing is before.preprocessing and not data.pretrained
    spec = before.spec if continues else size_network(before.spec, config, preprocessing)
    programs = _programs(before, spec.network, config, data, continues)
    keeps_optimizer = not data.pretrained and config.optimizer_key == before.config.optimizer_key
    run = _plan_run(programs.on(config.device), data.dataset.train, before.optimizer if keeps_optimizer else None)
    after = ModelState(
        spec,
        config,
        run.weights,
        preprocessing,
        programs.class_weights,
        run.history,
        data.provenance,
        run.optimizer,
        seen=data.dataset.seen,
        compiled=programs,
    )
    return Training(after, data, run, is_first=before.preprocessing is None)


def _programs(
    before: ModelState, network: Network, config: TrainConfig, data: TrainingData, continues: bool
) -> Programs:
    """The last fit's programs if they still apply, or else new ones, on the weights that training starts from."""
    given, dataset, weights = config.section.get("class_weights"), data.dataset, before.weights
    class_weights = class_weights_of(given, network, dataset.preprocessing, dataset.train) if given else {}
    if continues and class_weights == before.class_weights:
        return before.programs.with_config(config)
    _require_memory_to_train(network, config.optimizer, allocates=weights is None or bool(data.pretrained))
    if weights is None:
        weights = draw_weights(network, config.seed)
    elif data.pretrained:  # the model keeps its own weights if this fit fails
        weights = Store.of(weights)
    if data.pretrained:
        data.pretrained.copy_into(weights, network)
    return Programs(network, weights, dataset.preprocessing, class_weights, config)


def _require_memory_to_train(network: Network, optimizer: Optimizer, *, allocates: bool) -> None:
    """A run keeps the optimizer's moments, and a snapshot of them and of the weights, which it also `allocates`."""
    sizes = [(math.prod(weight.tensor.shape), weight.trainable) for weight in network.shape_trace.weights.values()]
    weights, trained = sum(size for size, _ in sizes), sum(size for size, trainable in sizes if trainable)
    values = (2 if allocates else 1) * weights + 2 * trained * moments_per_weight(optimizer.transform())
    help = "use smaller layers, or an optimizer that keeps less, such as `sgd`"
    require_memory(Element.FLOAT32.size * values, f"training {weights:,} parameters", help)


def _plan_run(programs: Programs, split: DataSplit, earlier: OptimizerState | None) -> TrainingRun:
    config, objective = programs.config, programs.objective(split, training=True)
    step, batches = programs.training_step(objective), _batches(programs.network, config, split)
    epochs, steps_per_epoch = config.epochs, config.section.get("steps_per_epoch", batches.per_pass)
    total = epochs * steps_per_epoch
    if total > MOST_STEPS:
        raise GraphcError(f"{epochs:,} epochs are {total:,} steps, and a run can take at most {MOST_STEPS:,}")
    if earlier:  # it goes on from the start of a pass, so that each epoch sees every row once
        skipped = 0 if "steps_per_epoch" in config.section else -earlier.step % batches.per_pass
        earlier = earlier.at_step(earlier.step + skipped)
    optimizer = _optimizer_state(step, earlier, total)
    engine, data = programs.training_engine(step.function, optimizer.moments, batches.size), training_feed(split)
    score, rates = objective.scorer(data, split.rows, programs.weights), _rates(config, total)
    return TrainingRun(engine, programs.weights, optimizer, data, batches, rates, score, epochs, steps_per_epoch)


def _optimizer_state(step: TrainingStep, optimizer: OptimizerState | None, steps: int) -> OptimizerState:
    """The given state if it can take this many more steps, and otherwise a new one."""
    shapes = {name: moment.shape for name, moment in step.moments.items()}
    if not optimizer or optimizer.step + steps > MOST_STEPS or optimizer.moments.shapes != shapes:
        optimizer = OptimizerState(Store(shapes))
    if not optimizer.step:
        for name, moment in step.moments.items():
            optimizer.moments[name].fill(moment.initial)
    return optimizer


def _batches(network: Network, config: TrainConfig, split: DataSplit) -> Batches:
    section = config.section
    size = len(split) if section["batch_size"] == "full" else min(section["batch_size"], len(split))
    node = _normalizes_over_rows(network)
    if node and size == 1:
        raise GraphcError(
            f"`{node}` normalizes over the rows of a batch, so a batch needs at least 2 of them\n"
            "help: raise `train.batch_size`, or use `layer_norm`"
        )
    return Batches(split.row_numbers(), size, section["shuffle"], config.seed % 2**31, 2 if node else 1)


def _normalizes_over_rows(network: Network) -> str | None:
    """A node that gets one value per channel from each row, and so can find no variance in a single row."""
    for name, node in network.nodes.items():
        if (
            node.kind == "batch_norm"
            and not node.frozen
            and math.prod(network.shape_trace.values[name].shape[1:-1]) == 1
        ):
            return name
    return None


def _rates(config: TrainConfig, total: int) -> Rates:
    rate, schedule = config.optimizer.learning_rate, config.schedule
    if schedule is None:
        return lambda first, count: _repeated(rate, count)
    return lambda first, count: (
        np.float32(rate) * schedule.factors(np.arange(first, first + count, 1.0), total).astype(np.float32)
    )


@lru_cache(maxsize=1)
def _repeated(rate: float, count: int) -> NDArray[np.float32]:
    return np.full(count, rate, np.float32)
