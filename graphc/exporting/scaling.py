"""The encoding of inputs and the decoding of outputs, traced into an ONNX file."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from graphc.programs import unscaled
from graphc_compiler.ir import BATCH, Origin, Tensor, maximum, minimum, placeholder, table, to_float, tracing, where
from graphc_compiler.ir.leaves import Placeholder
from graphc_compiler.onnx import operator
from graphc_compiler.onnx.graph import Graph, Native
from graphc_runtime.data import Calendar, Category, InputEncoding, MissingFlag, Number, TargetEncoding, Words
from graphc_runtime.errors import GraphcWarning
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed

_NEGLIGIBLE = 1e-6
_LARGEST = float(np.finfo(np.float32).max)


def given_encoders(encoding: InputEncoding) -> list[Number | Category | Words]:
    """Those whose values the caller gives. The file works out calendars and flags itself, which come after them."""
    return [each for each in encoding.encoders if isinstance(each, Number | Category | Words)]


def date_origin(number: Number) -> int:
    """The day that the caller counts from. It lies among the dates, so that float32 can hold their times of day."""
    return round(number.fill) if number.is_date else 0


def raw_input(x: Tensor, encoding: InputEncoding, is_series: bool = False) -> Tensor:
    """What the file takes in place of the network's own input."""
    given, whole = (sum(each.width for each in part) for part in (given_encoders(encoding), encoding.encoders))
    if given == whole:
        return x
    assert isinstance(x.op, Placeholder)
    steps = math.prod(encoding.shape) // whole
    return placeholder("data", x.op.name, (BATCH, steps, given) if steps > 1 or is_series else (BATCH, given))


def encoded_input(x: Tensor, encoding: InputEncoding, steps: int = 1) -> Tensor:
    """`steps` is the length of a series' window."""
    with tracing(Origin(encoding.name)):
        if encoding.offset is None or encoding.scale is None:
            return x if encoding.factor == 1 else x * encoding.factor
        offset, scale = np.array(encoding.offset), np.array(encoding.scale)
        if encoding.encoders:
            y, offset = _features(x, encoding, steps), offset - _by_feature(encoding, date_origin, 0)
        else:
            y = in_rows(x, len(scale))
        if len(coarse := np.flatnonzero(abs(offset) > 2**14 * abs(scale))):
            names = listed((encoding.names or [encoding.name] * len(scale))[position] for position in coarse)
            message = f"the values of {names} are large and close together, and ONNX takes them as float32"
            warnings.warn(
                f"{message}, which rounds them, so its results can differ from `predict`'s", GraphcWarning, stacklevel=2
            )
        y = (y - table(offset)) / table(scale)
        # What float32 rounds off an offset matters if the values are large and close together, as years or times are.
        lost = (offset - offset.astype(np.float32)) / scale
        return (y - table(lost) if abs(lost).max() > _NEGLIGIBLE else y).reshape((BATCH, *encoding.shape))


def decoded_output(y: Tensor, target: TargetEncoding) -> Tensor:
    """The IR has no float64, so a target that needs it is declared as float32 here, and corrected in the file."""
    if not target.needs_float64:
        return unscaled(y, target)
    target = target.of_output

    def in_float64(graph: Graph, name: str) -> str:
        scale, offset = (
            graph.constant(np.resize(each or (), y.shape[1:]), np.float64) for each in (target.scale, target.offset)
        )
        return graph.add("Add", graph.add("Mul", graph.cast(name, np.float64), scale), offset)

    with tracing(Origin(target.name)):
        return Native(y.shape, "float32", in_float64)(y)


def _features(x: Tensor, encoding: InputEncoding, steps: int) -> Tensor:
    """A table's encoded features, before they are scaled. Each step is applied to all, and kept where it belongs."""
    given = given_encoders(encoding)
    columns = [each.column for each in given for _ in range(each.width)]
    y, derived = in_rows(x, len(columns)), encoding.encoders[len(given) :]
    if derived:
        sources = [*range(len(columns)), *(columns.index(each.column) for each in derived for _ in range(each.width))]
        y = gathered(y, sources, y.rank - 1)
    is_flagged = is_nan(y)
    if steps > 1:
        y = carried_forward(y.reshape((BATCH, steps, y.shape[-1]))).reshape(y.shape)
    raw, is_missing = y, is_nan(y) if steps > 1 else is_flagged
    y = where(is_missing, table(_by_feature(encoding, lambda number: number.fill - date_origin(number), 0)), y)
    numbers = [each for each in given if isinstance(each, Number)]
    if any(number.limits for number in numbers):
        low = _by_feature(encoding, lambda n: n.limits[0] - date_origin(n) if n.limits else -_LARGEST, -_LARGEST)
        high = _by_feature(encoding, lambda n: n.limits[1] - date_origin(n) if n.limits else _LARGEST, _LARGEST)
        y = minimum(maximum(y, table(low.clip(-_LARGEST))), table(high.clip(max=_LARGEST)))
    if any(number.curve for number in numbers):
        center = _by_feature(encoding, lambda number: number.curve.center if number.curve else 0, 0)
        width = _by_feature(encoding, lambda number: number.curve.width if number.curve else 0, 0)
        curved = operator("Asinh", y.shape, (y - table(center)) / table(np.where(width, width, 1)))
        y = where(table(width > 0) > 0, curved, y)
    origins, start = {number.column: date_origin(number) for number in numbers}, len(columns)
    frequencies, phases, is_flag = np.zeros((3, y.shape[-1]))
    for each in derived:
        is_flag[start] = isinstance(each, MissingFlag)
        for position, (_, frequency, phase) in enumerate(each.waves if isinstance(each, Calendar) else (), start):
            frequencies[position], phases[position] = frequency, (phase + frequency * origins[each.column]) % math.tau
        start += each.width
    if frequencies.any():
        waves = where(is_missing, 0, operator("Sin", y.shape, raw * table(frequencies) + table(phases)))
        y = where(table(frequencies) > 0, waves, y)
    return where(table(is_flag) > 0, to_float(is_flagged), y) if is_flag.any() else y


def is_nan(x: Tensor) -> Tensor:
    return operator("IsNaN", x.shape, x, dtype="bool")


def gathered(x: Tensor, positions: Sequence[int] | Array, axis: int) -> Tensor:
    shape = (*x.shape[:axis], len(positions), *x.shape[axis + 1 :])
    return Native(
        shape, "float32", lambda graph, name: graph.add("Gather", name, graph.constant(positions), axis=axis)
    )(x)


def carried_forward(windows: Tensor) -> Tensor:
    """Each NaN takes the last value before it in its window. The reach doubles with each pass."""
    steps = np.arange(windows.shape[1])
    for power in range((len(steps) - 1).bit_length()):
        windows = where(is_nan(windows), gathered(windows, (steps - 2**power).clip(0), 1), windows)
    return windows


def _by_feature(encoding: InputEncoding, of_number: Callable[[Number], float], otherwise: float) -> Array:
    return np.array(
        [of_number(e) if isinstance(e, Number) else otherwise for e in encoding.encoders for _ in range(e.width)]
    )


def in_rows(x: Tensor, width: int) -> Tensor:
    """A scaling runs along a table's columns, which an input's stated shape may have split or joined."""
    return x if x.shape[-1] == width else x.reshape((BATCH, math.prod(x.shape[1:]) // width, width))
