"""Reads CSV and its relatives with Arrow's parser, a block of lines at a time, and keeps the line of every row."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import chain, compress
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
from msgspec import Struct
from pyarrow import csv

from graphc_runtime.data.containers import Column, Table, TextColumn, mapped
from graphc_runtime.data.readers.arrow import column_of_arrow
from graphc_runtime.data.readers.opening import decoded, label, opened
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.sniffing import FileLayout, sniff
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, quoted

BLOCK = 2**23
"""How many characters to read at a time."""

_TEXT = pa.dictionary(pa.int32(), pa.string())
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class _Block(Struct, frozen=True):
    text: str
    """Whole records, whose quotes are all well-formed."""
    lines: range
    is_last: bool


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    with opened(path) as file, decoded(file) as text:
        yield from read_delimited(label(path), text, options)


def read_delimited(source: str, file: TextIO, options: ReadOptions, line_word: str = "line") -> Iterator[Table]:
    pieces = _pieces(source, file)
    first = next(pieces, "")
    layout = sniff(source, first, options)
    body = "".join(first.split("\n", layout.header_end)[layout.header_end :])
    blocks = _blocks(body, pieces, layout, f"{source}, {line_word}")
    yield from mapped(partial(_table, source, line_word, layout), blocks, threaded=len(first) >= BLOCK)


def _pieces(source: str, file: TextIO) -> Iterator[str]:
    """The text, cut at the ends of lines."""
    while piece := file.read(BLOCK) + file.readline():
        if "\0" in piece:
            raise GraphcError(
                f"{source} has NUL bytes, so it is not text; nor is it Parquet, xlsx, NumPy, IDX, gzip or zip"
            )
        yield piece if piece.endswith("\n") else piece.removesuffix("\x1a") + "\n"  # DOS ends files with Ctrl-Z


def _blocks(text: str, pieces: Iterator[str], layout: FileLayout, place: str) -> Iterator[_Block]:
    """The text and the pieces that follow it, cut at the ends of records."""
    dialect, line = layout.dialect, layout.header_end + 1
    following = next(pieces, "")
    while True:
        bad_quote = dialect.first_bad_quote(text)
        while bad_quote is not None:  # The text may only have been cut in the middle of a cell.
            rest, following = _rest_of_cell(following, pieces, dialect.quote)
            text += rest
            before, bad_quote = bad_quote, dialect.first_bad_quote(text)
            if bad_quote == before:
                raise GraphcError(
                    f"{place} {line + text.count('\n', 0, bad_quote)}: a quoted cell does not end where it should\n"
                    'help: write a quote inside a quoted cell twice, or set `data.quote: ""` if quotes are plain text'
                )
        if not following and text.endswith("\n\n"):
            text = text.rstrip("\n") + "\n"
        lines = range(line, line + text.count("\n"))
        yield _Block(text, lines, is_last=not following)
        if not following:
            return
        text, following, line = following, next(pieces, ""), lines.stop


def _rest_of_cell(following: str, pieces: Iterator[str], quote: str) -> tuple[str, str]:
    """The lines up to the first that has an unpaired quote, and the next piece of text after them."""
    taken = []
    for piece in chain([following], pieces):
        lines = StringIO(piece)
        for line in lines:
            taken.append(line)
            if line.count(quote) % 2:
                return "".join(taken), lines.read() or next(pieces, "")
    return "", ""


def _table(source: str, line_word: str, layout: FileLayout, block: _Block) -> Table:
    text, lines = layout.dialect.tidied(block.text), np.arange(block.lines.start, block.lines.stop)
    skipped = Counter({"title line": layout.title_lines if layout.header_end + 1 in block.lines else 0})
    columns = _parse_if_regular(text, len(lines), layout)
    if columns is None:
        text, lines, skipped["empty row"] = _regularized(text, block.lines.start, layout, f"{source}, {line_word}")
        columns = _parse_rows(text, layout)
    delimiter = layout.dialect.delimiter
    table = Table(source, layout.names, columns, lines, line_word, layout.cell_format, delimiter, +skipped)
    if block.is_last:
        _refuse_totals(table)
    return table


def _parse_if_regular(text: str, line_count: int, layout: FileLayout) -> tuple[Column, ...] | None:
    """None unless every line is one row like the file's first, as in most blocks."""
    if layout.dialect.has_blank_line(text):
        return None
    try:
        columns = _parse(text, layout.numeric, layout)
    except ValueError:
        return None
    named, unnamed = columns[: len(layout.names)], columns[len(layout.names) :]
    unnamed_are_empty = all(isinstance(column, TextColumn) and column.values == [""] for column in unnamed)
    return named if len(named[0]) == line_count and unnamed_are_empty else None


def _regularized(text: str, first_line: int, layout: FileLayout, place: str) -> tuple[str, Array, int]:
    """The text without empty rows and empty extra cells, the line of each row, and the number of empty rows."""
    dialect, width = layout.dialect, len(layout.names)
    records, counts = dialect.records(text), np.array(dialect.cell_counts(text), int)
    heights = np.array([record.count("\n") + 1 for record in records], int)
    lines = first_line + np.cumsum(heights) - heights
    filled = ~np.fromiter(map(dialect.is_blank, records), bool)
    for row in np.flatnonzero(filled & (counts != width)).tolist():
        kept, *extra = records[row].rsplit(dialect.delimiter, max(0, counts[row] - width))
        if counts[row] < width or not dialect.is_blank(dialect.delimiter.join(extra)):
            raise GraphcError(
                f"{place} {lines[row]}: {counted(counts[row], 'cell')} in a table of {counted(width, 'column')}: "
                f"{quoted(records[row])}\n"
                f"help: remove notes from among the rows, and quote any cell that holds {quoted(dialect.delimiter)}"
            )
        records[row] = kept
    return "\n".join([*compress(records, filled), ""]), lines[filled], int(np.count_nonzero(~filled))


def _parse_rows(text: str, layout: FileLayout) -> tuple[Column, ...]:
    """Parses full rows. A numeric column stays text if any of its cells is not a number, for the message to quote."""
    numeric = layout.numeric[: len(layout.names)]
    with suppress(ValueError):
        return _parse(text, numeric, layout)
    columns = list(_parse(text, [False] * len(numeric), layout))
    for position, column in compress(enumerate(columns), numeric):
        assert isinstance(column, TextColumn)
        if not np.isinf(numbers := layout.cell_format.numbers(column.values)).any():
            columns[position] = numbers[column.codes]
    return tuple(columns)


def _parse(text: str, numeric: Sequence[bool], layout: FileLayout) -> tuple[Column, ...]:
    """Raises ValueError for a row of another width, or a cell of a `numeric` column that is not a plain number."""
    if not text:
        return tuple(np.empty(0) if flag else TextColumn.of([]) for flag in numeric)
    # Arrow takes only an ASCII delimiter and quote, so control characters stand in for any other.
    marks = (layout.dialect.delimiter, layout.dialect.quote)
    stand_ins = {mark: control for mark, control in zip(marks, "\x1e\x1f", strict=True) if not mark.isascii()}
    delimiter, quote = (stand_ins.get(mark, mark) for mark in marks)
    data = (text.translate(str.maketrans(stand_ins)) if stand_ins else text).encode()
    types = {str(position): pa.float64() if flag else _TEXT for position, flag in enumerate(numeric)}
    decimal = layout.cell_format.decimal
    missing = [marker for marker in layout.cell_format.missing if marker[:1] in text]  # each costs memory per column
    parsed = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, newlines_in_values=True),
        csv.ConvertOptions(column_types=types, null_values=missing, decimal_point=decimal, check_utf8=False),
        pa.system_memory_pool(),  # Arrow's own pool reserves gigabytes of addresses, which `ulimit -v` counts
    )
    [batch] = parsed.to_batches()
    columns, originals = [], str.maketrans({control: mark for mark, control in stand_ins.items()})
    for array in batch.columns:
        column = column_of_arrow(array)
        if isinstance(column, TextColumn):
            column = column.map(lambda cell: cell.translate(originals)) if stand_ins else column
        elif np.count_nonzero(np.isfinite(column)) != len(array) - array.null_count:
            raise ValueError("Arrow took a word such as `inf` or `-nan` for a number")
        columns.append(column)
    return tuple(columns)


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's last row often sums the others, and would pass for a very large example."""
    first = table.columns[0]
    if len(table) > 2 and len(table.columns) > 1 and isinstance(first, TextColumn):
        cell = first.values[first.codes[-1]]
        if _TOTAL.fullmatch(cell.strip()) and np.count_nonzero(first.codes == first.codes[-1]) == 1:
            raise GraphcError(f"{table.place(-1)}: the last row, {quoted(cell)}, seems to sum the others; remove it")
