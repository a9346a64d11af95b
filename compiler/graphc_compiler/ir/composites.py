"""Functions that several layers and losses share, written over the primitives."""

import math
import zlib
from collections.abc import Container

from graphc_compiler.ir.elementwise import apply, equal, exp, log, stop_gradient
from graphc_compiler.ir.leaves import iota, random_seed, step_number
from graphc_compiler.ir.recurrence import current_time
from graphc_compiler.ir.reductions import flat_index
from graphc_compiler.ir.tensor import BATCH, Tensor
from graphc_compiler.ir.views import expand_dims
from graphc_runtime.typing import Shape


def _peak(x: Tensor, axis: int) -> Tensor:
    # Subtracting it keeps exp from overflowing, and cancels out of every gradient.
    return stop_gradient(x.max(axis, keepdims=True))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    powers = exp(x - _peak(x, axis))
    return powers * (1 / powers.sum(axis, keepdims=True))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    shifted = x - _peak(x, axis)
    return shifted - log(exp(shifted).sum(axis, keepdims=True))


def log_sum_exp(x: Tensor, axis: int = -1) -> Tensor:
    """Keeps the axis, at size one."""
    peak = _peak(x, axis)
    return peak + log(exp(x - peak).sum(axis, keepdims=True))


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """A new last axis that is true at each label. Select with it, as `where(one_hot(...), x, 0)`."""
    return equal(expand_dims(labels, -1), iota((classes,), 0))


def stream_number(name: str, taken: Container[int] = ()) -> int:
    """The name's hash or, if that is taken, a negative number, which is no other name's hash."""
    number = zlib.crc32(name.encode()) >> 1
    while number in taken:
        number = (number + 1) % 2**31 - 2**31
    return number


def random_uniform(shape: Shape, stream: str | int, first_row: Tensor | None = None) -> Tensor:
    """Numbers in [0, 1) that depend only on the seed, the step, the stream, the position and a loop's time."""
    number = stream_number(stream) if isinstance(stream, str) else stream
    key = apply("mix", step_number(), apply("mix", random_seed(), number))
    if (time := current_time()) is not None and shape[:1] == (BATCH,):
        key = apply("mix", time.reshape((BATCH, *[1] * (len(shape) - 1))), key)
    position = flat_index(shape, tuple(range(len(shape))))
    if first_row is not None and shape[:1] == (BATCH,):
        position = position + first_row * math.prod(shape[1:])
    return apply("unit_interval", apply("mix", position, key))
