"""Reads CSV and its relatives, a block of lines at a time, and keeps the line of every row."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import chain, islice
from pathlib import Path

import numpy as np
from msgspec import Struct

from graphc_runtime.data.containers import Column, Table, TextColumn, mapped
from graphc_runtime.data.readers.aligned import aligned_width, tabbed
from graphc_runtime.data.readers.arrow_csv import parse
from graphc_runtime.data.readers.decoding import pieces
from graphc_runtime.data.readers.headers import refuse_totals
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.ragged import evened
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.records import SPACES
from graphc_runtime.data.readers.sniffing import FileLayout, sniff
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array

BLOCK = 2**22
"""The most bytes to read at a time."""

_SNIFFED = 2**18
_SNIFFED_WITH_TABS = 2**23
"""Whether quotes between tabs are plain text may show only far down a file."""


class _Block(Struct, frozen=True):
    data: bytes
    """Whole records, whose quotes are all well-formed."""
    quotes: Array | None
    """From `Dialect.paired_quotes`."""
    lines: range
    is_last: bool
    is_cut: bool
    """Whether the file ends here with no line feed."""


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    source, rest = label(path), pieces(path, BLOCK)
    start = next(rest, b"")
    rest = chain([start], rest)
    if not (options.delimiter and options.stated) and (width := aligned_width(start)):
        rest = tabbed(rest, width, source)
    head, size = list[bytes](), 0
    for piece in rest:
        head.append(piece)
        if (size := size + len(piece)) > (_SNIFFED_WITH_TABS if b"\t" in head[0] else _SNIFFED):
            break
    text = b"".join(head).decode()
    layout = sniff(source, text if text.endswith("\n") else text + "\n", options)
    blocks = _blocks(_without_lines(layout.header_end, chain(head, rest)), layout, source)
    yield from mapped(partial(_table, source, layout), blocks, threaded=size > min(BLOCK, _SNIFFED))


def _without_lines(count: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        lines = BytesIO(piece)
        count -= len(list(islice(lines, count)))
        if rest := lines.read():
            yield rest


def _blocks(pieces: Iterator[bytes], layout: FileLayout, source: str) -> Iterator[_Block]:
    """The pieces, cut at the ends of records."""
    dialect, line = layout.dialect, layout.header_end + 1
    data, following = next(pieces, b""), next(pieces, b"")
    while True:
        earlier_bad_quote = None
        while True:
            is_cut = bool(data) and not data.endswith(b"\n")
            data += b"\n" * is_cut
            quotes = dialect.paired_quotes(data)
            if quotes is not None or (bad_quote := dialect.first_bad_quote(text := data.decode())) is None:
                break
            if bad_quote == earlier_bad_quote:
                line += text.count("\n", 0, bad_quote)
                raise GraphcError(
                    f"{source}, line {line}: a quoted cell does not end where it should\n"
                    'help: write a quote inside a quoted cell twice, or set `data.quote: ""` if quotes are plain text'
                )
            rest, following = _rest_of_cell(following, pieces, dialect.quote.encode())  # the cut may be in a cell
            data, earlier_bad_quote = data + rest, bad_quote
        if following and not following.endswith(b"\n"):  # the last line stays with others, to be judged beside them
            data, following = data + following, b""
            continue
        if not following and data.endswith(b"\n\n"):
            data = data.rstrip(b"\n") + b"\n"
        lines = range(line, line + int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))))
        yield _Block(data, quotes, lines, not following, is_cut)
        if not following:
            return
        data, following, line = following, next(pieces, b""), lines.stop


def _rest_of_cell(following: bytes, pieces: Iterator[bytes], quote: bytes) -> tuple[bytes, bytes]:
    """The lines up to the first that has an unpaired quote, and the next piece of text after them."""
    taken = []
    for piece in chain([following], pieces):
        lines = BytesIO(piece)
        for line in lines:
            taken.append(line)
            if line.count(quote) % 2:
                return b"".join(taken), lines.read() or next(pieces, b"")
    return b"", b""


def _table(source: str, layout: FileLayout, block: _Block) -> Table:
    dialect, data, quotes = layout.dialect, block.data, block.quotes
    lines = np.arange(block.lines.start, block.lines.stop)
    skipped = Counter({"title line": layout.title_lines if block.lines.start == layout.header_end + 1 else 0})
    if quotes is None or dialect.delimiter == SPACES:
        data = dialect.tidied(data.decode()).encode()
        quotes = dialect.paired_quotes(data)
    columns = _parse_if_regular(data, quotes, len(lines), layout)
    if columns is None:
        text, lines, skipped["empty row"] = evened(data.decode(), block.lines.start, block.is_cut, layout, source)
        data = text.encode()
        columns = parse(data, dialect.paired_quotes(data), layout.numeric[: len(layout.names)], layout)
        assert columns is not None
    index = layout.names[: layout.has_row_names]
    table = Table(
        source, layout.names, columns, lines, "line", layout.cell_format, dialect.delimiter, +skipped, (), index
    )
    if block.is_last:
        refuse_totals(table)
    return table


def _parse_if_regular(data: bytes, quotes: Array | None, lines: int, layout: FileLayout) -> tuple[Column, ...] | None:
    """None unless every line is one row like the file's first, as in most blocks."""
    columns = parse(data, quotes, layout.numeric, layout)
    if columns is None or len(columns[0]) != lines:
        return None
    named, unnamed = columns[: len(layout.names)], columns[len(layout.names) :]
    if not all(isinstance(column, TextColumn) and column.values == [""] for column in unnamed):
        return None
    return None if all(map(_may_have_gap, named)) and layout.dialect.has_blank_line(data.decode()) else named


def _may_have_gap(column: Column) -> bool:
    return not all(map(str.strip, column.values)) if isinstance(column, TextColumn) else bool(np.isnan(column).any())
