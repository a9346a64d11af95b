"""Checks that a program of kernels is well formed, as it must be after every pass."""

from collections.abc import Iterable
from typing import Any

from graphc_compiler.ir.elementwise import RULES
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import TIME
from graphc_compiler.kernels.instructions import Instruction
from graphc_compiler.kernels.kernel import Item, Kernel, TimeLoop, all_kernels
from graphc_compiler.passes import VerificationError

_OPERATIONS = {*RULES, "constant", "argument", "position", "sum", "max", "load", "prefetch", "store", "accumulate"}


def require(kernel: Kernel, holds: object, fault: str) -> None:
    if not holds:
        raise VerificationError(f"{fault}, in {kernel.origins[0].phase} {kernel.origins[0].node!a}")


def verify_kernels(items: list[Item]) -> None:
    for item in items:
        for kernel in all_kernels([item]):
            for number, instruction in enumerate(kernel.body):
                require(kernel, instruction.op in _OPERATIONS, f"`{instruction.op}` is no operation")
                require(kernel, all(arg < number for arg in instruction.args), "a value is used before it is made")
                _check_address(kernel, instruction, item.length if isinstance(item, TimeLoop) else 0)
            require(kernel, not kernel.summed or kernel.is_one_pass, "an inner loop needs its own result")
    check_dataflow(items)


def check_dataflow(items: Iterable[Item[Any]]) -> None:
    """By whole buffers: each is written before it is read, and no two chunks write the same one."""
    written: set[Buffer] = set()
    for item in items:
        for kernel in all_kernels([item]):
            require(kernel, kernel.chunked == item.chunked, "a loop over time is only partly chunked")
            for buffer in kernel.reads:
                is_ready = buffer in written or buffer.space != "scratch" or (buffer.partial and kernel.chunked)
                require(kernel, is_ready, f"`{buffer.name}` is read before it is written")
            for buffer in kernel.writes:
                is_apart = not kernel.chunked or buffer.batched or buffer.partial
                require(kernel, is_apart, f"every chunk writes the same values of `{buffer.name}`")
            written.update(kernel.writes)


def _check_address(kernel: Kernel, instruction: Instruction, steps: int) -> None:
    extents = {axis: axis.extent for axis in (*kernel.axes, *kernel.summed)} | ({TIME: steps} if steps else {})
    at, buffer = instruction.at, instruction.buffer
    require(kernel, extents.keys() >= at.strides.keys(), "an address uses an axis that is no loop around it")
    if buffer and instruction.op != "prefetch" and buffer.space != "order" and not buffer.partial:
        reaches = [stride * (extents[axis] - 1) for axis, stride in at.terms]
        lowest, highest = (at.offset + sum(bound(reach, 0) for reach in reaches) for bound in (min, max))
        size = buffer.layout.size if buffer.layout else buffer.size
        require(kernel, lowest >= 0 and highest < size, f"an access to `{buffer.name}` is out of bounds")
