"""How much each element of an output counts in its loss and metrics: its own weight, or nothing if it is padding."""

from functools import cache

from graphc_compiler.ir import ShapeError, Tensor, format_shape, maximum, to_float
from graphc_compiler.layers.scope import Trace
from graphc_compiler.layers.sequences import masked, spread
from graphc_compiler.objective.head import Head


class Weighting:
    """Each result is traced once, so that a loss and its metrics share their sums."""

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights
        """Over the output's first axes: one for each row, say, or for each step of each row."""
        self._over, self.applied = cache(self._trace_over), cache(self._trace_applied)

    @staticmethod
    def of(trace: Trace, head: Head) -> Weighting | None:
        """None where every element counts the same."""
        output, mask, given = trace.outputs[head.output], trace.output_masks.get(head.output), head.element_weights
        if given is None:
            return None if mask is None else Weighting(to_float(mask))
        if not given.batched or given.shape != output.shape[: min(given.rank, max(output.rank - 1, 1))]:
            raise ShapeError(
                f"output `{head.output}` has shape {format_shape(output.shape)}, "
                f"which does not fit weights of shape {format_shape(given.shape)}"
            )
        given = maximum(given, 0)
        if mask is not None and given.rank < mask.rank:
            given = spread(given, mask)
        return Weighting(masked(given, mask))

    def cleared(self, x: Tensor) -> Tensor:
        """Zero where nothing counts. Unlike a product, that also stops a NaN, both forwards and backwards."""
        return masked(x, self.fitted(x) > 0)

    def fitted(self, values: Tensor) -> Tensor:
        """The weights of these values. One that stands for all of a row's steps has the greatest of theirs."""
        rank = self.weights.rank
        while values.shape[:rank] != self.weights.shape[:rank]:
            rank -= 1
        return self._over(rank)

    def _trace_over(self, rank: int) -> Tensor:
        return self.weights.max(range(rank, self.weights.rank))

    def _trace_applied(self, values: Tensor) -> Tensor:
        return self.cleared(values) * spread(self.fitted(values), values)
