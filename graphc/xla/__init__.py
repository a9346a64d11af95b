"""Joins the compiler's XLA programs to the runtime's devices. Only `engine_for` may be imported without JAX.

`engine` runs a function, `compiling` compiles and caches its programs, and `memory` explains a lack of memory.
"""

from typing import TYPE_CHECKING

from graphc.extras import needs_extra

if TYPE_CHECKING:
    from graphc.xla.engine import XlaEngine


def engine_for(device: str) -> type[XlaEngine]:
    with needs_extra(device, f"the device `{device}`"):
        from graphc.xla.engine import XlaEngine

    return XlaEngine
