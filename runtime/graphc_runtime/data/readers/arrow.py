"""Converts Arrow's arrays to a table's columns.

Arrow's own `to_numpy` is not used: it imports pandas wherever that is installed, which takes longer than a whole run.
"""

import numpy as np
import pyarrow as pa

from graphc_runtime.data.containers import Column, TextColumn


def column_of_arrow(array: pa.Array) -> Column:
    """From float64, whose nulls become NaN, or from a dictionary of strings that has no nulls."""
    if pa.types.is_dictionary(array.type):
        return TextColumn(np.from_dlpack(array.indices).view(np.int32), array.dictionary.to_pylist())
    validity, values = array.buffers()
    numbers = np.frombuffer(values, np.float64, len(array), 8 * array.offset)
    if not array.null_count:
        return numbers
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[array.offset :][: len(array)]
    return np.where(is_valid.view(bool), numbers, np.nan)
