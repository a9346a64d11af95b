"""How much each element of an output counts in its loss and metrics: its own weight, or nothing if it is padding."""

from functools import cache

from graphc_compiler.ir import ShapeError, Tensor, format_shape, maximum, to_float
from graphc_compiler.layers.scope import Trace
from graphc_compiler.layers.sequences import expand_like, masked
from graphc_compiler.objective.supervision import Supervision


class Weighting:
    """The weights of one output. `applied(values)` multiplies by them, and is cached so that metrics share sums."""

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights
        """Over the output's first axes: one for each row, say, or for each step of each row."""
        self._over, self.applied = cache(self._trace_over), cache(self._trace_applied)

    @staticmethod
    def of(trace: Trace, supervision: Supervision) -> Weighting | None:
        """None where every element counts the same."""
        name, given = supervision.output, supervision.element_weights
        output, mask = trace.outputs[name], trace.output_masks.get(name)
        if given is None:
            return None if mask is None else Weighting(to_float(mask))
        if not given.batched or given.shape != output.shape[: given.rank]:
            raise ShapeError(
                f"output `{name}` has shape {format_shape(output.shape)}, "
                f"which does not fit weights of shape {format_shape(given.shape)}"
            )
        given = maximum(given, 0)
        if mask is not None and given.rank < mask.rank:
            given = expand_like(given, mask)
        return Weighting(masked(given, mask))

    def cleared(self, x: Tensor) -> Tensor:
        """`x`, zero where the weight is zero. Unlike multiplying, this also stops a NaN, in values and in gradients."""
        return masked(x, self.weights_for(x) > 0)

    def weights_for(self, values: Tensor) -> Tensor:
        """The weights, on the axes that `values` has too. Over any other axis, such as time, the greatest is taken."""
        rank = self.weights.rank
        while values.shape[:rank] != self.weights.shape[:rank]:
            rank -= 1
        return self._over(rank)

    def _trace_over(self, rank: int) -> Tensor:
        return self.weights.max(range(rank, self.weights.rank))

    def _trace_applied(self, values: Tensor) -> Tensor:
        return self.cleared(values) * expand_like(self.weights_for(values), values)
