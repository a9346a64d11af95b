"""Loads and stores. The index decides the instruction: a broadcast, a whole or partial vector, or a transposition."""

from collections.abc import Iterator
from typing import ClassVar

from llvmlite import ir

from graphc_compiler.cpu.language.loops import Count, Index, LoopSchedule, count, lookup, loop, vectors
from graphc_compiler.cpu.language.values import (
    BOOL,
    F32,
    I8,
    I32,
    I64,
    Numeric,
    Value,
    compare,
    current,
    lift,
    mangle,
    matched,
    shuffle,
    where,
)
from graphc_compiler.cpu.target import TRANSPOSE_WIDTH
from graphc_runtime.execution.program import ALIGNMENT, Element

_WORD = 64
"""The bits in one word of the mask of non-zeros."""


class Pointer:
    """A kernel's view of a buffer. No two of a kernel's pointers overlap."""

    element: ClassVar[ir.Type]
    itemsize: ClassVar[int]

    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm
        self._version = 0  # each store raises it, so that earlier loads are not reused

    def __getitem__(self, at: Index | int) -> Value:
        index, known = Index() + at, current.get().known
        key = self._key(index)
        if key not in known:
            if index.lane_stride == 1 and not index.by_lane:
                known[key] = Value(self._load_vector(index))
            elif index.lane_stride or index.by_lane:
                self._load_across(index)
            else:
                known[key] = Value(self._load(index, self.element))
        value: Value = known[key]
        return value

    def __setitem__(self, at: Index | int, number: Numeric) -> None:
        index, emitter = Index() + at, current.get()
        builder, lanes = emitter.builder, self._lanes_in(index)
        (value,) = matched(number, vector=index.lane_stride != 0)
        self._version += 1
        if index.lane_stride == 0:
            self._store(index, value)
        elif index.lane_stride != 1:
            for lane in range(lanes):
                self._store(index + lane * index.lane_stride, builder.extract_element(value, I32(lane)))
        elif lanes == emitter.target.lanes:
            self._store(index, value)
        else:
            # Masked stores are slow on several processors; a few narrow ones never are.
            for width in (32, 16, 8, 4, 2, 1):
                if lanes & width:
                    start = lanes & -2 * width
                    self._store(index + start, shuffle(value, value, range(start, start + width)))

    def prefetch(self, at: Index | int) -> None:
        index, emitter = Index() + at, current.get()
        lanes = emitter.target.lanes
        if index.by_lane or (index.lane_stride == 1 and index.offset * self.itemsize % ALIGNMENT):
            return  # each lane's row is a stream already, or a neighbour in the tile fetches this line
        for offset in range(0, lanes if index.lane_stride == 1 else 1, ALIGNMENT // self.itemsize):
            if (key := (self, "prefetch", index.terms, index.offset + offset)) not in emitter.known:
                arguments = self._address(index + offset), I32(0), I32(3), I32(1)
                emitter.known[key] = emitter.intrinsic("llvm.prefetch.p0", ir.VoidType(), *arguments)

    def _key(self, index: Index) -> tuple[object, ...]:
        return self, self._version, index.terms, index.offset, index.lane_stride, self._lanes_in(index)

    def _lanes_in(self, index: Index) -> int:
        """A limit known only at run time is left to the sums: the buffer has room for the whole vector."""
        return index.active if isinstance(index.active, int) else current.get().target.lanes

    def _address(self, index: Index) -> ir.Value:
        emitter = current.get()
        builder, base = emitter.builder, index.base()
        if (self, base) not in emitter.known:
            emitter.known[self, base] = builder.gep(self.llvm, [base.llvm], source_etype=self.element)
        address = emitter.known[self, base]
        return builder.gep(address, [I64(index.offset)], source_etype=self.element) if index.offset else address

    def _load(self, index: Index, kind: ir.Type) -> ir.Value:
        return current.get().builder.load(self._address(index), align=1, typ=kind)

    def _store(self, index: Index, value: ir.Value) -> None:
        current.get().builder.store(value, self._address(index), align=1)

    def _load_vector(self, index: Index) -> ir.Value:
        emitter = current.get()
        kind, lanes = ir.VectorType(self.element, emitter.target.lanes), self._lanes_in(index)
        if lanes == kind.count:
            return self._load(index, kind)
        if lanes == 1:
            return emitter.builder.insert_element(ir.Constant(kind, None), self._load(index, self.element), I32(0))
        if lanes.bit_count() == 1:
            part = self._load(index, ir.VectorType(self.element, lanes))
            return shuffle(part, ir.Constant(part.type, None), [min(lane, lanes) for lane in range(kind.count)])
        mask = ir.Constant(ir.VectorType(BOOL, kind.count), [int(lane < lanes) for lane in range(kind.count)])
        name = f"llvm.masked.load.{mangle(kind)}.p0"
        return emitter.intrinsic(name, kind, self._address(index), I32(1), mask, ir.Constant(kind, None))

    def _load_across(self, index: Index) -> None:
        """Loads a vector whose lanes lie apart. Unrolled copies that want neighbouring values share their loads."""
        emitter = current.get()
        builder, width = emitter.builder, emitter.target.lanes
        # Idle lanes repeat the last one in use.
        starts = [self._of_lane(index, min(lane, self._lanes_in(index) - 1)) for lane in range(width)]
        grouped = (each for each in index.copies if each.position < each.length - each.length % TRANSPOSE_WIDTH)
        copy = next((each for each in grouped if each.stride == 1), None)
        if copy is None:
            vector = ir.Constant(ir.VectorType(self.element, width), ir.Undefined)
            for lane, start in enumerate(starts):
                vector = builder.insert_element(vector, self._load(start, self.element), I32(lane))
            emitter.known[self._key(index)] = Value(vector)
            return
        back = copy.position % TRANSPOSE_WIDTH
        quads = [self._load(start - back, ir.VectorType(self.element, TRANSPOSE_WIDTH)) for start in starts]
        for number, column in enumerate(
            _transpose([_join(quads[row::TRANSPOSE_WIDTH]) for row in range(TRANSPOSE_WIDTH)])
        ):
            emitter.known[self._key(index + (number - back))] = Value(column)

    def _of_lane(self, index: Index, lane: int) -> Index:
        emitter, terms = current.get(), []
        for value, factor in index.terms:
            if value.is_vector and (value, "lane", lane) not in emitter.known:
                emitter.known[value, "lane", lane] = Value(emitter.builder.extract_element(value.llvm, I32(lane)))
            terms.append((emitter.known[value, "lane", lane] if value.is_vector else value, factor))
        return Index(tuple(terms), index.offset + lane * index.lane_stride)


def _join(parts: list[ir.Value]) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    left, right = _join(parts[: len(parts) // 2]), _join(parts[len(parts) // 2 :])
    return shuffle(left, right, range(2 * left.type.count))


def _transpose(rows: list[ir.Value]) -> list[ir.Value]:
    """Transposes each 4 x 4 block of four vectors, with shuffles that stay within 128 bits."""
    width = rows[0].type.count

    def within_blocks(left: ir.Value, right: ir.Value, pattern: tuple[int, ...]) -> ir.Value:
        return shuffle(left, right, [block + p % 4 + width * (p // 4) for block in range(0, width, 4) for p in pattern])

    pairs = [
        [within_blocks(rows[half], rows[half + 1], pattern) for half in (0, 2)]
        for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))
    ]
    return [within_blocks(low, high, pattern) for low, high in pairs for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]


class Float32(Pointer):
    element, itemsize = F32, Element.FLOAT32.size


class Int32(Pointer):
    element, itemsize = I32, Element.INT32.size


class Uint8(Pointer):
    element, itemsize = I8, Element.UINT8.size


class Bool(Pointer):
    """Kept as an int32 of all ones or all zeros, which is what a vector comparison gives."""

    element, itemsize = I32, Element.BOOL.size

    def __getitem__(self, at: Index | int) -> Value:
        return super().__getitem__(at) < 0

    def __setitem__(self, at: Index | int, number: Numeric) -> None:
        super().__setitem__(at, lift(number).convert("sext", I32))


def nonzeros(
    values: Pointer,
    start: Index | int,
    extent: int,
    until: Count | None = None,
    passed: Index | int = 0,
    schedule: LoopSchedule | None = None,
) -> Iterator[Index]:
    """Each k below `extent`, in order, at which `values[start + k]` is not zero and `passed + k` is below `until`."""
    emitter = current.get()
    builder, lanes = emitter.builder, emitter.target.lanes
    words = -(-extent // _WORD)
    masks = emitter.variable(I64, words)

    def mask_at(word: Index) -> ir.Value:
        return builder.gep(masks, [word.value().llvm])

    # All the masks come first, so that the branches below never wait for a load of the values.
    for tile in vectors(extent, _WORD // lanes):
        mask = count(0)
        for copy, k in enumerate(tile):
            bits = builder.bitcast(compare("!=", values[k + start], 0).llvm, ir.IntType(lanes))
            mask |= (
                Value(builder.zext(bits, I64)) & (2 ** (k.active if isinstance(k.active, int) else lanes) - 1)
            ) << copy * lanes
        if until is not None:
            left = until - (tile.start + passed).value()
            mask &= where(left >= _WORD, count(-1), where(left > 0, (1 << (left & 63)) - 1, 0))
        builder.store(mask.llvm, mask_at(lookup(tile.start.value() >> 6)))

    for word in loop(words, schedule=schedule):
        mask = Value(builder.load(mask_at(word)))
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(compare("!=", mask, 0).llvm, body, after)
        emitter.enter(body)
        remaining = Value(builder.phi(I64))
        yield word * _WORD + lookup(remaining.call("cttz", BOOL(1)))
        rest = remaining & (remaining - 1)
        remaining.llvm.add_incoming(mask.llvm, before)
        remaining.llvm.add_incoming(rest.llvm, builder.block)
        builder.cbranch(compare("!=", rest, 0).llvm, body, after)
        emitter.enter(after)
