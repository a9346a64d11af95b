"""Turns a lack of device memory into a short message, before XLA meets it where that is possible."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
from jax.stages import Compiled

from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted
from graphc_runtime.xla.devices import Devices


class OutOfMemory(GraphcError):
    """A batch is too large for its device."""

    def __init__(self, devices: Devices, rows: int, share_that_fits: float = 0.5, figures: str = "") -> None:
        smaller = 2 ** (max(int(rows * share_that_fits), 1).bit_length() - 1)
        advice = f"try `train.batch_size: {smaller}`" if smaller < rows else "use smaller inputs or layers"
        super().__init__(
            f"a batch of {counted(rows, 'row')} does not fit in the memory of {devices}{figures}\nhelp: {advice}"
        )


def require_room(program: Compiled, devices: Devices, rows: int) -> None:
    """XLA would wait ten seconds for memory and then print pages about it. On the CPU, the system might kill it."""
    if (analysis := program.memory_analysis()) is None:
        return
    needed = analysis.temp_size_in_bytes + analysis.output_size_in_bytes - analysis.alias_size_in_bytes
    if needed > (free := devices.free_memory()):
        figures = f": it needs {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB is free"
        # With a margin, since XLA plans the memory of each size in its own way.
        raise OutOfMemory(devices, rows, 0.5 * free / needed, figures)


@contextmanager
def explaining_exhaustion(devices: Devices, rows: int) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "out of memory" not in str(error).lower():
            raise
        raise OutOfMemory(devices, rows) from None
