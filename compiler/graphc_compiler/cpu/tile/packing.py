"""Changes how a product reads its larger operand, so that the caches can serve it.

To pack an operand is to copy it into panels. A panel holds a tile's width of the operand for the whole of the sum, in
the order that the inner loop reads it. In each function here, `number` is the load of that operand, and the product's
first `leading` outer loops choose a panel, which its other loops then use again and again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.target import TRANSPOSE_WIDTH, Target
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.cpu.tile.parallel import parallelize
from graphc_compiler.kernels.buffers import Buffer, Space
from graphc_compiler.kernels.indexing import Affine, Axis
from graphc_compiler.kernels.instructions import Instruction, pruned
from graphc_runtime.execution.program import ALIGNMENT, Element, align

_SUM = Element.FLOAT32


def pack_each(nest: LoopNest, number: int, leading: int, target: Target) -> LoopNest:
    """Each thread packs one panel at a time, just before it is needed."""
    lane = _lane(nest)
    at, size = _panel_address(lane, _summed_along(nest, number), target)
    copy, nest = _via_panel(
        nest, number, lane, Buffer("panel", nest.body[number].element, size, space="private"), at, target
    )
    return replace(nest, prologues=(copy,), depth=leading)


def pack_all(nest: LoopNest, number: int, target: Target) -> LoopNest:
    """Each thread packs all the panels first, so that the product's loops can take any order."""
    copy, nest = _all_panels(nest, number, "private", target)
    return replace(nest, prologues=(copy,), depth=0)


def pack_ahead(nest: LoopNest, number: int, parallel: bool, target: Target) -> tuple[LoopNest, LoopNest]:
    """For a product that runs many times in a step: a nest that packs all the panels once, and the new product."""
    copy, nest = _all_panels(nest, number, "scratch", target)
    if parallel and copy.cycles >= target.thresholds.worth_dividing:
        copy = replace(copy, outer=parallelize(copy.outer, copy.outer[0].axis, copy, target))
    return copy, nest


def _all_panels(nest: LoopNest, number: int, space: Space, target: Target) -> tuple[LoopNest, LoopNest]:
    lane, choosing = _lane(nest), [loop for loop in nest.outer if loop.axis in nest.body[number].at.strides]
    at, size = _panel_address(lane, _summed_along(nest, number), target)
    terms = [(at, 1), (Affine.of(lane.start), size // lane.step(target.lanes))]
    size *= lane.iterations(target.lanes)
    for loop in choosing:
        if loop is not lane:
            terms.append((Affine.of(loop.axis), size))
            size *= loop.axis.extent
    panels = Buffer("panel", nest.body[number].element, size, space=space)
    copy, nest = _via_panel(nest, number, lane, panels, Affine.combine(terms), target)
    return replace(copy, outer=(*(replace(loop, parallel=False) for loop in choosing), *copy.outer)), nest


def pack_in_blocks(nest: LoopNest, number: int, leading: int, target: Target) -> LoopNest:
    """A product that skips zeros uses each value that it loads only once, so it packs blocks that fit the L1 cache."""
    lane = _lane(nest)
    panel = Buffer("panel", nest.body[number].element, tuning.SKIP_BLOCK * lane.step(target.lanes), space="private")

    def packed(part: LoopNest) -> LoopNest:
        copy, part = _via_panel(part, number, lane, panel, _panel_address(lane, part.inner, target)[0], target)
        return replace(part, prologues=(copy,), depth=1)

    return _summed_in_blocks(
        nest, tuning.SKIP_BLOCK, leading, *_panel_address(lane, nest.outer[leading:], target), packed
    )


def stream(nest: LoopNest) -> LoopNest:
    """With few rows, packing a large weight costs more than the product.

    It is read once instead, a few rows at a time.
    """
    lane = _lane(nest)
    leading = nest.outer.index(lane)
    terms, size = [(Affine.of(lane.axis), 1)], (align(lane.axis.extent * _SUM.size) + ALIGNMENT) // _SUM.size
    for loop in nest.outer[leading + 1 :]:
        terms.append((Affine.of(loop.axis), size))
        size *= loop.axis.extent
    for loop in (loop for loop in nest.outer[:leading] if loop.unroll > 1):  # each row of a tile has its own sums
        terms += [(Affine.of(loop.axis), size), (Affine.of(loop.start), -size)]
        size *= loop.unroll
    return _summed_in_blocks(nest, tuning.STREAM_BAND, leading, Affine.combine(terms), size, lambda part: part)


def _summed_in_blocks(
    nest: LoopNest, length: int, depth: int, at: Affine, size: int, finish: Callable[[LoopNest], LoopNest]
) -> LoopNest:
    """Cuts the sum into blocks of `length` terms, which prologues add up in a private buffer of `size`, at `at`.

    They run within `depth` outer loops, and `finish` may change them. The nest itself keeps only its epilogue.
    """
    (loop,), sums = nest.inner, Buffer("sums", _SUM, size, space="private")
    total = next(number for number, instruction in enumerate(nest.body) if instruction.reduces)

    def blocks(count: int, each: int, first: int) -> LoopNest:
        which, within = Axis(count), Axis(each)
        start = Affine.combine([(Affine.of(which), each)], first)
        keep = Instruction("accumulate" if first else "store", (total,), sums, at)
        part = replace(nest, axes=(which, *nest.axes), summed=(within,), body=(*nest.body[: total + 1], keep))
        part = part.substitute({loop.axis: Affine.combine([(start, 1), (Affine.of(within), 1)])})
        sparse = loop.nonzeros_of and part.body[nest.body.index(loop.nonzeros_of)]
        inner = Loop(within, nonzeros_of=sparse, block_of=(loop.axis, start))
        part = finish(replace(part, outer=(Loop(which), *nest.outer[depth:]), inner=(inner,), prefetches=()))
        return replace(part, body=pruned(part.body, [total + 1]))

    full = (loop.axis.extent - 1) // length
    odd = loop.axis.extent - full * length
    body = (*nest.body[:total], Instruction("load", (), sums, at), *nest.body[total + 1 :])
    body = pruned(body, [number for number, instruction in enumerate(body) if instruction.has_effect])
    prologues = blocks(1, odd, 0), blocks(full, length, odd)  # the first stores, and the others add
    return replace(nest, summed=(), inner=(), body=body, prefetches=(), prologues=prologues, depth=depth)


def _lane(nest: LoopNest) -> Loop:
    return next(loop for loop in nest.outer if loop.vector)


def _summed_along(nest: LoopNest, number: int) -> list[Loop]:
    return [loop for loop in nest.inner if loop.axis in nest.body[number].at.strides]


def _panel_address(lane: Loop, loops: Sequence[Loop], target: Target) -> tuple[Affine, int]:
    """The address within a buffer that has a tile's width for each position of the loops; and that buffer's size."""
    terms, size = [(Affine.of(lane.axis), 1), (Affine.of(lane.start), -1)], lane.step(target.lanes)
    for loop in reversed(loops):
        terms.append((Affine.of(loop.axis), size))
        size *= loop.axis.extent
    return Affine.combine(terms), size


def _via_panel(
    nest: LoopNest, number: int, lane: Loop, panel: Buffer, at: Affine, target: Target
) -> tuple[LoopNest, LoopNest]:
    """The nest that fills the panel, and the product changed to read it."""
    load = nest.body[number]
    strides = load.at.strides
    transposing = strides[lane.axis] != 1
    loops = tuple(
        Loop(loop.axis, TRANSPOSE_WIDTH if transposing and strides[loop.axis] == 1 else 1)
        for loop in _summed_along(nest, number)
    )
    copying, product = [load, Instruction("store", (0,), panel, at, element=panel.element)], list(nest.body)
    product[number] = load._replace(buffer=panel, at=at)
    if loops and not transposing and load.buffer and load.buffer.nbytes > 4 * target.l1:
        copying.append(_prefetch(load, tuning.PACKING_STEPS_AHEAD * strides[loops[-1].axis]))
    fills_lines = lane.step(target.lanes) * panel.element.size % ALIGNMENT == 0
    if panel.nbytes > target.l1 and fills_lines and not nest.inner[-1].nonzeros_of:
        product.append(_prefetch(product[number], tuning.PANEL_VALUES_AHEAD))
    copy = LoopNest((), (), tuple(copying), nest.origins, outer=loops, cycles=2 * panel.size / target.lanes)
    return copy, replace(nest, body=tuple(product))


def _prefetch(load: Instruction, distance: int) -> Instruction:
    return Instruction("prefetch", (), load.buffer, load.at.shifted(distance))
