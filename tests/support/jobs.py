"""A small network that uses threads, for tests that need a process of their own."""

import ctypes
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from graphc import ops
from graphc.engine import Engine
from graphc_compiler.ir import BATCH, Function, placeholder
from support.compiled import random_data, random_store


def wide_engine(threads=None):
    x = ops.tanh(ops.contract("ni,io->no", placeholder("data", "x", (BATCH, 90)), placeholder("weight", "w", (90, 70))))
    function, generator = Function({"y": x}, {"sum": x.sum()}), np.random.default_rng(0)
    return Engine(function, random_store(function, "weight", generator), threads=threads), random_data(
        function, 3000, generator
    )


def digest(threads=None):
    engine, data = wide_engine(threads)
    result = engine.run(data)
    return hashlib.sha256(result.outputs["y"].tobytes() + result.totals["sum"].tobytes()).hexdigest()


def _heed_permissions():
    """Root, as in a container, could write anywhere. This gives up that power for the programs that it starts."""
    drop_from_bounding_set, override_permissions = 24, 1
    if os.geteuid() == 0 and sys.platform == "linux":
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0) == 0


def start(code, unprivileged=False, **variables):
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "PYTHONPATH": paths, **{name: str(value) for name, value in variables.items()}}
    command = [sys.executable, "-c", f"from support.jobs import *\n{code}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment, preexec_fn=_heed_permissions if unprivileged else None, **pipes)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, stderr
    return stdout.strip()
