"""Parses tidy delimited text with Arrow, and takes a column as numbers only where that loses nothing."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
from pyarrow import csv

from graphc_runtime.data.containers import Column, TextColumn
from graphc_runtime.data.containers.typed_cells import LARGEST_EXACT
from graphc_runtime.data.readers.arrow import numpy_of
from graphc_runtime.data.readers.columns import numbers_if_plain
from graphc_runtime.data.readers.sniffing import FileLayout
from graphc_runtime.typing import Array

_TEXT = pa.dictionary(pa.int32(), pa.string())
_MOST_RETRIES = 3
"""Arrow names one bad column at a time. After this many, all are parsed as text."""
_CACHED = 2**17
"""How many bytes to search at a time, so that the temporary arrays stay in the CPU's cache."""


def parse(data: bytes, quotes: Array | None, numeric: Sequence[bool], layout: FileLayout) -> tuple[Column, ...] | None:
    """None if a row has another width. A `numeric` column stays text if a cell is not a plain number.

    `quotes` is from `Dialect.paired_quotes`.
    """
    if not data:
        return tuple(np.empty(0) if flag else TextColumn.of([]) for flag in numeric)
    wanted = set(compress(range(len(numeric)), numeric))
    trusted, retries = wanted - _columns_with_codes(data, quotes, len(numeric), layout), 0
    while True:
        try:
            columns, altered = _parse(data, len(numeric), trusted, layout)
        except pa.ArrowInvalid as error:
            if not trusted or str(error).startswith("CSV parse error"):
                return None
            culprit = re.match(r"In CSV column #(\d+)", str(error))
            altered = {int(culprit[1])} if culprit and retries < _MOST_RETRIES else trusted
        if not altered:
            break
        trusted, retries = trusted - altered, retries + 1
    for position in wanted - trusted:
        columns[position] = numbers_if_plain(columns[position], layout.cell_format)
    return tuple(columns)


def _columns_with_codes(data: bytes, quotes: Array | None, width: int, layout: FileLayout) -> set[int]:
    """The columns that may have a cell such as 007, whose zeros Arrow would drop."""
    delimiter, quote = layout.dialect.delimiter.encode()[-1], (layout.dialect.quote or " ").encode()[-1]
    characters = np.frombuffer(data, np.uint8)
    starts = [np.zeros(int(bool(re.match(rb"0\d", data))), int)]
    for offset in range(0, len(data), _CACHED):
        part = characters[offset : offset + _CACHED + 2]
        is_code = (part[:-2] <= ord(" ")) | (part[:-2] == delimiter) | (part[:-2] == quote)
        is_code &= (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)
        starts.append(np.flatnonzero(is_code) + offset + 1)
    if not any(map(len, starts)):
        return set()
    if quotes is None:
        return set(range(width))
    ends = np.flatnonzero((characters == delimiter) | (characters == ord("\n")))
    if len(quotes):
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
    found = np.searchsorted(ends, np.concatenate(starts)) % width
    return set(np.flatnonzero(np.bincount(found)).tolist())


def _parse(data: bytes, width: int, numeric: set[int], layout: FileLayout) -> tuple[list[Column], set[int]]:
    """The columns, and those in which Arrow rounded a whole number or took a word such as `inf` for a number."""
    # Arrow takes only an ASCII delimiter and quote, so control characters stand in for any other.
    marks = (layout.dialect.delimiter, layout.dialect.quote)
    stand_ins = {mark: control for mark, control in zip(marks, "\x1e\x1f", strict=True) if not mark.isascii()}
    delimiter, quote = (stand_ins.get(mark, mark) for mark in marks)
    for mark, control in stand_ins.items():
        data = data.replace(mark.encode(), control.encode())
    types = {str(position): pa.float64() if position in numeric else _TEXT for position in range(width)}
    decimal = layout.cell_format.decimal
    missing = [marker for marker in layout.cell_format.missing if marker.encode()[:1] in data]  # each costs memory
    parsed = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, newlines_in_values=True),
        csv.ConvertOptions(column_types=types, null_values=missing, decimal_point=decimal, check_utf8=False),
        pa.system_memory_pool(),  # Arrow's own pool reserves gigabytes of addresses, which `ulimit -v` counts
    )
    if not parsed.num_rows:
        raise pa.ArrowInvalid("CSV parse error: only empty lines")
    [batch] = parsed.to_batches()
    columns, altered = list[Column](), set[int]()
    originals = str.maketrans({control: mark for mark, control in stand_ins.items()})
    for position, array in enumerate(batch.columns):
        if position in numeric:
            columns.append(numbers := numpy_of(array, np.float64, np.nan))
            if np.count_nonzero(np.abs(numbers) < LARGEST_EXACT) != len(array) - array.null_count:
                altered.add(position)
        else:
            text = TextColumn(numpy_of(array.indices, np.int32, 0), array.dictionary.to_pylist())
            columns.append(text.map(lambda cell: cell.translate(originals)) if stand_ins else text)
    return columns, altered
