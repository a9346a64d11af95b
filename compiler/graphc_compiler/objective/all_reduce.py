"""Sums over a whole batch in data-parallel training, where each process has only a shard of the rows."""

from collections.abc import Sequence
from functools import cache

from graphc_compiler.ir import Tensor, placeholder, row_count, stop_gradient
from graphc_compiler.ir.reductions import Reduce
from graphc_runtime.typing import Shape


class AllReduce:
    """Called on a tensor of one shard, it gives the sum of that tensor over all shards, for a later function to read.

    The tensor is stored as a moment, through `updates`. Between the two functions, the processes add up those moments.
    """

    def __init__(self, prefix: str) -> None:
        self.prefix, self.updates, self.shapes = prefix, dict[Tensor, Tensor](), dict[str, Shape]()

    def __call__(self, value: Tensor) -> Tensor:
        name = f"{self.prefix} {len(self.shapes)}"
        stored = placeholder("moment", name, value.shape or (1,))
        self.updates[stored], self.shapes[name] = value.reshape(stored.shape), stored.shape
        return stored.reshape(value.shape)


def sharded_penalties(penalties: Sequence[Tensor], all_reduce: AllReduce) -> list[Tensor]:
    """Values whose gradients, summed over the shards, are the gradients of the whole batch's penalties.

    A penalty is a function of some sums over rows. Each sum takes the whole batch's value but keeps the shard's
    gradient. Any other path to a weight is the same on every shard, so the result is scaled by the shard's fraction.
    """
    rows = all_reduce(row_count())
    fraction = row_count() / rows

    @cache
    def of_whole_batch(x: Tensor) -> Tensor:
        if not x.inputs:
            return rows if x.op == row_count().op else x
        if not any(source.batched for source in x.inputs):
            return x.op(*map(of_whole_batch, x.inputs))
        if isinstance(x.op, Reduce) and x.op.kind == "max":
            return x
        return all_reduce(x) + (x - stop_gradient(x)) / fraction

    return [of_whole_batch(penalty) * fraction for penalty in penalties]
