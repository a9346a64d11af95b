"""Applies one node's layer to tensors, and checks what goes in and what comes out."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from graphc_compiler import limits
from graphc_compiler.ir import Origin, Tensor, format_shape, tracing
from graphc_compiler.layers.ragged import Compaction
from graphc_compiler.layers.scope import Layer, LayerError, Scope, Trace, Weight
from graphc_compiler.network.node import Node
from graphc_runtime.wording import counted


class InputCountError(LayerError):
    """Too few or too many inputs, whatever their shapes."""


@cache
def input_counts(forward: Callable[..., Tensor]) -> tuple[int, float]:
    """The fewest and the most inputs that a layer's `forward` takes."""
    parameters = list(inspect.signature(forward, annotation_format=Format.FORWARDREF).parameters.values())[2:]
    named = [parameter for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]
    fewest = sum(parameter.default is parameter.empty for parameter in named)
    return max(fewest, 1), len(named) if named == parameters else math.inf


def apply(trace: Trace, node: Node, layer: Layer, inputs: Sequence[Tensor]) -> list[Weight]:
    """Add `node` to the trace, and give the weights that it used."""
    fewest, most = input_counts(type(layer).forward)
    if not fewest <= len(inputs) <= most:
        upper = "or more" if most == math.inf else f"to {most}"
        wanted = counted(fewest, "input") if fewest == most else f"{fewest} {upper} inputs"
        help = "name them, as in `from: [a, b]`"
        if len(inputs) > most:
            help = "join them first, with `concatenate` or `add`"
        raise InputCountError(f"`{layer.kind}` takes {wanted}, but is given {len(inputs)}", help=help)
    masks = tuple(trace.masks.get(source) for source in node.inputs)
    scope = Scope(trace, node.name, node.owner, node.frozen, masks)
    with tracing(Origin(node.name)):
        result = _forward(scope, layer, inputs)
    if not isinstance(result, Tensor) or not result.batched:
        raise LayerError(f"`{layer.kind}` must give one tensor with the batch axis first, but gave {result!r}")
    if result.rank > limits.RANK:
        raise LayerError(f"the result is past the limit of {limits.RANK} axes")
    if math.prod(result.shape[1:]) > limits.SIZE:
        raise LayerError(f"{format_shape(result.shape)} is past the limit of {limits.SIZE:,} values in one example")
    trace.values[node.name] = result
    if node.name not in trace.masks and result.rank > 2:
        fitting = (mask for mask in masks if mask is not None and mask.shape == result.shape[:2])
        trace.masks[node.name] = next(fitting, None)
    keeps_gaps = scope.mask in trace.masks_with_gaps and not layer.reads_neighbors
    if keeps_gaps and (mask := trace.masks.get(node.name)) is not None:
        trace.masks_with_gaps.add(mask)
    return scope.used


def _forward(scope: Scope, layer: Layer, inputs: Sequence[Tensor]) -> Any:
    """A layer that reads neighbouring steps gets them with no gaps between. If it keeps the mask, the gaps return."""
    if not layer.reads_neighbors or scope.mask is None or scope.mask not in scope.trace.masks_with_gaps:
        return layer.forward(scope, *inputs)
    compaction = Compaction(scope.mask)
    result = layer.forward(replace(scope, masks=(compaction.mask,)), compaction.compact(inputs[0]))
    if scope.trace.masks.get(scope.node, compaction.mask) is not compaction.mask:
        return result
    scope.set_mask(scope.mask)
    return compaction.restore(result)
