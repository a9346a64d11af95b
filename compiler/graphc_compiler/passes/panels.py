"""Changes how a product reads its larger operand, so that the caches serve it.

A panel is a tile's width of that operand, for all of the inner loop, in one run of memory. The first `leading` outer
loops of the product choose the panel, and the others use it again and again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from graphc_compiler.passes.kernels import Affine, Axis, Buffer, Instruction, Space, pruned
from graphc_compiler.passes.layout import LINE
from graphc_compiler.passes.nests import Loop, Nest
from graphc_compiler.passes.problem import BAND, BLOCK, TRANSPOSE
from graphc_compiler.passes.sharing import shared_out
from graphc_compiler.target import Target
from graphc_runtime.execution.program import align

_STEPS_AHEAD, _VALUES_AHEAD = 8, 256
"""How early a copy fetches its source, and a product its panel, where the nearest cache cannot hold them."""


def pack(nest: Nest, number: int, leading: int, target: Target) -> Nest:
    """Each thread copies a panel of the load `number` just before it is needed."""
    lane = _lane(nest)
    at, size = _beside_tile(lane, _summed_along(nest, number), target)
    copy, nest = _through(
        nest, number, lane, Buffer("panel", nest.body[number].dtype, size, space="private"), at, target
    )
    return replace(nest, preludes=(copy,), depth=leading)


def pack_all(nest: Nest, number: int, target: Target) -> Nest:
    """Each thread copies all the panels first, so that the product's loops can take any order."""
    copy, nest = _all_panels(nest, number, "private", target)
    return replace(nest, preludes=(copy,), depth=0)


def pack_ahead(nest: Nest, number: int, parallel: bool, target: Target) -> tuple[Nest, Nest]:
    """A nest that copies all the panels, for a product that runs many times in a step; and that product."""
    copy, nest = _all_panels(nest, number, "scratch", target)
    if parallel and copy.cycles >= target.thresholds.worth_sharing:
        copy = replace(copy, outer=tuple(shared_out(list(copy.outer), copy.outer[0].axis, copy, target)))
    return copy, nest


def _all_panels(nest: Nest, number: int, space: Space, target: Target) -> tuple[Nest, Nest]:
    lane, choosing = _lane(nest), [loop for loop in nest.outer if loop.axis in nest.body[number].at.strides]
    at, size = _beside_tile(lane, _summed_along(nest, number), target)
    terms = [(at, 1), (Affine.of(lane.start), size // lane.size(target.lanes))]
    size *= lane.turns(target.lanes)
    for loop in choosing:
        if loop is not lane:
            terms.append((Affine.of(loop.axis), size))
            size *= loop.axis.extent
    panels = Buffer("panel", nest.body[number].dtype, size, space=space)
    copy, nest = _through(nest, number, lane, panels, Affine.combine(terms), target)
    return replace(copy, outer=(*(replace(loop, shared=False) for loop in choosing), *copy.outer)), nest


def in_blocks(nest: Nest, number: int, leading: int, target: Target) -> Nest:
    """A product that skips zeros uses each value that it loads only once, so its panel must fit the nearest cache."""
    lane = _lane(nest)
    panel = Buffer("panel", "float32", BLOCK * lane.size(target.lanes), space="private")

    def packed(part: Nest) -> Nest:
        copy, part = _through(part, number, lane, panel, _beside_tile(lane, part.inner, target)[0], target)
        return replace(part, preludes=(copy,), depth=1)

    return _summed_in_parts(nest, BLOCK, leading, *_beside_tile(lane, nest.outer[leading:], target), packed)


def streamed(nest: Nest) -> Nest:
    """With few rows, a copy of a large weight costs more than the product. It is read once instead, band by band."""
    lane = _lane(nest)
    leading = nest.outer.index(lane)
    terms, size = [(Affine.of(lane.axis), 1)], align(lane.axis.extent, LINE) + LINE
    for loop in nest.outer[leading + 1 :]:
        terms.append((Affine.of(loop.axis), size))
        size *= loop.axis.extent
    for loop in (loop for loop in nest.outer[:leading] if loop.copies > 1):  # each row of a tile has its own sums
        terms += [(Affine.of(loop.axis), size), (Affine.of(loop.start), -size)]
        size *= loop.copies
    return _summed_in_parts(nest, BAND, leading, Affine.combine(terms), size, lambda part: part)


def _summed_in_parts(
    nest: Nest, length: int, depth: int, at: Affine, size: int, finish: Callable[[Nest], Nest]
) -> Nest:
    """Within `depth` outer loops, each part of the sum is added to a private buffer. The epilogue then runs on that."""
    (loop,), sums = nest.inner, Buffer("sums", "float32", size, space="private")
    total = next(number for number, instruction in enumerate(nest.body) if instruction.reduces)

    def parts(count: int, each: int, first: int) -> Nest:
        which, within = Axis(count), Axis(each)
        start = Affine.combine([(Affine.of(which), each)], first)
        keep = Instruction("accumulate" if first else "store", (total,), sums, at)
        part = replace(nest, axes=(which, *nest.axes), summed=(within,), body=(*nest.body[: total + 1], keep))
        part = part.substitute({loop.axis: Affine.combine([(start, 1), (Affine.of(within), 1)])})
        skipping = loop.skipping and part.body[nest.body.index(loop.skipping)]
        inner = Loop(within, skipping=skipping, block_of=(loop.axis, start))
        part = finish(replace(part, outer=(Loop(which), *nest.outer[depth:]), inner=(inner,), prefetches=()))
        return replace(part, body=pruned(part.body, [total + 1]))

    full = (loop.axis.extent - 1) // length
    odd = loop.axis.extent - full * length
    body = (*nest.body[:total], Instruction("load", (), sums, at), *nest.body[total + 1 :])
    body = pruned(body, [number for number, instruction in enumerate(body) if instruction.has_effect])
    preludes = parts(1, odd, 0), parts(full, length, odd)
    return replace(nest, summed=(), inner=(), body=body, prefetches=(), preludes=preludes, depth=depth)


def _lane(nest: Nest) -> Loop:
    return next(loop for loop in nest.outer if loop.vector)


def _summed_along(nest: Nest, number: int) -> list[Loop]:
    return [loop for loop in nest.inner if loop.axis in nest.body[number].at.strides]


def _beside_tile(lane: Loop, loops: Sequence[Loop], target: Target) -> tuple[Affine, int]:
    """The address in a buffer that has a tile's width for each turn of the loops, and its size."""
    terms, size = [(Affine.of(lane.axis), 1), (Affine.of(lane.start), -1)], lane.size(target.lanes)
    for loop in reversed(loops):
        terms.append((Affine.of(loop.axis), size))
        size *= loop.axis.extent
    return Affine.combine(terms), size


def _through(nest: Nest, number: int, lane: Loop, panel: Buffer, at: Affine, target: Target) -> tuple[Nest, Nest]:
    """The copy that fills the panel, and the product that reads it."""
    load = nest.body[number]
    strides = load.at.strides
    transposing = strides[lane.axis] != 1
    loops = tuple(
        Loop(loop.axis, TRANSPOSE if transposing and strides[loop.axis] == 1 else 1)
        for loop in _summed_along(nest, number)
    )
    copying, product = [load, Instruction("store", (0,), panel, at, dtype=panel.dtype)], list(nest.body)
    product[number] = load._replace(buffer=panel, at=at)
    if loops and not transposing and load.buffer and 4 * load.buffer.size > 4 * target.l1:
        copying.append(_ahead(load, _STEPS_AHEAD * strides[loops[-1].axis]))
    if 4 * panel.size > target.l1 and lane.size(target.lanes) % LINE == 0 and not nest.inner[-1].skipping:
        product.append(_ahead(product[number], _VALUES_AHEAD))
    copy = Nest((), (), tuple(copying), nest.origins, True, outer=loops, cycles=2 * panel.size / target.lanes)
    return copy, replace(nest, body=tuple(product))


def _ahead(load: Instruction, distance: int) -> Instruction:
    return Instruction("prefetch", (), load.buffer, load.at._replace(offset=load.at.offset + distance))
