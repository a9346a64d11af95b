"""Sums over a whole batch, where each process has only a share of the rows."""

from collections.abc import Callable, Sequence
from functools import cache

from graphc_compiler.ir import Tensor, placeholder, row_count, stop_gradient
from graphc_compiler.ir.reductions import Reduce
from graphc_runtime.typing import Shape


class Sums:
    """Moments that each share writes, and that are added up over the shares before they are read."""

    def __init__(self, title: str) -> None:
        self.title, self.updates, self.shapes = title, dict[Tensor, Tensor](), dict[str, Shape]()

    def added_up(self, value: Tensor) -> Tensor:
        name = f"{self.title} {len(self.shapes)}"
        cell = placeholder("moment", name, value.shape or (1,))
        self.updates[cell], self.shapes[name] = value.reshape(cell.shape), cell.shape
        return cell.reshape(value.shape)


def share_of(penalties: Sequence[Tensor], added_up: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Values whose gradients, added over the shares, are those of the penalties of the whole batch.

    A penalty is a function of some sums over rows. Each takes the whole batch's value, from `added_up`, and keeps
    the share's gradient. What reaches a weight by another way is found by every share, so each counts for its part.
    """
    rows = added_up(row_count())
    part = row_count() / rows

    @cache
    def whole(x: Tensor) -> Tensor:
        if not x.inputs:
            return rows if x.op == row_count().op else x
        if not any(source.batched for source in x.inputs):
            return x.op(*map(whole, x.inputs))
        if isinstance(x.op, Reduce) and x.op.kind == "max":
            return x
        return added_up(x) + (x - stop_gradient(x)) / part

    return [whole(penalty) * part for penalty in penalties]
