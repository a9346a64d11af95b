"""A case made real, by the same route as a user's model: its weights, its data, and the function of each task."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fuzz.case import Case, Task
from fuzz.own_layers import own_layers
from graphc.config import TrainConfig
from graphc.programs import Programs, feed
from graphc.state.data_shapes import signature_of
from graphc_compiler.ir import Function
from graphc_compiler.objective.transforms import Moment
from graphc_compiler.spec import parse_spec
from graphc_runtime.data import DataSplit, Preprocessing
from graphc_runtime.execution.store import Store
from graphc_runtime.typing import Array


class Subject:
    @own_layers()
    def __init__(self, case: Case) -> None:
        spec = parse_spec(case.spec, f"seed {case.seed}")
        self.case, self.network, self._config = case, spec.network, TrainConfig.of(spec, spec.train)
        self.weights = Store({name: weight.tensor.shape for name, weight in self.network.shape_trace.weights.items()})
        self._preprocessing = Preprocessing.plain(signature_of(spec, self._config))
        self._programs = Programs(self.network, self.weights, self._preprocessing, {}, self._config)

    def function(self, task: Task) -> tuple[Function, Mapping[str, Moment]]:
        programs = self._programs
        if task == "predict":
            return programs.predictor().function, {}
        objective = programs.objective(self._split(1), training=task == "train")
        if task == "gradients":
            return objective.value_and_grad(), {}
        step = programs.training_step(objective)
        return step.function, step.moments

    @cached_property
    def initial_weights(self) -> dict[str, Array]:
        """Biases, scales and empty states are moved off their zeros and ones, which would hide mistakes."""
        generator, weights = np.random.default_rng(self.case.seed), self.network.initial_weights(self.case.seed)
        for array in weights.values():
            array += generator.uniform(-0.2, 0.2, array.shape) if array.ndim == 1 or not array.any() else 0
        return weights

    def data(self, rows: int) -> dict[str, Array]:
        return feed(self._split(rows))

    def _split(self, rows: int) -> DataSplit:
        generator = np.random.default_rng([self.case.seed, rows])
        inputs = {name: self._input(name, rows, generator) for name in self.network.inputs}
        return DataSplit(inputs, {name: self._target(name, rows, generator) for name in self.network.outputs})

    def _input(self, name: str, rows: int, generator: np.random.Generator) -> Array:
        shape = (rows, *self._preprocessing.inputs[name].shape)
        if limit := self.network.index_limits.get(name):
            lengths = generator.integers(0, shape[1], (rows, 1), endpoint=True)
            tokens = generator.integers(1, limit, shape, np.int32) * (np.arange(shape[1]) < lengths)
            return np.asarray(tokens[:, ::-1] if self.case.seed % 2 else tokens)
        if self.case.data == "dense":
            return generator.standard_normal(shape, np.float32)
        present = generator.random(shape, np.float32) < 0.12
        if self.case.data == "bytes":
            return np.asarray(generator.integers(1, 4, shape, np.uint8) * present)
        return np.asarray(generator.standard_normal(shape, np.float32) * present)

    def _target(self, name: str, rows: int, generator: np.random.Generator) -> Array:
        target = self._preprocessing.targets[name]
        loss = self._config.outputs[name].loss
        if target.dtype != "int32":
            return generator.random((rows, *target.shape), np.float32)
        if self.case.labels or not loss or loss.expects not in ("softmax", "sigmoid"):
            return generator.integers(0, target.width, (rows, *target.shape), np.int32)
        shares = generator.random((rows, *self.network.shape_trace.values[name].shape[1:]), np.float32) + 0.01
        return np.asarray(shares / shares.sum(-1, keepdims=True)) if loss.expects == "softmax" else shares / 1.01
