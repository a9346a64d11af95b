"""Reads CSV and its relatives, a block of lines at a time.

Python's csv module defines the result, and accounts for every line. DuckDB is many times faster once imported, so it
parses each large block in which every line is a plain row.
"""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, compress
from operator import itemgetter
from pathlib import Path

import numpy as np

from graphc_runtime.data.readers.files import label, opened
from graphc_runtime.data.readers.layout import Layout, detect_layout
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.request import Array
from graphc_runtime.data.table import Column, Table, Text
from graphc_runtime.data.wording import counted, quoted
from graphc_runtime.errors import GraphcError

BLOCK = 2**24
"""Characters to read at a time."""
WORTH_DUCKDB = 2**21
"""Python parses this many characters in the time that DuckDB takes to start."""

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("graphc.windows-1252", _as_windows_1252)


def read_delimited(path: Path, options: ReadOptions) -> Iterator[Table]:
    with opened(path) as file:
        encoding = json.detect_encoding(file.read(4))  # Any of the UTF family, with or without a byte-order mark.
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors="graphc.windows-1252") as text:
            yield from parse_delimited(label(path), text, options)


def parse_delimited(source: str, file: io.TextIOBase, options: ReadOptions, line_word: str = "line") -> Iterator[Table]:
    """At least one table, perhaps of no rows."""
    first = _lines(source, file)
    layout = detect_layout(source, first, options)
    body = "".join(first.split("\n", layout.header_end)[layout.header_end :])
    skipped, line, fast = Counter({"title line": layout.title_lines}), layout.header_end + 1, None
    with ExitStack() as stack:
        for block, is_last in _blocks(source, body, file, layout.dialect.quote):
            if fast is None and len(block) >= WORTH_DUCKDB:
                from graphc_runtime.data.readers.duck import BlockParser

                fast = stack.enter_context(BlockParser(layout, options))
            count = block.count("\n")
            columns, lines = fast.parse(block, count) if fast else None, np.arange(line, line + count)
            if columns is None:
                columns, lines, skipped["empty row"] = _parse(f"{source}, {line_word}", block, line, layout)
            table = Table(
                source, layout.names, columns, lines, line_word, layout.spelling, layout.dialect.delimiter, +skipped
            )
            if is_last:
                _refuse_totals(table)
            yield table
            skipped, line = Counter(), line + count


def _lines(source: str, file: io.TextIOBase) -> str:
    """About a block of whole lines."""
    text = file.read(BLOCK) + file.readline()
    if "\0" in text:
        raise GraphcError(f"{source} is not text, nor a Parquet, xlsx, NumPy or IDX file")
    return text if not text or text.endswith("\n") else text.removesuffix("\x1a") + "\n"


def _blocks(source: str, block: str, file: io.TextIOBase, quote: str) -> Iterator[tuple[str, bool]]:
    """Blocks that do not end inside a quoted cell, and whether each is the last."""
    for following in chain(iter(lambda: _lines(source, file), ""), [""]):
        if following and quote and quote in block and block.count(quote) % 2:
            block, following = _closed(block, following, quote)
            if not following:
                continue
        yield (block, False) if following else (block.rstrip("\n") + "\n" if block.strip() else "", True)
        block = following


def _closed(block: str, following: str, quote: str) -> tuple[str, str]:
    """Moves lines into a block until its quotes pair up."""
    end = 0
    for line in io.StringIO(following):
        end += len(line)
        if line.count(quote) % 2:
            break
    return block + following[:end], following[end:]


def _parse(place: str, block: str, first_line: int, layout: Layout) -> tuple[tuple[Column, ...], Array, int]:
    """A block's columns, the line of each row, and the number of empty rows."""
    try:
        records = layout.dialect.records(block)
    except csv.Error as error:
        raise GraphcError(
            f"{place} {first_line + error.args[1] - 1}: a quoted cell does not end where it should\n"
            'help: write a quote inside a quoted cell twice, or set `data.quote: ""` if quotes are ordinary text'
        ) from error
    rows = list(map(itemgetter(0), records))
    starts = first_line + np.fromiter(chain([0], map(itemgetter(1), records)), np.int64)[:-1]
    filled = np.fromiter(map(bool, map(str.strip, map("".join, rows))), bool)
    rows, lines, width = list(compress(rows, filled.tolist())), starts[filled], len(layout.names)
    ragged = np.fromiter(map(len, rows), np.int64) < width
    ragged |= np.fromiter(map(bool, map(str.strip, map("".join, map(itemgetter(slice(width, None)), rows)))), bool)
    if ragged.any():
        row = int(ragged.argmax())
        raise GraphcError(
            f"{place} {lines[row]}: {counted(len(rows[row]), 'cell')} in a table of {counted(width, 'column')}: "
            f"{quoted(layout.dialect.delimiter.join(rows[row]))}\n"
            f"help: remove notes from among the rows, and quote any cell that holds {quoted(layout.dialect.delimiter)}"
        )
    columns = list(zip(*rows, strict=False))[:width] or [()] * width
    return tuple(map(Text.of, columns)), lines, len(records) - len(rows)


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's last row often sums the others, and would pass for a very large example."""
    first = table.columns[0]
    if len(table) > 2 and len(table.columns) > 1 and isinstance(first, Text):
        cell = first.values[first.codes[-1]]
        if _TOTAL.fullmatch(cell.strip()) and np.count_nonzero(first.codes == first.codes[-1]) == 1:
            place = f"{table.source}, {table.line_word} {table.lines[-1]}"
            raise GraphcError(f"{place}: the last row, {quoted(cell)}, seems to sum the others; remove it")
