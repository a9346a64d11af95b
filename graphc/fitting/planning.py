"""From a model's state and its data to a Training that is ready to run. The state that goes in is not changed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.config import TrainConfig
from graphc.fitting.adaptation import adapt_layers
from graphc.fitting.checks import check_options
from graphc.fitting.class_weights import class_weights_of
from graphc.fitting.members import EnsembleTraining
from graphc.fitting.training import Training
from graphc.fitting.training_data import TrainingData, read_training_data
from graphc.programs import Programs, training_feed
from graphc.programs.ensemble import Ensemble
from graphc.state import ModelState
from graphc.state.data_shapes import size_network
from graphc.state.weights import draw_weights
from graphc_compiler.network import Network
from graphc_compiler.objective import Optimizer
from graphc_compiler.objective.transforms import Moment, moments_per_weight
from graphc_runtime.data import Dataset, DataSplit
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Batches, Executable
from graphc_runtime.execution.program import Element
from graphc_runtime.execution.store import Store
from graphc_runtime.system.cores import usable_threads
from graphc_runtime.system.resources import require_memory
from graphc_runtime.trainer.loop import MOST_STEPS, OptimizerState, Rates, TrainingRun
from graphc_runtime.trainer.members import Member, Members


def plan_training(before: ModelState, config: TrainConfig, data: TrainingData | None = None, **source: Any) -> Training:
    """Reads the data from `source`, the arguments of `read_training_data`, unless it is given as `data`."""
    if len(before.members) not in (0, config.members):
        before.require_single(f"trained further without `train.members: {len(before.members)}`")
    data = data or read_training_data(before, config, **source)  # read, describe the columns, split and encode
    dataset, preprocessing = data.dataset, data.dataset.preprocessing
    continues = preprocessing is before.preprocessing and not data.pretrained
    spec = before.spec if continues else size_network(before.spec, config, preprocessing)
    check_options(spec.network, config, dataset)
    keeps_optimizer = not data.pretrained and config.optimizer_key == before.config.optimizer_key
    earlier, is_first = before.optimizer if keeps_optimizer else None, before.preprocessing is None
    programs: Programs
    if config.members > 1:
        ensemble, weights = _ensemble(before, spec.network, config, data)
        run = _plan_members(ensemble, weights, dataset, earlier)
        programs, members = ensemble, tuple(each.weights for each in ensemble.members)
    else:
        programs, members = _programs(before, spec.network, config, data, continues), ()
        adapt_layers(programs, [programs.weights], dataset.train)
        run = _plan_run(programs.on(config.device), dataset.train, earlier)
    after = ModelState(
        spec,
        config,
        None if members else run.weights,
        preprocessing,
        programs.class_weights,
        run.history,
        data.provenance,
        run.optimizer,
        members,
        dataset.seen,
        compiled=programs,
    )
    return (EnsembleTraining if members else Training)(after, data, run, is_first=is_first)


def _ensemble(before: ModelState, network: Network, config: TrainConfig, data: TrainingData) -> tuple[Ensemble, Store]:
    """With the one store of all its members' weights. Their seeds count up from the run's."""
    _require_memory_to_train(network, config.optimizer, allocates=True, members=config.members)
    shapes = {name: weight.tensor.shape for name, weight in network.shape_trace.weights.items()}
    weights = Store.of_members(shapes, config.members)
    members = weights.members(shapes, config.members)
    shared = before.weights if data.is_warm_start else None
    for number, own in enumerate(members):
        start = before.members[number] if before.members else shared or draw_weights(network, config.seed + number)
        own.flat[:] = start.flat
        if data.pretrained:
            data.pretrained.copy_into(own, network, number)
    ensemble = Ensemble(network, members, data.dataset.preprocessing, _class_weights(network, config, data), config)
    adapt_layers(ensemble.members[0], members, data.dataset.train)
    return ensemble, weights


def _class_weights(network: Network, config: TrainConfig, data: TrainingData) -> dict[str, list[float]]:
    given, dataset = config.section.get("class_weights"), data.dataset
    return class_weights_of(given, network, dataset.preprocessing, dataset.train) if given else {}


def _programs(
    before: ModelState, network: Network, config: TrainConfig, data: TrainingData, continues: bool
) -> Programs:
    """The last fit's programs if they still apply, or else new ones, on the weights that training starts from."""
    dataset, weights, class_weights = data.dataset, before.weights, _class_weights(network, config, data)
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


def _require_memory_to_train(network: Network, optimizer: Optimizer, *, allocates: bool, members: int = 1) -> None:
    """A run keeps the optimizer's moments, and a snapshot of them and of the weights, which it also `allocates`."""
    sizes = [(math.prod(weight.tensor.shape), weight.trainable) for weight in network.shape_trace.weights.values()]
    weights, trained = sum(size for size, _ in sizes), sum(size for size, trainable in sizes if trainable)
    values = (2 if allocates else 1) * weights + 2 * trained * moments_per_weight(optimizer.transform())
    help = "use smaller layers, or an optimizer that keeps less, such as `sgd`"
    require_memory(Element.FLOAT32.size * values * members, f"training {weights * members:,} parameters", help)


def _plan_run(programs: Programs, split: DataSplit, earlier: OptimizerState | None) -> TrainingRun:
    config, objective = programs.config, programs.objective(split, training=True)
    step, batches = programs.training_step(objective), _batches(programs.network, config, split)
    optimizer = _optimizer_state(step.moments, config, batches, earlier)
    engine = programs.training_engine(step.function, optimizer.moments, batches.size)
    return _run(programs, engine, programs.weights, optimizer, split, batches)


def _plan_members(ensemble: Ensemble, weights: Store, dataset: Dataset, earlier: OptimizerState | None) -> TrainingRun:
    """Each member gets a thread of its own, which needs no barriers."""
    config, split, first, count = ensemble.config, dataset.train, ensemble.members[0], len(ensemble.members)
    step, rows = first.training_step(first.objective(split, training=True)), split.row_numbers()
    parts = [replace(split, rows=rows[~np.isin(rows, fold)]) for fold in dataset.member_folds] or [split] * count
    shortest = _batches(ensemble.network, config, min(parts, key=len))
    batches = [
        replace(shortest, rows=part.row_numbers(), seed=(config.seed + number) % 2**31)
        for number, part in enumerate(parts)
    ]
    moments = {f"{number}/{name}": moment for number in range(count) for name, moment in step.moments.items()}
    optimizer = _optimizer_state(moments, config, batches[0], earlier)
    stores = optimizer.moments.members({name: moment.shape for name, moment in step.moments.items()}, count)
    threads, members = usable_threads(config.threads), []
    alone = replace(config, threads=max(threads // count, 1))
    for programs, own, store in zip(ensemble.members, batches, stores, strict=True):
        engine = programs.with_config(alone).on(config.device).training_engine(step.function, store, own.size)
        members.append(Member(engine, own, programs.weights, store))
    together = Members(members, threads if config.device == "cpu" else 1)
    return _run(first, together, weights, optimizer, split, batches[0])


def _run(
    programs: Programs, step: Executable, weights: Store, optimizer: OptimizerState, split: DataSplit, batches: Batches
) -> TrainingRun:
    config, data = programs.config, training_feed(split)
    score, steps = (
        programs.objective(split, training=True).scorer(data, split.rows, programs.weights),
        _steps_per_epoch(config, batches),
    )
    rates = _rates(config, config.epochs * steps)
    return TrainingRun(step, weights, optimizer, data, batches, rates, score, config.epochs, steps)


def _steps_per_epoch(config: TrainConfig, batches: Batches) -> int:
    return int(config.section.get("steps_per_epoch", batches.per_pass))


def _optimizer_state(
    moments: Mapping[str, Moment], config: TrainConfig, batches: Batches, optimizer: OptimizerState | None
) -> OptimizerState:
    """The given state if it can take the run's steps, and otherwise a new one."""
    steps = config.epochs * _steps_per_epoch(config, batches)
    if steps > MOST_STEPS:
        raise GraphcError(f"{config.epochs:,} epochs are {steps:,} steps, and a run can take at most {MOST_STEPS:,}")
    if optimizer:  # it goes on from the start of a pass, so that each epoch sees every row once
        skipped = 0 if "steps_per_epoch" in config.section else -optimizer.step % batches.per_pass
        optimizer = optimizer.at_step(optimizer.step + skipped)
    shapes = {name: moment.shape for name, moment in moments.items()}
    if not optimizer or optimizer.step + steps > MOST_STEPS or optimizer.moments.shapes != shapes:
        optimizer = OptimizerState(Store(shapes))
    if not optimizer.step:
        for name, moment in moments.items():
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
