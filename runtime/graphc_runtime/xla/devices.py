"""The devices that share a batch, and how much memory they have left."""

import os
from functools import cache
from typing import Any

import jax
import jaxlib.version
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from graphc_runtime.system.resources import available_memory


class Devices:
    """Each has all of the weights and all of the data, and takes an equal share of every batch's rows."""

    def __init__(self, devices: list[Any]) -> None:
        mesh = Mesh(devices, ("rows",), axis_types=(AxisType.Auto,))
        self.all, self.is_cpu = devices, devices[0].platform == "cpu"
        self.process = os.getpid()
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.by_rows = NamedSharding(mesh, PartitionSpec("rows"))

    def __str__(self) -> str:
        kind = "XLA's CPU device" if self.is_cpu else str(self.all[0].device_kind)
        return kind if len(self.all) == 1 else f"{len(self.all)} devices ({kind})"

    @property
    def fingerprint(self) -> str:
        """All about them that decides the machine code."""
        versions = jax.__version__, jaxlib.version.__version__, self.all[0].client.platform_version
        return repr((versions, [(each.id, each.device_kind) for each in self.all], os.environ.get("XLA_FLAGS")))

    def capacity(self, rows: int) -> int:
        """The fewest rows that hold these, and divide evenly among the devices."""
        return rows + -rows % len(self.all)

    def free_memory(self) -> int:
        """In bytes, on the device that has least."""
        reports = [report for each in self.all if (report := each.memory_stats()) and "bytes_limit" in report]
        if self.is_cpu or not reports:
            return available_memory() // len(self.all)
        return int(min(report["bytes_limit"] - report["bytes_in_use"] for report in reports))


@cache
def default_devices() -> Devices:
    """This machine's accelerators or, if XLA finds none, its CPU device."""
    return Devices(jax.local_devices())
