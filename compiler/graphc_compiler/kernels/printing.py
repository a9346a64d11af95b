"""Programs of kernels as text, for `graphc compile --emit kernels`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import ROWS, SLOTS, TIME, Affine, Axis
from graphc_compiler.kernels.instructions import Instruction
from graphc_compiler.kernels.kernel import Item, Kernel, TimeLoop


def format_affine(at: Affine, names: Mapping[Axis, str]) -> str:
    """As Python would have it, longest stride first."""
    terms = sorted(((names[axis], stride) for axis, stride in at.terms), key=lambda term: (-abs(term[1]), term[0]))
    parts = [{1: name, -1: f"-{name}"}.get(stride, f"{stride} * {name}") for name, stride in terms]
    return " + ".join(parts + [str(at.offset)] * (at.offset != 0 or not parts)).replace("+ -", "- ")


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return [line and "    " * depth + line for line in lines]


def format_kernels(items: Iterable[Item]) -> str:
    return KernelPrinter().program(items)


class KernelPrinter:
    """Names each buffer and axis when it first meets it."""

    def __init__(self) -> None:
        self._buffers: dict[Buffer, str] = {}
        self.axes: dict[Axis, str] = {}
        self._numbers = count()

    def program(self, items: Iterable[Item[Any]]) -> str:
        return self.with_buffers(self.items(items))

    def items(self, items: Iterable[Item[Any]]) -> list[str]:
        """Each after an empty line."""
        return [line for item in items for line in ("", *self._item(item))]

    def with_buffers(self, lines: list[str]) -> str:
        """The finished text: a declaration of each buffer that `lines` use, and then those lines."""
        return "\n".join([*(f"{name}: {self.buffer(buffer)}" for buffer, name in self._buffers.items()), *lines])

    def buffer(self, buffer: Buffer) -> str:
        size = f"{'rows, ' * buffer.batched}{'slots, ' * buffer.partial}{buffer.size}"
        facts = [f"{buffer.element}[{size}] in {buffer.space}" + f" {buffer.key!a}" * bool(buffer.key)]
        facts += [f"density {buffer.density}"] * (buffer.density < 1) + ["transposed"] * buffer.transposed
        if buffer.layout:
            facts += [
                f"{name} {value}" for name, value in buffer.layout._asdict().items() if "stride" in name and value
            ]
        return ", ".join(facts)

    def _item(self, item: Item) -> Iterator[str]:
        if isinstance(item, TimeLoop):
            yield f"for t < {item.length}{', in reverse' * item.reverse}:"
            yield from indented(self.items(item.kernels)[1:])
            return
        self.axes, self._numbers = {ROWS: "row", SLOTS: "slot", TIME: "t"}, count()
        origins = ", ".join(f"{origin.phase} {origin.node!a}" for origin in item.origins if origin.node)
        yield f"kernel{' for each chunk' * item.chunked}:  # {origins}".removesuffix("  # ")
        yield from indented(self.kernel(item))

    def kernel(self, kernel: Kernel) -> list[str]:
        outer, inner = ([", ".join(map(self.bound, axes))] if axes else [] for axes in (kernel.axes, kernel.summed))
        return self.within(outer, self.body(kernel, inner))

    def body(self, kernel: Kernel, inner_loops: list[str]) -> list[str]:
        inner, epilogue = ([self._instruction(n, kernel.body[n]) for n in part] for part in kernel.parts)
        return self.within(inner_loops, inner) + epilogue

    def within(self, loops: list[str], lines: list[str]) -> list[str]:
        return [*("    " * depth + f"for {loop}:" for depth, loop in enumerate(loops)), *indented(lines, len(loops))]

    def bound(self, axis: Axis) -> str:
        if axis not in self.axes:
            self.axes[axis] = f"i{next(self._numbers)}"
        extent = {ROWS: "rows", SLOTS: "slots"}.get(axis, str(axis.extent))
        if axis.limit:
            extent = f"{axis.limit.factor} * {axis.limit.argument}".removeprefix("1 * ") + f" <= {extent}"
        return f"{self.axes[axis]} < {extent}{' (owned)' * axis.owned}"

    def _instruction(self, number: int, instruction: Instruction) -> str:
        op, args, buffer = instruction.op, [f"%{arg}" for arg in instruction.args], instruction.buffer
        index = format_affine(instruction.at, self.axes)
        if buffer is None:
            own = {"constant": instruction.value, "argument": instruction.argument, "position": index}
            return f"%{number} = {op}({own.get(op, ', '.join(args))})"
        if instruction.lookup is not None:
            index = f"{instruction.stride} * {args[-1]} + {index}".removeprefix("1 * ").removesuffix(" + 0")
        name = self._buffers.setdefault(buffer, f"{buffer.name}_{len(self._buffers)}")
        place = f"{name}[{'row, ' * (buffer.batched and not buffer.layout)}{index}]"
        if instruction.writes:
            return f"{place} {'=' if op == 'store' else '+='} {args[0]}"
        return f"%{number} = {place}" if op == "load" else f"prefetch {place}"
