"""Translates the IR's View, Place and Contract, each of which takes a chain of ONNX's simpler operators."""

import math
from collections.abc import Sequence

import numpy as np

from graphc_compiler.ir import BATCH, Tensor
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.views import IndexMap, Place
from graphc_compiler.onnx.graph import Graph
from graphc_runtime.typing import Array, Shape

_BEFORE_FIRST = -(2**63)


def unrepeated(view: IndexMap) -> Shape:
    """A view's shape, with size one along the axes that it only broadcasts."""
    return tuple(size if step else 1 for size, step in zip(view.shape, view.steps, strict=True))


def is_broadcast(view: IndexMap, base: Shape) -> bool:
    added = len(view.shape) - len(base)
    steps = [None] * added + [None if size == 1 else (axis, 1) for axis, size in enumerate(base)]
    return list(view.steps) == steps and unrepeated(view)[added:] == base


def translate_view(graph: Graph, x: str, base: Shape, view: IndexMap) -> str:
    """The view, at its unrepeated shape: pick from each axis of the base, split the picks, and put them in order."""
    moving = {axis: step for axis, step in enumerate(view.steps) if step}
    order = sorted(moving, key=lambda axis: (moving[axis][0], -abs(moving[axis][1])))
    picked = list(base)
    for source in (axis for axis, size in enumerate(base) if size != BATCH):
        indices = np.array(view.start[source])
        for axis in (axis for axis in order if moving[axis][0] == source):
            indices = np.add.outer(indices, np.arange(view.shape[axis]) * moving[axis][1])
        x, picked[source] = _pick(graph, x, source, base[source], indices.ravel()), indices.size
    if order != list(moving):
        x = graph.reshape(x, picked, [view.shape[axis] for axis in order])
        x, picked = graph.transpose(x, [order.index(axis) for axis in moving]), [view.shape[axis] for axis in moving]
    return graph.reshape(x, picked, unrepeated(view))


def _pick(graph: Graph, x: str, axis: int, size: int, indices: Array) -> str:
    if np.array_equal(indices, np.arange(size)):
        return x
    step, *uneven = set(np.diff(indices)) or {1}
    if uneven or not step:
        return graph.add("Gather", x, graph.constant(indices), axis=axis)
    stop = indices[-1] + np.sign(step)
    return graph.add(
        "Slice", x, *(graph.constant([n]) for n in (indices[0], _BEFORE_FIRST if stop < 0 else stop, axis, step))
    )


def translate_place(graph: Graph, place: Place, parts: Sequence[str], result: Tensor) -> str:
    """As Concat, Pad or ScatterElements, for a Place that came from `concat`, `pad` or `unwindow`."""
    first, *others = place.maps
    if others:
        return graph.add("Concat", *parts, axis=np.flatnonzero(others[0].start)[0])
    if first == IndexMap.block(first.shape, first.start):
        after = np.subtract(place.shape, first.shape) - first.start
        widths, fill = graph.constant([*first.start, *after]), graph.constant(place.fill, result.dtype)
        return graph.add("Pad", parts[0], widths, fill)
    rows, size = place.shape[0], math.prod(place.shape[1:])
    positions = np.arange(size).reshape(1, *place.shape[1:])
    targets = IndexMap((1, *first.shape[1:]), first.steps, first.start).read(positions, 1).ravel()
    total = graph.add(
        "ScatterElements",
        graph.expand(graph.constant(0, result.dtype), (rows, size)),
        graph.expand(graph.constant(targets), (rows, targets.size)),
        graph.reshape(parts[0], first.shape, (rows, targets.size)),
        axis=1,
        reduction="add",
    )
    return graph.reshape(total, (rows, size), place.shape)


def translate_contract(graph: Graph, product: Contract, operands: Sequence[str], result: Tensor) -> str:
    """As a MatMul, since few runtimes have Einsum."""
    left, right = product.left, product.right
    sizes = dict(zip(left + right, result.inputs[0].shape + result.inputs[1].shape, strict=True))
    shared = [letter for letter in product.result if letter in left and letter in right]
    rows = "".join(letter for letter in product.result if letter not in right)
    columns = "".join(letter for letter in product.result if letter not in left)
    summed = "".join(letter for letter in left if letter not in product.result)
    leading = [*shared, rows] if shared or not rows else list(rows)

    def merged(groups: Sequence[str]) -> list[int]:
        return [max(math.prod(sizes[letter] for letter in group), BATCH) for group in groups]

    def arranged(x: str, letters: str, groups: Sequence[str]) -> str:
        order = "".join(groups)
        return graph.reshape(graph.transpose(x, list(map(letters.index, order))), merged(order), merged(groups))

    y = graph.add(
        "MatMul",
        arranged(operands[0], left, [*leading, summed]),
        arranged(operands[1], right, [*shared, summed, columns]),
    )
    order = "".join([*leading, columns])
    y = graph.reshape(y, merged([*leading, columns]), merged(order))
    return graph.transpose(y, list(map(order.index, product.result)))
