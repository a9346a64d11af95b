"""Writes a loop nest as a function in the kernel language."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import TIME, Affine, Axis
from graphc_compiler.kernels.instructions import Instruction
from graphc_compiler.kernels.printing import format_affine

_POINTERS = {"float32": "Float32", "int32": "Int32", "uint8": "Uint8", "bool": "Bool"}
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "less": "<",
    "less_equal": "<=",
    "logical_and": "&",
    "logical_or": "|",
}
_PREFIXES = {"negative": "-", "logical_not": "~"}
_LONGEST_EXPRESSION = 60
"""In characters. A longer one gets a line of its own."""


class KernelSource:
    """`lines` is the function's body. It takes the `scalars`, by their names, and then the `buffers`."""

    def __init__(self, nest: LoopNest) -> None:
        self.lines: list[str] = []
        self.scalars: dict[str, str] = {}
        self.buffers: dict[Buffer, str] = {}
        self._depth, self._interleave = 1, nest.interleave
        self._names: dict[Axis, str] = {}
        self._temporaries = count()
        outer, inner = iter("ijmnpqabcd"), iter("klgwvhefyz")
        for loop in (*nest.outer, *nest.inner, *(loop for _, loops in nest.walk() for loop in loops)):
            if loop.axis not in self._names:
                letters = outer if loop in nest.outer else inner
                name = loop.axis.limit.argument[0] if loop.axis.limit else next(letters, f"i{len(self._names)}")
                self._names |= {loop.axis: name, loop.start: f"{name}_tile.start"}
        shared = [loop for loop in nest.outer if loop.parallel]
        self._schedules = {loop: "team.static" if loop is shared[-1] else "team.in_groups" for loop in shared}
        if nest.dynamic:
            self._schedules[shared[0]] = f"dynamic({self._scalar('frame', 'Frame')})"
        elif shared:
            self._line(f"team = Team({self._scalar('thread')}, {self._scalar('threads')})")
        if any(loop.resumes_after for _, loops in nest.walk() for loop in loops):
            self._line("cursor = Cursor()")
        self._write(nest, [])

    @property
    def parameters(self) -> str:
        pointers = {name: _POINTERS[buffer.element] for buffer, name in self.buffers.items()}
        return ", ".join(f"{name}: {kind}" for name, kind in (self.scalars | pointers).items())

    def _write(self, nest: LoopNest, inherited: list[Loop]) -> None:
        """`inherited` are the loops that are open around a prologue."""
        with self._indented():
            self._open_all(nest.outer[: nest.depth], exact=False)
            for prologue in nest.prologues:
                self._write(prologue, [*inherited, *nest.outer[: nest.depth]])
            self._open_all(nest.outer[nest.depth :], exact=False)
            used = {axis for instruction in nest.body for axis in instruction.at.strides}
            tile = [
                loop for loop in (*nest.outer, *(loop for loop in inherited if loop.axis in used)) if _is_tiled(loop)
            ]
            inner, outer = nest.parts
            reductions = [number for number in inner if nest.body[number].reduces]
            sums = {number: "acc" if len(reductions) == 1 else f"acc{number}" for number in reductions}
            for number, name in sums.items():
                self._line(f"{name} = {nest.body[number].op.title()}()")
            if nest.prefetches:
                self._prefetch(nest, tile)
            if inner:
                self._inner_loops(nest, tile, sums)
            if outer:
                copy = ", ".join(self._names[loop.axis] for loop in tile)
                self._unroll(sorted(tile, key=lambda loop: loop.vector))
                self._statements(nest.body, outer, {n: f"{name}.result({copy})" for n, name in sums.items()}, {})
                if tile and sums and sum(nest.body[number].writes for number in outer) > 1:
                    self._line("in_order()  # or the whole tile's values would be live at once")

    def _prefetch(self, nest: LoopNest, tile: list[Loop]) -> None:
        with self._indented():
            self._unroll(tile)
            for load in (nest.body[number] for number in nest.prefetches):
                self._line(f"{self._pointer(load)}.prefetch({self._index(load.at)})")

    def _inner_loops(self, nest: LoopNest, tile: list[Loop], sums: dict[int, str]) -> None:
        lanes = [f"lanes=({self._variable(loop)}, {self._names[loop.axis]})" for loop in nest.inner if loop.vector]
        arguments = ", ".join(["{}", *(self._names[loop.axis] for loop in tile), *lanes])
        with self._indented():
            self._open_all(nest.inner, exact=True, sums=[name for n, name in sums.items() if nest.body[n].op == "sum"])
            # The shorter side goes innermost: its loads stay in registers while the other side's stream past.
            self._unroll([*filter(_is_tiled, nest.inner), *sorted(tile, key=lambda loop: -loop.unroll)])
            self._statements(
                nest.body, nest.parts.inner, {}, {n: f"{name}.add({arguments})" for n, name in sums.items()}
            )

    def _statements(
        self, body: Sequence[Instruction], numbers: list[int], given: dict[int, str], sums: dict[int, str]
    ) -> None:
        """Values that are used once are written where they are used. Stores come last, after every load.

        `given` has the text of values that are known already, and `sums` a template for adding to each reduction.
        """
        uses = Counter(arg for number in numbers for arg in body[number].args)
        texts: dict[int, str] = {}
        effects: list[str] = []
        stores = sum(body[number].writes for number in numbers) + len(sums)

        def named(text: str) -> str:
            if text.isidentifier():
                return text
            name = f"v{next(self._temporaries)}"
            self._line(f"{name} = {_bare(text)}")
            return name

        texts.update({number: named(text) if uses[number] > 1 else text for number, text in given.items()})
        for number in numbers:
            instruction = body[number]
            operands = [texts[arg] for arg in instruction.args]
            if instruction.reduces:
                effects.insert(0, sums[number].format(_bare(operands[0])))
            elif instruction.op == "prefetch":
                self._line(f"{self._pointer(instruction)}.prefetch({self._address(instruction, operands)})")
            elif instruction.writes:
                value = named(operands[0]) if stores > 1 else _bare(operands[0])
                effects.append(
                    f"{self._access(instruction, operands)} {'=' if instruction.op == 'store' else '+='} {value}"
                )
            else:
                if operands and all(body[arg].op == "constant" for arg in instruction.args) and not instruction.buffer:
                    operands[0] = f"lift({operands[0]})"  # or Python would compute it, by its own rules
                text = self._expression(instruction, operands)
                is_long = (uses[number] > 1 and instruction.op != "constant") or len(text) > _LONGEST_EXPRESSION
                texts[number] = named(text) if is_long else text
        for effect in effects:
            self._line(effect)

    def _expression(self, instruction: Instruction, operands: list[str]) -> str:
        match instruction.op:
            case "constant":
                return repr({"float32": float, "int32": int, "bool": bool}[instruction.element](instruction.value))
            case "argument":
                name = self._scalar(str(instruction.argument))
                return f"({name} > 0)" if instruction.element == "bool" else f"to_int({name})"
            case "position":
                return f"position({self._index(instruction.at)})"
            case "load":
                return self._access(instruction, operands)
            case op if op in _OPERATORS:
                return f"({operands[0]} {_OPERATORS[op]} {operands[1]})"
            case op if op in _PREFIXES:
                return f"({_PREFIXES[op]}{operands[0]})"
            case op:
                return f"{'abs' if op == 'absolute' else op}({', '.join(map(_bare, operands))})"

    def _access(self, instruction: Instruction, operands: list[str]) -> str:
        return f"{self._pointer(instruction)}[{self._address(instruction, operands)}]"

    def _address(self, instruction: Instruction, operands: list[str]) -> str:
        index = self._index(instruction.at)
        if instruction.lookup is not None:
            index = f"{instruction.stride} * lookup({_bare(operands[-1])}) + {index}"
            index = index.removeprefix("1 * ").removesuffix(" + 0")
        return index

    def _pointer(self, instruction: Instruction) -> str:
        buffer = instruction.buffer
        assert buffer is not None
        if buffer not in self.buffers:
            namesakes = sum(other.name == buffer.name for other in self.buffers)
            self.buffers[buffer] = f"{buffer.name}{namesakes + 1}" if namesakes else buffer.name
        return self.buffers[buffer]

    def _index(self, at: Affine) -> str:
        if TIME in at.strides:
            self._names[TIME] = self._scalar("t", "Index")
        return format_affine(at, self._names)

    def _scalar(self, name: str, kind: str = "Value") -> str:
        self.scalars[name] = kind
        return name

    def _variable(self, loop: Loop) -> str:
        return self._names[loop.axis] + "_tile" * _is_tiled(loop)

    def _range(self, loop: Loop, sums: Sequence[str], *, exact: bool) -> str:
        """What a loop iterates over. An `exact` loop stops at its limit, where another would finish its tile."""
        extent, options = loop.axis.extent, ""
        whole, first = loop.block_of or (loop.axis, Affine())
        if loop.carry_every:
            options += f", schedule=carrying({loop.carry_every}, {', '.join(sums)})"
        if whole.limit:
            name, factor = whole.limit
            limit = f"{factor} * {self._scalar(name)}".removeprefix("1 * ")
            if exact and loop.vector:
                return f"exact_vectors({limit}, {loop.unroll}{options})"
            options += f", until={limit}" + f", passed={self._index(first)}" * (first != Affine())
        if loop.parallel:
            options += f", schedule={self._schedules[loop]}"
        if loop.nonzeros_of:
            start = self._index(loop.nonzeros_of.at.substitute({loop.axis: Affine()}))
            return f"nonzeros({self._pointer(loop.nonzeros_of)}, {start}, {extent}{options})"
        if loop.resumes_after:
            return f"cursor.take({loop.resumes_after}, {extent})"
        if _is_tiled(loop):
            kind, size = ("vectors", loop.unroll // self._interleave) if loop.vector else ("tiles", loop.unroll)
            return f"{kind}({extent}, {size}{options})"
        return f"loop({extent}{options})"

    def _open_all(self, loops: Sequence[Loop], *, exact: bool, sums: Sequence[str] = ()) -> None:
        for loop in loops:
            self._open(f"for {self._variable(loop)} in {self._range(loop, sums, exact=exact)}:")

    def _unroll(self, loops: list[Loop]) -> None:
        for loop in loops:
            self._open(f"for {self._names[loop.axis]} in {self._variable(loop)}:")

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _open(self, header: str) -> None:
        self._line(header)
        self._depth += 1

    @contextmanager
    def _indented(self) -> Iterator[None]:
        """Closes every loop that is opened within."""
        depth = self._depth
        yield
        self._depth = depth


def _is_tiled(loop: Loop) -> bool:
    return loop.vector or loop.unroll > 1


def _bare(text: str) -> str:
    """Without the parentheses that every operator's text comes in."""
    return text[1:-1] if text.startswith("(") else text
