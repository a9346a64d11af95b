"""Loops over time, which is axis 1. They are of fixed length and never unrolled.

A loop's body is ordinary tensors of the same graph, traced once. `Carry` and `TimeSlice` lead into it, `Scan` ties it
together, and `Stacked` and `Final` lead out. Tensors from outside, such as weights, are used in it directly.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile

from graphc_compiler.ir.leaves import iota
from graphc_compiler.ir.tensor import BATCH, DType, Primitive, ShapeError, Tensor, topological_order
from graphc_runtime.typing import Shape


@dataclass(frozen=True, eq=False)
class Recurrence:
    length: int
    reverse: bool = False

    @property
    def times(self) -> range:
        """The positions on axis 1, in the order that they are visited."""
        return range(self.length)[:: -1 if self.reverse else 1]


@dataclass(frozen=True)
class Carry(Primitive):
    """The state as a step begins. Its input is the state before the first step."""

    loop: Recurrence
    index: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype


@dataclass(frozen=True)
class TimeSlice(Primitive):
    """Its input's slice at the current time."""

    loop: Recurrence

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (xs,) = inputs
        if xs.shape[:2] != (BATCH, self.loop.length):
            raise ShapeError(f"a loop of {self.loop.length} steps cannot run along axis 1 of {xs}")
        return (BATCH, *xs.shape[2:]), xs.dtype


@dataclass(frozen=True)
class Scan(Primitive):
    """Ties a loop together: its inputs are the carries, their next values, and the outputs. Its own type is a dummy."""

    loop: Recurrence

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        return (BATCH,), "float32"


@dataclass(frozen=True)
class Stacked(Primitive):
    """Takes the `Scan` and a tensor of the body. Gives that tensor at every time, as (batch, time, ...)."""

    loop: Recurrence

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        _, value = inputs
        return (BATCH, self.loop.length, *value.shape[1:]), value.dtype


@dataclass(frozen=True)
class Final(Primitive):
    """Takes the `Scan`, and gives a carry's value after the last step."""

    loop: Recurrence
    index: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        carry = inputs[0].inputs[self.index]
        return carry.shape, carry.dtype


def carried(scan_node: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each carry of a loop, with the value that it takes for the next step."""
    leading = takewhile(
        lambda item: isinstance(item[1].op, Carry) and item[1].op.index == item[0], enumerate(scan_node.inputs)
    )
    carries = [carry for _, carry in leading]
    return list(zip(carries, scan_node.inputs[len(carries) :], strict=False))


def loop_membership(order: Iterable[Tensor]) -> dict[Tensor, Recurrence]:
    """The loop of every tensor that is in a body. `order` must be topological, and the result keeps it."""
    loops: dict[Tensor, Recurrence] = {}
    for tensor in order:
        if isinstance(tensor.op, Scan | Stacked | Final):
            continue
        within = [loops[source] for source in tensor.inputs if source in loops]
        if len(set(within)) > 1 or (within and isinstance(tensor.op, Carry | TimeSlice)):
            raise ShapeError("loops cannot be nested")
        if isinstance(tensor.op, Carry | TimeSlice):
            loops[tensor] = tensor.op.loop
        elif within:
            loops[tensor] = within[0]
    return loops


def body_of(loop: Recurrence, results: Iterable[Tensor]) -> list[Tensor]:
    """The tensors of a loop's body that `results` need, inputs first."""
    return [tensor for tensor, owner in loop_membership(topological_order(results)).items() if owner is loop]


_being_traced: ContextVar[Recurrence | None] = ContextVar("loop", default=None)


def current_time() -> Tensor | None:
    """The index of the current time, with shape (batch,). None outside a `scan`."""
    loop = _being_traced.get()
    return None if loop is None else TimeSlice(loop)(iota((BATCH, loop.length), 1))


def scan(
    step: Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]],
    initial: Sequence[Tensor],
    xs: Sequence[Tensor],
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `step(state, slices) -> (state, outputs)` along axis 1 of `xs`. Gives the last state and all the outputs."""
    if not xs or xs[0].rank < 2:
        raise ShapeError("a loop needs a sequence to run along, of shape (batch, time, ...)")
    loop = Recurrence(xs[0].shape[1], reverse)
    carries = [Carry(loop, index)(value) for index, value in enumerate(initial)]
    token = _being_traced.set(loop)
    try:
        following, outputs = step(carries, [TimeSlice(loop)(x) for x in xs])
    finally:
        _being_traced.reset(token)
    if [(x.shape, x.dtype) for x in following] != [(x.shape, x.dtype) for x in carries]:
        raise ShapeError(f"a loop's state must keep its type, but goes from {carries} to {list(following)}")
    scan_node = Scan(loop)(*carries, *following, *outputs)
    if not all(tensor.batched for tensor in (*scan_node.inputs, *body_of(loop, [scan_node]))):
        raise ShapeError("everything that a loop carries, computes or gives needs the batch axis")
    return [Final(loop, index)(scan_node) for index in range(len(carries))], [
        Stacked(loop)(scan_node, y) for y in outputs
    ]
