"""The loss as two of a model's numbers vary, and the paths that training took through them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from graphc.programs import Programs
from graphc.state import ModelState
from graphc.visual.sampling import sample
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted, suggestion

MOST_ROWS = 2_000
POINTS_PER_SIDE = 61
_MARGIN = 0.15


@dataclass(frozen=True)
class Surface:
    names: list[str]
    grid: list[Array]
    """The values that each of the two numbers takes."""
    losses: Array
    """A row for each value of the second, and NaN where the loss overflows."""
    paths: list[Array]
    """For each history, the pair at the start and after each epoch."""


@dataclass(frozen=True)
class _Coordinate:
    """One number of a weight."""

    weight: str
    index: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.weight}{list(self.index)}"


def loss_surface(
    state: ModelState,
    x: Any,
    y: Any,
    over: Sequence[str] | None = None,
    histories: Sequence[Mapping[str, Any]] | None = None,
    limits: Sequence[Sequence[float]] | None = None,
    **train: Any,
) -> Surface:
    """Every other number stays at its present value. The model's own weights are not touched."""
    state.require_single("drawn as a loss surface")
    programs = state.programs_scored_by(train)
    weights = Store.of(programs.weights)
    first, second = numbers = _two_numbers(over, weights)
    if histories is None:
        histories = [state.history] if all(number.weight in state.history for number in numbers) else []
    paths = [_path(history, numbers) for history in ([histories] if isinstance(histories, Mapping) else histories)]
    here = np.array([[weights[number.weight][number.index] for number in numbers]])
    ranges = _around(np.concatenate([here, *paths])) if limits is None else _checked(limits)
    grid = [np.linspace(low, high, POINTS_PER_SIDE) for low, high in ranges]

    probe = Programs(programs.network, weights, programs.preprocessing, programs.class_weights, programs.config)
    split = state.reread_part("train") if x is None else programs.preprocessing.encode(x, y, targets=True)
    rows = sample(split, MOST_ROWS)
    probe.evaluate(rows)  # raises if the data itself is at fault
    evaluate = probe.evaluator(rows)

    def loss_at(across: float, up: float) -> float:
        weights[first.weight][first.index], weights[second.weight][second.index] = across, up
        return scores["loss"] if (scores := evaluate()) else np.nan

    losses = np.array([[loss_at(across, up) for across in grid[0]] for up in grid[1]])
    if np.isnan(losses).all():
        raise GraphcError("the loss overflows float32 everywhere within these `limits`")
    return Surface(list(map(str, numbers)), grid, losses, paths)


def _two_numbers(over: Sequence[str] | None, weights: Store) -> list[_Coordinate]:
    if over is None:
        every = (_Coordinate(name, index) for name, shape in weights.shapes.items() for index in np.ndindex(shape))
        numbers = list(islice(every, 3))
    else:
        numbers = [_number(str(text), weights) for text in ([over] if isinstance(over, str) else over)]
    if len(numbers) != 2 or numbers[0] == numbers[1]:
        raise GraphcError(
            "a loss surface is drawn over two different numbers of the model\n"
            'help: name them, as in `over=("dense_0.kernel[0, 0]", "dense_0.bias[0]")`'
        )
    return numbers


def _number(text: str, weights: Store) -> _Coordinate:
    """From `dense_0.kernel[0, 1]`. A weight of one number needs no index."""
    match = re.fullmatch(r"(.*)\[ *(\d+(?: *, *\d+)*) *]", text, re.DOTALL)
    name = match[1] if match else text
    if name not in weights:
        raise GraphcError(f"the model has no weight {quoted(name)}; {suggestion(name, weights)}")
    shape = weights[name].shape
    index = tuple(map(int, match[2].split(","))) if match else (0,) * len(shape)
    inside = len(index) == len(shape) and all(i < size for i, size in zip(index, shape, strict=True))
    if not inside or (not match and weights[name].size > 1):
        example = _Coordinate(name, (0,) * len(shape))
        raise GraphcError(
            f"{quoted(text)} is not one number of a weight of shape {shape}, as {quoted(str(example))} is"
        )
    return _Coordinate(name, index)


def _path(history: Mapping[str, Any], numbers: list[_Coordinate]) -> Array:
    if absent := [number.weight for number in numbers if number.weight not in history]:
        wanted = list(dict.fromkeys(number.weight for number in numbers))
        raise GraphcError(f"a history did not record {quoted(absent[0])}\nhelp: train with `record={wanted}`")
    return np.transpose([[value[number.index] for value in history[number.weight]] for number in numbers])


def _around(points: Array) -> Array:
    """Both ranges hold every point, with room to spare."""
    low, high = points.min(0).astype(np.float64), points.max(0).astype(np.float64)
    margin = np.where(high > low, _MARGIN * (high - low), np.maximum(abs(high), 1))
    return np.transpose([low - margin, high + margin])


def _checked(limits: Sequence[Sequence[float]]) -> Array:
    try:
        ranges = np.array(limits, np.float64)
    except TypeError, ValueError:
        ranges = np.empty(0)
    if ranges.shape != (2, 2) or not (abs(ranges) < 1e38).all() or (ranges[:, 0] >= ranges[:, 1]).any():
        raise GraphcError("`limits` takes a low and a high value for each number, as in `((-1, 1), (0, 5))`")
    return ranges
