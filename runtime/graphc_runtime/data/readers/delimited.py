"""Reads CSV and its relatives, a block of lines at a time.

Python's csv module defines the result, and accounts for every line. A block in which every line is a plain row
goes a quicker way: through DuckDB if the file is large enough to repay its import, and through `str.split` if not.
"""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, compress
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from graphc_runtime.data.parallel import mapped
from graphc_runtime.data.readers.files import label, opened
from graphc_runtime.data.readers.layout import Layout, detect_layout
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.table import Column, Table, Text
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, quoted

if TYPE_CHECKING:
    from graphc_runtime.data.readers.duck import BlockParser

BLOCK = 2**23
"""Bytes to read at a time."""
WORTH_DUCKDB = 3 * 2**20
"""Python parses this many bytes in the time that DuckDB takes to start."""

_WIDEST_FOR_DUCKDB = 3000
"""Its time grows with the square of the number of columns."""
_HEAD = 2**22
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("graphc.windows-1252", _as_windows_1252)


@dataclass(frozen=True)
class _Block:
    """Whole records, in UTF-8."""

    text: bytes
    lines: Array
    is_last: bool


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    with opened(path) as file:
        encoding = json.detect_encoding(file.read(4))  # Any of the UTF family, with or without a byte-order mark.
        file.seek(len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0)
        if encoding.startswith("utf-8"):
            pieces = iter(lambda: file.read(BLOCK) + file.readline(), b"")
        else:
            text = io.TextIOWrapper(file, encoding)
            pieces = iter(lambda: (text.read(BLOCK) + text.readline()).encode(), b"")
        yield from parse_delimited(label(path), pieces, options)


def parse_delimited(source: str, pieces: Iterator[bytes], options: ReadOptions, unit: str = "line") -> Iterator[Table]:
    """At least one table, perhaps of no rows. Each piece ends with a whole line."""
    pieces = (_normalized(source, piece) for piece in pieces)
    first = next(pieces, b"")
    layout = detect_layout(source, first[: first.find(b"\n", _HEAD) + 1 or None].decode(), options)
    body = b"".join(first.split(b"\n", layout.header_end)[layout.header_end :])

    def table_of(block: _Block) -> Table:
        skipped = Counter({"title line": layout.title_lines if layout.header_end + 1 in block.lines[:1] else 0})
        columns, lines = fast.parse(block.text, len(block.lines)) if fast else _split(block, layout), block.lines
        if columns is None:
            columns, lines, skipped["empty row"] = _parse(f"{source}, {unit}", block, layout)
        table = Table(source, layout.names, columns, lines, unit, layout.spelling, layout.dialect.delimiter, +skipped)
        if block.is_last:
            _refuse_totals(table)
        return table

    suits_duckdb = len(body) >= WORTH_DUCKDB and len(layout.names) <= _WIDEST_FOR_DUCKDB
    with _fast_parser(layout, options) if suits_duckdb else nullcontext() as fast:
        blocks = _blocks(body, pieces, layout.dialect.quote.encode(), layout.header_end + 1)
        yield from mapped(table_of, blocks, threaded=fast is not None)


def _fast_parser(layout: Layout, options: ReadOptions) -> BlockParser:
    from graphc_runtime.data.readers.duck import BlockParser

    return BlockParser(layout, options)


def _normalized(source: str, piece: bytes) -> bytes:
    """In UTF-8, with a line feed after each line."""
    if b"\0" in piece:
        raise GraphcError(
            f"{source} has NUL bytes, so it is not text; nor is it Parquet, xlsx, NumPy, IDX, gzip or zip"
        )
    if not piece.isascii():
        piece = piece.decode(errors="graphc.windows-1252").encode()
    if b"\r" in piece:
        piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return piece if piece.endswith(b"\n") else piece.removesuffix(b"\x1a") + b"\n"


def _blocks(text: bytes, pieces: Iterator[bytes], quote: bytes, line: int) -> Iterator[_Block]:
    for following in chain(pieces, [b""]):
        if not following:
            text = text.rstrip(b"\n") + b"\n"
        elif quote and quote in text and text.count(quote) % 2:
            text, following = _closed(text, following, quote)
            if not following:
                continue
        count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        yield _Block(text, np.arange(line, line + count), is_last=not following)
        text, line = following, line + count


def _closed(text: bytes, following: bytes, quote: bytes) -> tuple[bytes, bytes]:
    """Moves lines to the text until its quotes pair up, so that it does not end inside a cell."""
    end = 0
    for line in io.BytesIO(following):
        end += len(line)
        if line.count(quote) % 2:
            break
    return text + following[:end], following[end:]


def _parse(place: str, block: _Block, layout: Layout) -> tuple[tuple[Column, ...], Array, int]:
    """A block's columns, the line of each row, and the number of empty rows."""
    try:
        records = layout.dialect.records(block.text.decode())
    except csv.Error as error:
        raise GraphcError(
            f"{place} {block.lines[error.args[1] - 1]}: a quoted cell does not end where it should\n"
            'help: write a quote inside a quoted cell twice, or set `data.quote: ""` if quotes are ordinary text'
        ) from error
    rows = list(map(itemgetter(0), records))
    starts = block.lines[np.fromiter(chain([0], map(itemgetter(1), records)), np.int64)[:-1]]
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
    return _typed(columns, layout), lines, len(records) - len(rows)


def _split(block: _Block, layout: Layout) -> tuple[Column, ...] | None:
    """None unless each line is one full row, with no quotes and with something in its first cell."""
    text, delimiter, width = block.text.decode(), layout.dialect.delimiter, len(layout.names)
    needs_care = (layout.dialect.quote, delimiter + " ", "\n ")
    if delimiter == " " or text.startswith(" ") or any(mark in text for mark in needs_care if mark):
        return None
    cells = text.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)[:-1]
    *columns, ends = (cells[position :: width + 1] for position in range(width + 1))
    is_even = len(cells) == (width + 1) * len(block.lines) and set(ends) == {"\n"}
    return _typed(columns, layout) if is_even and all(map(str.strip, columns[0])) else None


def _typed(columns: Sequence[Sequence[str]], layout: Layout) -> tuple[Column, ...]:
    def column(cells: Sequence[str], is_numeric: bool) -> Column:
        numbers = layout.spelling.plain_numbers(cells) if is_numeric else None
        return Text.of(cells) if numbers is None else numbers

    return tuple(map(column, columns, layout.numeric, strict=False))


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's last row often sums the others, and would pass for a very large example."""
    first = table.columns[0]
    if len(table) > 2 and len(table.columns) > 1 and isinstance(first, Text):
        cell = first.values[first.codes[-1]]
        if _TOTAL.fullmatch(cell.strip()) and np.count_nonzero(first.codes == first.codes[-1]) == 1:
            place = f"{table.source}, {table.line_word} {table.lines[-1]}"
            raise GraphcError(f"{place}: the last row, {quoted(cell)}, seems to sum the others; remove it")
