"""Reads MNIST for the peers' scripts."""

import gzip
import os
from pathlib import Path

import numpy as np


def read(part):
    """Images and labels, as bytes."""

    def values(kind, header):
        path = Path(os.environ["GRAPHC_DATA"], "mnist", f"{part}-{kind}-ubyte.gz")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return values("images-idx3", 16).reshape(-1, 784), values("labels-idx1", 8)
