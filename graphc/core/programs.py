"""Everything that a model can compute. Each program is traced when first needed, and then kept."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.core.overflow import CheckedEngine
from graphc.core.padding import real_steps
from graphc.core.settings import Goal, Settings
from graphc.engine import Engine
from graphc_compiler.ir import BATCH, Function, Origin, Tensor, placeholder, tracing
from graphc_compiler.layers.normalization import BatchNorm
from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective import Head, Objective, TrainingStep, default_loss, default_metrics
from graphc_compiler.objective.confusion import Confusion
from graphc_compiler.spec import Network
from graphc_runtime.data import DataSplit, Preprocessing, RowError, find_non_finite, overflow_in
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Result
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.loop import Scores
from graphc_runtime.trainer.statistics import Norm, Statistics
from graphc_runtime.typing import Shape
from graphc_runtime.wording import quoted, suggestion

type Outputs = dict[str, NDArray[Any]]
type TargetForms = tuple[tuple[str, Shape, bool], ...]
"""Each target's name, the shape of its rows, and whether they are class labels."""

MOST_KEPT = 64
"""Programs and traces per model: a loop over many settings must not keep them all."""


def feed(split: DataSplit) -> Outputs:
    """The arrays of a split, under the names of their placeholders, and contiguous so that no call copies them."""
    arrays = {**split.inputs, **{_target_name(name): array for name, array in split.targets.items()}}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _target_name(output: str) -> str:
    return f"target of {output}"


def _forms(split: DataSplit) -> TargetForms:
    return tuple([(name, array.shape[1:], array.dtype == np.int32) for name, array in split.targets.items()])


class Programs:
    """A network whose shapes are all known, with its weights and the way that its data is encoded."""

    def __init__(
        self,
        network: Network,
        weights: Store,
        preprocessing: Preprocessing,
        class_weights: Mapping[str, list[float]],
        first_row: Tensor | None = None,
    ) -> None:
        self.first_row = first_row
        self.network, self.weights = network, weights
        if network.has_padded_output:
            preprocessing = dataclasses.replace(preprocessing, real_steps=partial(real_steps, network))
        self.preprocessing, self.class_weights = preprocessing, class_weights
        self._kept: dict[Hashable, Any] = {}

    def predictor(self, settings: Settings, *, decoded: bool = True) -> CheckedEngine:
        """Gives the outputs in the data's own units or, if not `decoded`, what the preprocessing's decoders take."""
        key = ("predictor", settings.goals_key, settings.threads, decoded)
        return self._keep(key, lambda: self._engine(self._prediction(settings, decoded), settings))

    def predict(self, split: DataSplit, settings: Settings, *, decoded: bool = True) -> Outputs:
        return _outputs(self.predictor(settings, decoded=decoded), split)

    def activations(self, split: DataSplit, node: str, activated: bool, settings: Settings) -> NDArray[Any]:
        nodes = self.network.nodes
        if not isinstance(node, str) or node not in nodes:
            raise GraphcError(f"the model has no node {quoted(str(node))}; {suggestion(str(node), nodes)}")
        if activated and nodes[node].entry.activation:
            node = next(name for name, reader in nodes.items() if node in reader.inputs)
        function = Function({node: self._trace(training=False).values[node]})
        engine = self._keep(("activations", node, settings.threads), lambda: self._engine(function, settings))
        return _outputs(engine, split)[node]

    def spread(self, split: DataSplit, settings: Settings, *, decoded: bool = True) -> Outputs:
        raise GraphcError("only an ensemble has a spread\nhelp: `sweep(model, seeds=10).best` is one")

    def evaluation(self, split: DataSplit, settings: Settings) -> CheckedEngine:
        objective = self.objective(split, settings)
        key = (objective, "evaluation", settings.threads)
        return self._keep(key, lambda: self._engine(objective.evaluation(), settings))

    def evaluator(self, split: DataSplit, settings: Settings) -> Callable[[], Scores | None]:
        """Scores the split with the weights as they then are. None if its loss is not finite."""
        engine, data = self.evaluation(split, settings), feed(split)
        score = self.objective(split, settings).scorer(data, split.rows, self.weights)

        def evaluate() -> Scores | None:
            result = engine.run(data, split.rows)
            return score(result) if result.finite else None

        return evaluate

    def evaluate(self, split: DataSplit, settings: Settings) -> Scores:
        _require_rows(split)
        if (scores := self.evaluator(split, settings)()) is None:
            raise self.fault(split, settings)
        return scores

    def fault(self, split: DataSplit, settings: Settings) -> RowError:
        """Why the split cannot be scored."""
        return _fault(self.evaluation(split, settings), split)

    def evaluate_with_confusion(self, split: DataSplit, settings: Settings) -> tuple[Scores, dict[str, Confusion]]:
        objective = self.objective(split, settings)
        result = run_over(self._engine(objective.evaluation(confusion=True), settings), split)
        return objective.scorer(feed(split), split.rows, self.weights)(result), objective.confusion(result)

    def row_losses(self, split: DataSplit, settings: Settings) -> NDArray[Any]:
        objective = self.objective(split, settings)
        engine = self._keep((objective, "row losses"), lambda: self._engine(objective.row_losses(), settings))
        return run_over(engine, split).outputs["loss"]

    def value_and_grad(self, split: DataSplit, settings: Settings) -> tuple[float, Outputs]:
        objective = self.objective(split, settings)
        size = len(split) if objective.activation_penalties else None  # all rows are one batch
        engine = self._keep(
            (objective, "gradients", size), lambda: self._engine(objective.value_and_grad(), settings, size)
        )
        result = run_over(engine, split)
        gradients = {
            name: np.asarray(result.totals.get(name, np.zeros(shape)) / result.rows, np.float32)
            for name, shape in self.weights.shapes.items()
        }
        return float(result.totals["loss"]) / result.rows, gradients

    def training_step(self, objective: Objective, settings: Settings) -> TrainingStep:
        clips = settings.section.get("clip_norm"), settings.section.get("clip_value")
        key = (objective, settings.optimizer_key, clips)
        return self._keep(key, lambda: objective.training(settings.optimizer, *clips))

    def trainer(self, function: Function, moments: Store, batch_size: int, settings: Settings) -> Engine:
        key = (id(function), id(moments), batch_size, settings.threads)  # the engine keeps both alive
        return self._keep(
            key, lambda: Engine(function, self.weights, moments, batch_size=batch_size, threads=settings.threads)
        )

    @cached_property
    def statistics(self) -> Statistics | None:
        """Those that training moves."""
        norms: dict[str, Norm] = {}
        for node in self.network.nodes.values():
            if type(layer := node.layer) is BatchNorm and layer.momentum and not node.frozen:
                earlier = norms[node.owner].gain if node.owner in norms else 0  # nodes that share take turns
                gain = earlier + layer.momentum * (1 - earlier)
                norms[node.owner] = Norm(f"{node.owner}.mean", f"{node.owner}.variance", gain, layer.epsilon)
        return Statistics(list(norms.values()), self.weights) if norms else None

    def objective(self, split: DataSplit, settings: Settings, *, training: bool = False) -> Objective:
        forms = _forms(split)
        return self._keep((forms, settings.goals_key, training), lambda: self._objective(forms, settings, training))

    def own_head(self, output: str, settings: Settings) -> Head:
        """For targets in the form that training met."""
        target, trace = self.preprocessing.targets[output], self._trace(training=False)
        return self._head(trace, output, target.shape, target.dtype == "int32", settings.goals[output])

    def _objective(self, forms: TargetForms, settings: Settings, training: bool) -> Objective:
        trace = self._trace(training)
        return Objective(trace, [self._head(trace, *form, settings.goals[form[0]]) for form in forms])

    def _head(self, trace: Trace, output: str, shape: Shape, labels: bool, goal: Goal) -> Head:
        encoding = self.preprocessing.targets[output]
        target = placeholder("data", _target_name(output), (BATCH, *shape), "int32" if labels else "float32")
        task = "classification" if labels else encoding.task
        metrics = default_metrics(task) if goal.metrics is None else goal.metrics
        if len(trace.outputs) > 1:
            metrics = tuple(metric for metric in metrics if metric.task in (None, task))
        return Head(
            output,
            target if labels else _scaled(target, encoding.factor, "loss"),
            task,
            goal.loss or default_loss(trace, output, task),
            metrics,
            goal.weight,
            self.class_weights.get(output),
            positive=1 if encoding.positive is None else encoding.positive,
            offset=encoding.offset or 0.0,
            scale=encoding.scale or 1.0,
        )

    def _trace(self, training: bool) -> Trace:
        def trace() -> Trace:
            encodings, inputs = self.preprocessing.inputs, self.network.placeholders()
            scaled = {name: _scaled(x, encodings[name].factor, name) for name, x in inputs.items()}
            return self.network.trace(scaled, training=training, first_row=self.first_row)

        return self._keep(("trace", training), trace)

    def _prediction(self, settings: Settings, decoded: bool) -> Function:
        trace = self._trace(training=False)
        targets = self.preprocessing.targets
        heads = [self.own_head(name, settings) for name in targets if not decoded or targets[name].scale]
        if not decoded:
            heads = [dataclasses.replace(head, offset=0.0, scale=1.0) for head in heads]
        return Objective(trace, heads).prediction(probabilities=not decoded)

    def _engine(self, function: Function, settings: Settings, batch_size: int | None = None) -> CheckedEngine:
        return CheckedEngine(
            function,
            self.network,
            self._trace(training=False),
            self.weights,
            batch_size=batch_size,
            threads=settings.threads,
        )

    def _keep[T](self, key: Hashable, make: Callable[[], T]) -> T:
        kept: T | None = self._kept.get(key)
        if kept is None:
            if len(self._kept) >= MOST_KEPT:
                self._kept = {}
            kept = self._kept.setdefault(key, make())
        return kept


def _scaled(x: Tensor, factor: float, node: str) -> Tensor:
    with tracing(Origin(node)):
        return x if factor == 1 else x * factor


def _require_rows(split: DataSplit) -> None:
    if not len(split):
        raise GraphcError("the data has no rows")


def _outputs(engine: CheckedEngine, split: DataSplit) -> Outputs:
    names = engine.function.outputs
    if split.rows is None and len(split.inputs) == len(names) == 1:
        (x,), (name,) = split.inputs.values(), names
        if (output := engine.predict(x)) is not None:
            return {name: output}
    if not len(split):
        return {name: np.zeros((0, *x.shape[1:]), x.dtype) for name, x in names.items()}
    return run_over(engine, split).outputs


def run_over(engine: CheckedEngine, split: DataSplit) -> Result:
    _require_rows(split)
    result = engine.run(feed(split), split.rows)
    if not result.finite:
        raise _fault(engine, split)
    return result


def _fault(engine: CheckedEngine, split: DataSplit) -> RowError:
    return find_non_finite(split) or overflow_in(engine.worst_row(feed(split), split.rows))
