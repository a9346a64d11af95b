"""Compiles a program with XLA, or takes it from the cache, which spares tracing it too."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import serialize_executable
from jax.sharding import Sharding
from jax.stages import Compiled, Lowered

from graphc_compiler import backend
from graphc_compiler.cpu.target import host
from graphc_compiler.xla.programs import Batch
from graphc_runtime.execution.cache import cached
from graphc_runtime.xla.devices import Devices


def lowered(method: Callable[..., Any], devices: Devices, *arguments: Any, donates: bool) -> Lowered:
    """With `donates`, results take over the memory of the first argument."""
    program = jax.jit(method, out_shardings=devices.replicated, donate_argnums=(0,) * donates, keep_unused=True)
    # Totals are float64. Every other type is stated, so that no setting of JAX's changes a result.
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return program.lower(*arguments)


def compiled(batch: Batch, devices: Devices, *arguments: Any, trains: bool) -> Compiled:
    """`arguments` stand for those of `batch.train` or `batch.run`, of which only shapes and types matter."""
    built: list[Compiled] = []

    def build() -> tuple[bytes, Any, Any]:
        program = lowered(batch.train if trains else batch.run, devices, *arguments, donates=trains)
        built.append(program.compile())
        stored: tuple[bytes, Any, Any] = serialize_executable.serialize(built[0])
        return stored

    settings = batch.size, batch.capacity, batch.is_full, trains, arguments
    stored = cached(backend.fingerprint(f"{batch.function}\n{settings}\n{devices.fingerprint}", host()), build)
    return built[0] if built else serialize_executable.deserialize_and_load(*stored, execution_devices=devices.all)


def described[T](arrays: T, sharding: Sharding) -> T:
    """The same structure, with only the shape and type of each array."""
    shapes: T = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arrays)
    return shapes
