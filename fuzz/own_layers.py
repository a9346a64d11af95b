"""Layers such as users write, which combine the primitives in ways that no built-in layer does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from unittest import mock

from graphc import ops
from graphc_compiler.definition import option
from graphc_compiler.ir import BATCH, Tensor
from graphc_compiler.layers.scope import Layer, Scope, layer
from graphc_runtime.typing import Shape

type Param = Callable[[Shape], Tensor]
"""Makes the step's weight."""


def _looked_up(scope: Scope, x: Tensor, param: Param) -> Tensor:
    """In a table that is computed, by an index that is."""
    return x + ops.gather(ops.tanh(param((5,))), ops.to_int(x > 0) * 3 + ops.iota(x.shape, -1))


def _always_one_entry(scope: Scope, x: Tensor, param: Param) -> Tensor:
    entry = ops.gather(param((3, x.shape[-1])), ops.constant(1, x.shape[:-1], "int32"))
    scope.penalize(0.01 * entry.sum())
    return x + entry


def _histogram(scope: Scope, x: Tensor, param: Param) -> Tensor:
    bins = ops.to_int(x > 0)
    sums, counts = (ops.scatter_add(values, bins, 2) for values in (x, ops.constant(1, x.shape)))
    return x - 0.5 * ops.gather(sums / (counts + 1), bins)


def _known_when_compiling(scope: Scope, x: Tensor, param: Param) -> Tensor:
    twos = ops.contract("i,i->i", ops.constant(1, x.shape[-1:]), ops.constant(2, x.shape[-1:]))
    return ops.minimum(x, 1 / (twos - 2)) * (1 + ops.to_float(~(twos > 0)))


def _times_its_transpose(scope: Scope, x: Tensor, param: Param) -> Tensor:
    kernel = param((x.shape[-1], 3))
    return x + ops.contract("...i,ij->...j", x, ops.contract("ik,jk->ij", kernel, kernel))


def _running_sum(scope: Scope, x: Tensor, param: Param) -> Tensor:
    """Backwards, with noise, and with a count beside it."""
    shape, keep = (BATCH, *x.shape[2:]), ops.sigmoid(param(x.shape[2:] or (1,)))

    def step(state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        total = keep.reshape(x.shape[2:]) * state[0] + slices[0] * (scope.uniform(shape) if scope.training else 0.5)
        return [total, state[1] + 1], [total / ops.to_float(state[1])]

    return ops.scan(step, [ops.constant(0, shape), ops.constant(1, shape, "int32")], [x], reverse=True)[1][0]


def _penalized(scope: Scope, x: Tensor, param: Param) -> Tensor:
    scope.penalize(0.1 * (x * x).mean(range(1, x.rank)))
    return x


STEPS: dict[str, Callable[[Scope, Tensor, Param], Tensor]] = {
    "less the mean of the batch": lambda scope, x, param: x - 0.5 * x.mean(0),
    "less the maximum of the batch": lambda scope, x, param: x - 0.1 * x.max(0),
    "reversed": lambda scope, x, param: x + ops.slice_axis(x, -1, None, None, -1) * param(x.shape[-1:]),
    "shifted": lambda scope, x, param: (
        ops.slice_axis(ops.pad(x, [(0, 0), (1, 0), *[(0, 0)] * (x.rank - 2)], 0.5), 1, 0, -1) + x
    ),
    "partly fixed": lambda scope, x, param: ops.tanh(x) + ops.stop_gradient(ops.softmax(x, 1)) * x,
    "looked up": _looked_up,
    "always one entry": _always_one_entry,
    "histogram": _histogram,
    "known when compiling": _known_when_compiling,
    "times its transpose": _times_its_transpose,
    "running sum": _running_sum,
    "penalized": _penalized,
}


class Formula(Layer):
    """Some of `STEPS`, one after another."""

    steps: Sequence[str] = option("Their names.")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        for name in self.steps:
            x = STEPS[name](
                scope, x, partial(scope.param, name.replace(" ", "_"), initializer={"normal": {"std": 0.1}})
            )
        return x


class Slope(Layer):
    """The gradient of a small network for its input. Training derives it again."""

    units: int = option("The width of that network.", minimum=1)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        kernel = scope.param("kernel", (x.shape[-1], self.units), "glorot_uniform")
        (slope,) = ops.gradients(ops.tanh(ops.contract("...i,io->...o", x, kernel)), [x])
        assert slope is not None
        return slope


@contextmanager
def own_layers() -> Iterator[None]:
    """Specs can name them meanwhile."""
    with mock.patch.dict(layer.kinds):
        layer("formula")(Formula)
        layer("slope")(Slope)
        yield
