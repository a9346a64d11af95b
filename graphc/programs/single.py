"""The programs of one network with one set of weights. Each is traced when first needed, and then cached."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphc.config import TrainConfig
from graphc.engine import Engine
from graphc.programs.estimates import require_same_estimates, with_estimates
from graphc.programs.masks import real_steps
from graphc.programs.overflow import CheckedEngine
from graphc.xla import engine_for
from graphc_compiler.ir import BATCH, Function, Origin, Tensor, placeholder, table, tracing
from graphc_compiler.layers.normalization import BatchNorm
from graphc_compiler.layers.scope import Trace
from graphc_compiler.network import Network
from graphc_compiler.objective import Head, Objective, TrainingStep, default_loss, default_metrics
from graphc_compiler.objective.averaging import averaging, lead_moments
from graphc_compiler.objective.confusion import Confusion
from graphc_compiler.spec import check_train
from graphc_runtime.data import DataSplit, Preprocessing, RowError, TargetEncoding, find_non_finite, overflow_in
from graphc_runtime.data.series.scores import forecast_scores
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Executable, Result
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.batch_norm import NormWeights, RunningStatistics
from graphc_runtime.trainer.loop import Scores
from graphc_runtime.typing import Shape
from graphc_runtime.wording import quoted, suggestion

type Outputs = dict[str, NDArray[Any]]
type TargetForms = tuple[tuple[str, Shape, bool], ...]
"""Each target's name, the shape of its rows, and whether they are class labels."""

MOST_CACHED = 64
"""Programs and traces per model, so that a loop over many settings does not fill the memory."""
_ABSENT: Any = object()
_WEIGHTS = "weight of each row"


def feed(split: DataSplit) -> Outputs:
    """The arrays of a split, under the names of their placeholders, and contiguous so that no call copies them."""
    arrays = {**split.inputs, **{_target_name(name): array for name, array in split.targets.items()}}
    if split.weights is not None:
        arrays[_WEIGHTS] = split.weights
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def training_feed(split: DataSplit) -> Outputs:
    """The same, with the rows' weights scaled to a mean of 1."""
    if split.weights is None:
        return feed(split)
    mean = split.weights[split.row_numbers()].mean(dtype=np.float64)
    return feed(split) | {_WEIGHTS: (split.weights / mean).astype(np.float32)}


def _target_name(output: str) -> str:
    return f"target of {output}"


def _forms(split: DataSplit) -> TargetForms:
    return tuple([(name, array.shape[1:], array.dtype == np.int32) for name, array in split.targets.items()])


class Programs:
    """A network whose shapes are all known, with its weights, its data's encodings, and its losses and optimizer."""

    def __init__(
        self,
        network: Network,
        weights: Store,
        preprocessing: Preprocessing,
        class_weights: Mapping[str, list[float]],
        config: TrainConfig,
        first_row: Tensor | None = None,
    ) -> None:
        """`first_row` is for distributed training: the place in the whole batch where this process's rows start."""
        if network.has_padded_output:
            preprocessing = replace(preprocessing, real_steps=partial(real_steps, network))
        self.network, self.weights, self.config, self._first_row = network, weights, config, first_row
        self.preprocessing, self.class_weights = preprocessing, class_weights
        require_same_estimates(preprocessing, config)
        self.device = "cpu"
        """Where they run. `train.device` is not the default, since a model must predict on any machine."""
        self._cache: dict[Hashable, Any] = {}

    def with_config(self, config: TrainConfig) -> Self:
        """The two share one cache, whose keys hold all that a program takes from the config."""
        if config.outputs_key != self.config.outputs_key:
            require_same_estimates(self.preprocessing, config)
        return self if config is self.config else self._with(config=config)

    def on(self, device: str) -> Self:
        """The same programs on another of `train.device`'s devices."""
        return self if device == self.device else self._with(device=check_train({"device": device})["device"])

    def _with(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    def predictor(self, *, decoded: bool = True) -> CheckedEngine:
        """Gives the outputs in the data's own units or, if not `decoded`, as `TargetEncoding` decodes them.

        A target that needs float64 is always left for `TargetEncoding`.
        """

        def make() -> CheckedEngine:
            engine, (first, *_) = self._engine(self._prediction(decoded)), self.preprocessing.inputs.values()
            if engine.native and first.raw and (first.trained or first.factor != 1):
                engine.native.accepts = first.is_usual
            return engine

        return self.cached(("predictor", self.config.outputs_key, decoded, self.config.threads, self.device), make)

    def predict(self, split: DataSplit, *, decoded: bool = True) -> Outputs:
        if decoded and split.baselines:
            return self._forecasts(split)
        outputs = _outputs(self.predictor(decoded=decoded), split)
        precise = (target for target in self.preprocessing.targets.values() if decoded and target.needs_float64)
        return outputs | {target.name: target.decode(outputs[target.name]) for target in precise}

    def _forecasts(self, split: DataSplit) -> Outputs:
        baselines, outputs = split.own_baselines(), _outputs(self.predictor(decoded=False), split)
        return {name: baselines.narrowed(baselines.decode(y)).reshape(y.shape) for name, y in outputs.items()}

    def _in_own_units(self, scores: Scores, split: DataSplit) -> Scores:
        """A forecaster's programs see only scaled windows, so its errors are measured outside them."""
        return (
            scores | forecast_scores(split.own_baselines(), *self._forecasts(split).values())
            if split.baselines
            else scores
        )

    def activations(self, split: DataSplit, node: str, activated: bool) -> NDArray[Any]:
        nodes = self.network.nodes
        if not isinstance(node, str) or node not in nodes:
            raise GraphcError(f"the model has no node {quoted(str(node))}; {suggestion(str(node), nodes)}")
        if activated and nodes[node].declaration.activation:
            node = next(name for name, reader in nodes.items() if node in reader.inputs)
        engine = self._cached_engine(("activations", node), lambda: Function({node: self.values()[node]}))
        return _outputs(engine, split)[node]

    def values(self) -> dict[str, Tensor]:
        """Each node's result, as in prediction."""
        return self._trace().values

    def spread(self, split: DataSplit, *, decoded: bool = True) -> Outputs:
        raise GraphcError("only an ensemble has a spread\nhelp: train one with `train.members`")

    def evaluation(self, split: DataSplit) -> CheckedEngine:
        objective = self.objective(split)
        return self._cached_engine((objective, "evaluation"), objective.evaluation)

    def evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        """A function that scores the split with the current weights, and gives None if the loss is not finite."""
        engine, data = self.evaluation(split), feed(split)
        score = self.objective(split).scorer(data, split.rows, self.weights)

        def evaluate() -> Scores | None:
            result = engine.run(data, split.rows)
            return self._in_own_units(score(result), split) if result.finite else None

        return evaluate

    def evaluate(self, split: DataSplit) -> Scores:
        _require_rows(split)
        if (scores := self.evaluator(split)()) is None:
            raise self.non_finite_error(split)
        return scores

    def non_finite_error(self, split: DataSplit) -> RowError:
        """For a split whose loss is not finite, the error that names the row at fault."""
        return _non_finite_error(self.evaluation(split), split)

    def evaluate_with_confusion(self, split: DataSplit) -> tuple[Scores, dict[str, Confusion]]:
        objective = self.objective(split)
        result = run_over(self._engine(objective.evaluation(confusion=True)), split)
        scores = objective.scorer(feed(split), split.rows, self.weights)(result)
        return self._in_own_units(scores, split), objective.confusion(result)

    def row_losses(self, split: DataSplit) -> NDArray[Any]:
        objective = self.objective(split)
        return run_over(self._cached_engine((objective, "row losses"), objective.row_losses), split).outputs["loss"]

    def value_and_grad(self, split: DataSplit) -> tuple[float, Outputs]:
        objective = self.objective(split)
        size = len(split) if objective.activation_penalties else None  # such a penalty takes all rows as one batch
        result = run_over(self._cached_engine((objective, "gradients"), objective.value_and_grad, size), split)
        gradients = {
            name: np.asarray(result.totals.get(name, np.zeros(shape)) / result.rows, np.float32)
            for name, shape in self.weights.shapes.items()
        }
        return float(result.totals["loss"]) / result.rows, gradients

    def training_step(self, objective: Objective) -> TrainingStep:
        config = self.config
        clips = config.section.get("clip_norm"), config.section.get("clip_value")

        def make() -> TrainingStep:
            step, weights = objective.training(config.optimizer, *clips), objective.trace.weights
            if not config.averages:
                return step
            return TrainingStep(averaging(step.function, weights), step.moments | lead_moments(weights))

        return self.cached((objective, config.optimizer_key, clips), make)

    def training_engine(self, function: Function, moments: Store, batch_size: int) -> Executable:
        # The engine keeps both objects alive, so no id is reused.
        key = id(function), id(moments), batch_size, self.config.threads, self.device
        return self.cached(key, lambda: _bind(function, self.weights, moments, *key[2:]))

    def running_statistics(self, weights: Store, prefixes: Sequence[str] = ("",)) -> RunningStatistics | None:
        """Those of the batch norms that training updates, if there are any, under each member's prefix."""
        return self.cached("running statistics", lambda: _running_statistics(self.network, weights, prefixes))

    def member_engines(self) -> list[CheckedEngine]:
        """For each member, what gives its outputs as `TargetEncoding` decodes them. A single model is its only one."""
        return [self.predictor(decoded=False)]

    def objective(self, split: DataSplit, *, training: bool = False) -> Objective:
        def make() -> Objective:
            trace = self._trace(training)
            heads = [self._head(trace, *form) for form in forms]
            if weighted is not None:
                weights = placeholder("data", _WEIGHTS, (BATCH, *weighted))
                heads = [replace(head, element_weights=weights, weights_average_one=training) for head in heads]
            return Objective(trace, heads)

        forms, weighted = _forms(split), None if split.weights is None else split.weights.shape[1:]
        return self.cached((forms, weighted, self.config.outputs_key, training), make)

    def fitted_head(self, output: str) -> Head:
        """An output's head, for targets of the shape and type that the model was fitted on."""
        target = self.preprocessing.targets[output]
        return self._head(self._trace(), output, target.shape, target.dtype == "int32")

    def _head(self, trace: Trace, output: str, shape: Shape, labels: bool) -> Head:
        encoding, config = self.preprocessing.targets[output], self.config.outputs[output]
        target = placeholder("data", _target_name(output), (BATCH, *shape), "int32" if labels else "float32")
        task = "classification" if labels else encoding.task
        metrics = default_metrics(task, config.loss) if config.metrics is None else config.metrics
        if len(trace.outputs) > 1:
            metrics = tuple(metric for metric in metrics if metric.task in (None, task))
        return Head(
            output,
            target if labels else _scaled(target, encoding.factor, "loss"),
            task,
            config.loss or default_loss(trace, output, task, encoding.is_multilabel),
            metrics,
            config.weight,
            class_weights=self.class_weights.get(output),
            positive=encoding.positive_index,
            threshold=encoding.threshold,
            scale=encoding.scale or 1.0,
        )

    def _trace(self, training: bool = False) -> Trace:
        def trace() -> Trace:
            encodings, inputs = self.preprocessing.inputs, self.network.placeholders()
            scaled = {name: _scaled(x, encodings[name].factor, name) for name, x in inputs.items()}
            traced = self.network.trace(scaled, training=training, first_row=self._first_row)
            return with_estimates(traced, self.network, self.config)

        return self.cached(("trace", training), trace)

    def _prediction(self, decoded: bool) -> Function:
        trace, targets = self._trace(), self.preprocessing.targets
        if decoded:
            outputs = trace.outputs.items()
            return Function({n: y if targets[n].needs_float64 else unscaled(y, targets[n]) for n, y in outputs})
        return Function(Objective(trace, list(map(self.fitted_head, targets))).probabilities())

    def _engine(self, function: Function, batch_size: int | None = None) -> CheckedEngine:
        return CheckedEngine(function, self.network, self._trace(), self._binder(batch_size))

    def _binder(self, batch_size: int | None = None) -> Callable[[Function], Executable]:
        threads, device = self.config.threads, self.device
        return partial(_bind, weights=self.weights, moments=None, size=batch_size, threads=threads, device=device)

    def _cached_engine(self, key: Hashable, trace: Callable[[], Function], size: int | None = None) -> CheckedEngine:
        return self.cached((key, size, self.config.threads, self.device), lambda: self._engine(trace(), size))

    def cached[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, kept for as long as these programs are, and so from one fit to the next."""
        found: T = self._cache.get(key, _ABSENT)
        if found is _ABSENT:
            if len(self._cache) >= MOST_CACHED:
                self._cache.clear()
            found = self._cache.setdefault(key, make())  # if two threads race, both get the first one's result
        return found


def _bind(
    function: Function, weights: Store, moments: Store | None, size: int | None, threads: int | None, device: str
) -> Executable:
    if device == "cpu":
        return Engine(function, weights, moments, batch_size=size, threads=threads)
    return engine_for(device)(function, weights, moments, batch_size=size, device=device)


def _running_statistics(network: Network, weights: Store, prefixes: Sequence[str]) -> RunningStatistics | None:
    norms: dict[str, NormWeights] = {}
    for node in network.nodes.values():
        if type(layer := node.layer) is BatchNorm and layer.momentum and not node.frozen:
            earlier = norms[node.owner].gain if node.owner in norms else 0  # a shared layer updates once for each use
            gain = earlier + layer.momentum * (1 - earlier)
            norms[node.owner] = NormWeights(f"{node.owner}.mean", f"{node.owner}.variance", gain, layer.epsilon)
    each = [
        norm._replace(mean=at + norm.mean, variance=at + norm.variance) for at in prefixes for norm in norms.values()
    ]
    return RunningStatistics(each, weights) if norms else None


def unscaled(y: Tensor, target: TargetEncoding) -> Tensor:
    with tracing(Origin(target.name)):
        return target.unscale(y, table)


def _scaled(x: Tensor, factor: float, node: str) -> Tensor:
    with tracing(Origin(node)):
        return x if factor == 1 else x * factor


def _require_rows(split: DataSplit) -> None:
    if not len(split):
        raise GraphcError("the data has no rows")


def _outputs(engine: CheckedEngine, split: DataSplit) -> Outputs:
    names = engine.function.outputs
    if engine.native and split.rows is None and len(split.inputs) == len(names) == 1:
        (x,), (name,) = split.inputs.values(), names
        if (output := engine.native.predict(x)) is not None:
            return {name: output}
    if not len(split):
        return {name: np.zeros((0, *x.shape[1:]), x.dtype) for name, x in names.items()}
    return run_over(engine, split).outputs


def run_over(engine: CheckedEngine, split: DataSplit) -> Result:
    _require_rows(split)
    result = engine.run(feed(split), split.rows)
    if not result.finite:
        raise _non_finite_error(engine, split)
    return result


def _non_finite_error(engine: CheckedEngine, split: DataSplit) -> RowError:
    return find_non_finite(split) or overflow_in(engine.worst_row(feed(split), split.rows))
