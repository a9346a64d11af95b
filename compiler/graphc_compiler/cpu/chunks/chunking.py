"""Makes kernels run on one chunk of rows at a time, so that a chunk passes through many while it is in the cache."""

from dataclasses import replace

from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.kernels.indexing import ROWS, SLOTS, Affine, Argument
from graphc_compiler.kernels.instructions import BodyBuilder
from graphc_compiler.kernels.kernel import Item, Kernel, TimeLoop
from graphc_runtime.execution.program import Element, align


def chunk(items: list[Item], partition: Partition) -> list[Item]:
    if partition.chunks == 1:
        return items
    result: list[Item] = []
    for item in items:
        if isinstance(item, TimeLoop):
            result.append(replace(item, kernels=[replace(kernel, chunked=True) for kernel in item.kernels]))
        elif not item.has_rows or _needs_whole_batch(item, partition):
            result.append(item)
        else:
            result += _with_partial_results(item) if ROWS in item.summed else [replace(item, chunked=True)]
    return result


def _needs_whole_batch(kernel: Kernel, partition: Partition) -> bool:
    """A scatter does, since two chunks may add to the same entry."""
    is_scatter = any(instruction.writes and instruction.lookup is not None for instruction in kernel.body)
    return is_scatter or (kernel.product is not None and partition.is_weight_bound(kernel.product))


def _with_partial_results(kernel: Kernel) -> list[Kernel]:
    """A reduction over rows as two kernels: one takes a chunk into its slot, and the other combines the slots."""
    *reduction, store = kernel.body
    assert store.buffer
    (value,), at, partial = store.args, store.at, replace(store.buffer, name="partial", partial=True)
    kind = reduction[value].op

    each = BodyBuilder(reduction)
    combined = each.apply("add" if kind == "sum" else "maximum", value, each.access("load", partial, at))
    each.access(
        "store", partial, at, each.apply("where", each.argument(Argument.STARTS_SLOT, Element.BOOL), value, combined)
    )

    last = BodyBuilder()
    in_slot = Affine.combine([(at, 1), (Affine.of(SLOTS), align(partial.nbytes) // partial.element.size)])
    last.access("store", store.buffer, at, last.apply(kind, last.access("load", partial, in_slot)))
    return [
        replace(kernel, body=tuple(each.instructions), chunked=True),
        Kernel(kernel.axes, (SLOTS,), tuple(last.instructions), kernel.origins),
    ]
