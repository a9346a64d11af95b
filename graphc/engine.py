"""Joins the compiler to the runtime: a traced function, compiled for the data that it meets."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_compiler.ir import Function
from graphc_compiler.ir.interpreter import interpret
from graphc_runtime.batches import Arrays, Batches, Result
from graphc_runtime.store import Store


class Engine:
    """An Executable. It is cheap to make, compiles when first used, and is worth keeping after that.

    `batch_size` is the most rows that one step sees. Without it, rows must not affect one another except through
    totals, and any number of them can run. Data may be uint8, int32 or float32 in any layout, or anything that
    casts to the placeholder's type.
    """

    def __init__(
        self,
        function: Function,
        weights: Store,
        moments: Store | None = None,
        *,
        batch_size: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.function, self.weights, self.moments = function, weights, moments or Store({})
        self.batch_size, self.threads = batch_size, threads

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        rows = np.arange(len(next(iter(data.values()))), dtype=np.int32) if rows is None else rows
        batches = Batches(rows, self.batch_size or len(rows), shuffle=False)
        return self.train(data, batches, 0, np.zeros(batches.per_pass, np.float32))

    def predict(self, x: object) -> NDArray[Any] | None:
        """The quickest way through a function of one input and one output.

        None if `x` is not a finite array of the input's own shape, ready to use as it is: `run` takes the rest.
        """
        return None

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        function, seen, steps, finite = self.function, 0, 0, True
        totals = {name: np.zeros(value.shape) for name, value in function.totals.items()}
        outputs: dict[str, list[NDArray[Any]]] = {name: [] for name in function.outputs}
        while finite and steps < len(rates):
            rows = self.rows_of(batches, first_step + steps)
            scalars = {"rate": rates[steps], "step": first_step + steps, "seed": batches.seed}
            batch = {name: array[rows] for name, array in data.items()}
            stores: Any = {"weight": self.weights, "moment": self.moments}
            values = interpret(function.tensors(), {"data": batch, "scalar": scalars, **stores}, np.float32)
            for name, value in function.totals.items():
                totals[name] += values[value]
            for name, value in function.outputs.items():
                outputs[name].append(values[value].copy())
            updates: Any = [(old.op, values[new].copy()) for old, new in function.updates.items()]
            for old, new in updates:
                stores[old.role][old.name][...] = new
            seen, steps, finite = seen + len(rows), steps + 1, all(np.isfinite(x).all() for x in totals.values())
        return Result(finite, steps, seen, totals, {name: np.concatenate(parts) for name, parts in outputs.items()})

    def rows_of(self, batches: Batches, step: int) -> NDArray[np.int32]:
        number, batch = divmod(step, batches.per_pass)
        generator = np.random.default_rng([batches.seed, number])
        order = generator.permutation(batches.rows) if batches.shuffle else batches.rows
        return order[batch * batches.size :][: batches.size]
