"""A kernel's body: scalar instructions in SSA form. An instruction's position in the body is the name of its value."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import Affine, Argument
from graphc_runtime.execution.program import Element

_COSTS = dict.fromkeys(("constant", "argument", "load", "prefetch", "store", "sum"), 0) | {
    "divide": 7, "sqrt": 10, "exp": 13, "expm1": 15, "log": 20, "log1p": 30,
    "tanh": 15, "sigmoid": 20, "softplus": 26, "erf": 17, "mix": 12,
}  # fmt: skip


def operation_cost(op: str) -> int:
    """Roughly how many additions an operation is worth. Memory and a sum's own additions are counted elsewhere."""
    return _COSTS.get(op, 1)


class Instruction(NamedTuple):
    """`op` is the name of an elementwise rule of the tensor IR, or one of these:

    constant            `value`
    argument            the kernel's `argument`
    position            the index `at`, as a number
    sum, max            of `args[0]`, over the kernel's summed axes
    load, prefetch      `buffer[at]`
    store, accumulate   `buffer[at] = args[0]`, and the same with `+=`

    An access to a buffer may have one more argument, an index from the data. It adds `stride` times that to `at`.
    """

    op: str
    args: tuple[int, ...] = ()
    buffer: Buffer | None = None
    at: Affine = Affine()
    stride: int = 0
    value: float = 0
    argument: Argument | None = None
    element: Element = Element.FLOAT32

    @property
    def writes(self) -> bool:
        return self.op in ("store", "accumulate")

    @property
    def has_effect(self) -> bool:
        return self.writes or self.op == "prefetch"

    @property
    def reduces(self) -> bool:
        return self.op in ("sum", "max")

    @property
    def lookup(self) -> int | None:
        """For an access whose index comes from the data, the instruction that gives that index."""
        return self.args[-1] if self.buffer and len(self.args) > self.writes else None


class BodyBuilder:
    """Collects instructions. Each method gives the number of its value, and adds nothing that is there already."""

    def __init__(self, instructions: Iterable[Instruction] = ()) -> None:
        self.instructions = list(instructions)
        self._numbers = {instruction: number for number, instruction in enumerate(self.instructions)}

    def add(self, instruction: Instruction) -> int:
        if instruction.writes or instruction not in self._numbers:
            self._numbers[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._numbers[instruction]

    def extend(self, body: Iterable[Instruction], add: Callable[[Instruction], int] | None = None) -> int:
        """Appends another body, and gives its last value. `add` may put something else in an instruction's place."""
        numbers: list[int] = []
        for instruction in body:
            numbers.append((add or self.add)(instruction._replace(args=tuple(numbers[a] for a in instruction.args))))
        return numbers[-1]

    def apply(self, op: str, *args: int, element: Element = Element.FLOAT32) -> int:
        return self.add(Instruction(op, args, element=element))

    def constant(self, value: float, element: Element) -> int:
        return self.add(Instruction("constant", value=value, element=element))

    def argument(self, argument: Argument, element: Element) -> int:
        return self.add(Instruction("argument", argument=argument, element=element))

    def position(self, at: Affine) -> int:
        return self.add(Instruction("position", at=at, element=Element.INT32))

    def access(self, op: str, buffer: Buffer, at: Affine, *args: int, stride: int = 0) -> int:
        return self.add(Instruction(op, args, buffer, at, stride, element=buffer.element))


def needed(body: Iterable[Instruction], roots: Iterable[int], *, through_reductions: bool = True) -> list[int]:
    """The numbers of the instructions `roots` and of all that they use, in order."""
    live = set(roots)
    for number, instruction in reversed(list(enumerate(body))):
        if number in live and (through_reductions or not instruction.reduces):
            live.update(instruction.args)
    return sorted(live)


def pruned(body: Sequence[Instruction], roots: Iterable[int]) -> tuple[Instruction, ...]:
    """A body of only the instructions `roots` and what they use."""
    kept = {old: new for new, old in enumerate(needed(body, roots))}
    return tuple(body[number]._replace(args=tuple(kept[arg] for arg in body[number].args)) for number in kept)
