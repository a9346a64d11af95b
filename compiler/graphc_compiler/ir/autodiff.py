"""Reverse-mode differentiation. Gradients are tensors of the same IR, so every later pass serves them too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, reduce
from operator import add
from string import ascii_letters

from graphc_compiler.ir.indexed import ScatterAdd
from graphc_compiler.ir.leaves import constant
from graphc_compiler.ir.recurrence import Carry, Final, Recurrence, Scan, Stacked, TimeSlice, body_of, carried
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Origin, Tensor, topological_order, tracing
from graphc_compiler.ir.views import View

type Contribution = tuple[Tensor, Tensor]
"""A tensor, and a part of its cotangent."""


def gradients(result: Tensor, sources: Sequence[Tensor], cotangent: Tensor | None = None) -> list[Tensor | None]:
    """The gradient of `result` for each source, or None where none reaches it. The cotangent defaults to ones."""
    seed = constant(1, result.shape) if cotangent is None else cotangent
    parts = _pull_back(topological_order([result]), [(result, seed)], set(sources))
    return [parts[source][0] if source in parts else None for source in sources]


def _pull_back(
    order: Sequence[Tensor], seeds: Iterable[Contribution], sources: Set[Tensor]
) -> dict[Tensor, list[Tensor]]:
    """Walk `order` backwards. Gives one cotangent for a tensor in it, and the separate parts for one outside."""
    active = set(sources)
    for tensor in order:
        if tensor.dtype == "float32" and not active.isdisjoint(tensor.inputs):
            active.add(tensor)
    parts: dict[Tensor, list[Tensor]] = {}
    exits: dict[Tensor, dict[Tensor, Tensor]] = defaultdict(dict)

    def collect(contributions: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        for source, part in contributions:
            if part is not None and source in active:
                parts.setdefault(source, []).append(part)

    collect(seeds)
    for tensor in reversed(order):
        with tracing(Origin(tensor.origin.node, "backward")):
            if tensor in exits:
                collect(_reverse_loop(tensor, exits[tensor], active))
            elif tensor in parts:
                parts[tensor] = [cotangent] = [reduce(add, parts[tensor])]
                if isinstance(tensor.op, Stacked | Final):
                    exits[tensor.inputs[0]][tensor] = cotangent
                collect(
                    (source, tensor.op.gradient(tensor, cotangent, position))
                    for position, source in enumerate(tensor.inputs)
                    if source in active
                )
    return parts


def _reverse_loop(scan_node: Tensor, exits: Mapping[Tensor, Tensor], active: Set[Tensor]) -> Iterator[Contribution]:
    """From the cotangents of a loop's results, one loop that runs the other way, and what it gives to the outside."""
    assert isinstance(scan_node.op, Scan)
    forward = scan_node.op.loop
    backward, body = Recurrence(forward.length, not forward.reverse), body_of(forward, [scan_node])
    state = {carry: following for carry, following in carried(scan_node) if carry.dtype == "float32"}
    finals = {scan_node.inputs[x.op.index]: cotangent for x, cotangent in exits.items() if isinstance(x.op, Final)}
    carries = [Carry(backward, index)(finals.get(x, constant(0, x.shape))) for index, x in enumerate(state)]

    seeds = [*zip(state.values(), carries, strict=True)]
    seeds += [
        (x.inputs[1], TimeSlice(backward)(cotangent)) for x, cotangent in exits.items() if isinstance(x.op, Stacked)
    ]
    parts, inside = _pull_back(body, seeds, active | state.keys()), set(body)
    following = [parts[carry][0] if carry in parts else constant(0, carry.shape) for carry in state]
    sliced = [(x.inputs[0], parts[x][0]) for x in body if isinstance(x.op, TimeSlice) and x in parts]
    shared = [(source, part) for source in parts if source not in inside for part in parts[source]]
    needed = [*(part for _, part in sliced), *(x for _, part in shared for x in _summands(part))]
    outputs = [x for x in dict.fromkeys(needed) if x not in inside]

    @cache
    def saved(x: Tensor) -> Tensor:
        return x.inputs[0] if isinstance(x.op, TimeSlice) else Stacked(forward)(scan_node, x)

    replayed = _substitute([*following, *outputs], inside, lambda x: TimeSlice(backward)(saved(x)))
    reverse_scan = Scan(backward)(*carries, *(replayed[x] for x in (*following, *outputs)))

    @cache
    def stacked(x: Tensor) -> Tensor:
        return saved(x) if x in inside else Stacked(backward)(reverse_scan, replayed[x])

    yield from ((xs, stacked(part)) for xs, part in sliced)
    yield from ((source, _sum_over_time(part, [*map(stacked, _summands(part))])) for source, part in shared)
    yield from ((carry.inputs[0], Final(backward, index)(reverse_scan)) for index, carry in enumerate(state))


def _substitute(results: Sequence[Tensor], body: Set[Tensor], read: Callable[[Tensor], Tensor]) -> dict[Tensor, Tensor]:
    """Rebuild `results`, with `read(x)` in place of each tensor of a forward loop's body."""
    rebuilt: dict[Tensor, Tensor] = {}
    for tensor in topological_order(results):
        inputs = tuple(rebuilt[source] for source in tensor.inputs)
        if tensor in body and not isinstance(tensor.op, View):  # a view is free to take again of what is saved
            rebuilt[tensor] = read(tensor)
        elif inputs == tensor.inputs or isinstance(tensor.op, Scan | Stacked):
            rebuilt[tensor] = tensor
        else:
            rebuilt[tensor] = replace(tensor, inputs=inputs)
    return rebuilt


def _summands(part: Tensor) -> Sequence[Tensor]:
    """What to keep of each step to sum `part` over time. A weight's gradient is one product of stacked operands."""
    takes_time = isinstance(part.op, Contract | ScatterAdd) and all(x.batched for x in part.inputs)
    return part.inputs if takes_time else [part]


def _sum_over_time(part: Tensor, stacked: Sequence[Tensor]) -> Tensor:
    op = part.op
    if len(stacked) == 1:
        return stacked[0].sum(1)
    if isinstance(op, Contract):
        time = next(letter for letter in ascii_letters if letter not in str(op))
        op = Contract(op.left[0] + time + op.left[1:], op.right[0] + time + op.right[1:], op.result)
    return op(*stacked)
