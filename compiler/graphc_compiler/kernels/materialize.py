"""Chooses the tensors that get a buffer. The rest are computed inside whichever kernel reads them."""

import math
from collections import Counter
from collections.abc import Mapping

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.indexed import Gather, ScatterAdd
from graphc_compiler.ir.leaves import Constant, Iota
from graphc_compiler.ir.recurrence import Recurrence, TimeSlice
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.ir.views import Reshape, View

_MANY = 1000
"""Stands for the count of reads where each value is read over and over, as through a broadcast."""
_DEEPEST = 48
"""The longest chain of operations to compute in place, which bounds the depth of the builder's recursion."""
_INDEX_ARITHMETIC = {"add", "subtract", "multiply", "negative", "to_float", "less", "less_equal", "equal"}


def choose_stored(function: Function, loops: Mapping[Tensor, Recurrence]) -> set[Tensor]:
    """An elementwise result is stored if it would otherwise be computed more than once. Views never are."""
    tensors = function.tensors()
    free = _made_from_indices(tensors)
    stored = {*function.outputs.values()}
    reads = Counter([*function.totals.values(), *function.updates.values()])
    depth: Counter[Tensor] = Counter()
    for x in reversed(tensors):
        if isinstance(x.op, Elementwise | Gather) and x not in free:
            # A comparison is quicker to repeat than to store and load.
            if reads[x] > (_MANY - 1 if x.dtype == "bool" else 1) or depth[x] > _DEEPEST:
                stored.add(x)
        elif not isinstance(x.op, View | Reshape | TimeSlice) and x not in free:
            stored.add(x)
        if isinstance(x.op, Reshape | Gather):
            stored.add(x.inputs[0])
        for source in set(x.inputs):
            count = _MANY if _rereads(x, source, loops) else 1 if x in stored else reads[x]
            reads[source] = min(reads[source] + count, _MANY)
            depth[source] = max(depth[source], 1 if x in stored else depth[x] + 1)
    return stored


def _made_from_indices(tensors: list[Tensor]) -> set[Tensor]:
    """Tensors that are a little arithmetic on constants and positions. They cost less to repeat than to load."""
    free: set[Tensor] = set()
    for x in tensors:
        simple = isinstance(x.op, Constant | Iota | View) or getattr(x.op, "name", None) in _INDEX_ARITHMETIC
        if simple and free.issuperset(x.inputs) and (x.inputs or isinstance(x.op, Constant | Iota)):
            free.add(x)
    return free


def _rereads(x: Tensor, source: Tensor, loops: Mapping[Tensor, Recurrence]) -> bool:
    """Whether computing `x` reads each value of `source` many times."""
    if isinstance(x.op, View):
        return x.batched != source.batched or abs(math.prod(x.shape)) > abs(math.prod(source.shape))
    # Work outside a loop stays outside, where it runs on all of time at once.
    return isinstance(x.op, Contract | ScatterAdd) or (x in loops and source not in loops)
