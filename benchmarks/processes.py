"""Measures whole processes."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child's peak size starts from its parent's, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: float
    """The peak resident size."""


def python(folder: Path, *arguments: str | Path, **environment: str) -> Finished:
    command = [sys.executable, "-c", _WATCHER, sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, kilobytes = map(float, done.stderr.split()[-2:])
    return Finished(done.stdout, seconds, kilobytes / 1024)
