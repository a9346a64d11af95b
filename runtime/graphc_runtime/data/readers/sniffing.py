"""Finds the dialect, the header and the numeric columns of delimited text, from a sample of its first lines.

The sample is split with Python's csv module, which accepts title lines of any width. No value of a table comes from it.
"""

import csv
import io
import re
from collections import Counter
from itertools import chain, repeat, zip_longest

from msgspec import Struct

from graphc_runtime.data.containers.cells import CellFormat, decimal_marks, looks_numeric, name_key
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.records import Dialect
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, quoted

_DELIMITERS = "\t;|,"
"""The comma is last so that it loses a tie, since it may be a decimal mark."""
_SAMPLE = re.compile(r"(?s:.{0,65536})(?:.*\n?){10}")
"""64 K characters and, since lines can be long, ten more lines."""
_MOST_TITLE_LINES = 50
_JSON = re.compile(r'[\s\[]*\{\s*"[^"\n]*"\s*:')


class FileLayout(Struct, frozen=True):
    dialect: Dialect
    cell_format: CellFormat
    names: tuple[str, ...]
    title_lines: int
    """How many lines above the header are not empty."""
    header_end: int
    """How many lines come before the first row."""
    numeric: tuple[bool, ...]
    """Whether to parse each cell of a row as a number. Trailing delimiters make this longer than `names`."""


def sniff(source: str, text: str, options: ReadOptions) -> FileLayout:
    if _JSON.match(text):
        raise GraphcError(f"{source} is JSON\nhelp: save it as CSV or Parquet, or pass it as a frame in Python")
    sample = text[: match.end()] if (match := _SAMPLE.match(text)) else text
    dialect = _dialect(source, sample, text, options)
    by_last_line = _rows(sample, dialect)
    if not by_last_line:
        raise GraphcError(f"{source} is empty")
    rows = list(by_last_line.values())
    header = _header(source, rows[:_MOST_TITLE_LINES], options)
    if header is None:
        names, header_end = _given_names(source, rows[0], options), 0
    else:
        names, header_end, rows = _names(rows[header]), list(by_last_line)[header], rows[header + 1 :]
    cell_format = options.cell_format(_decimal(source, rows, dialect, options))
    width = max(len(names), len(rows[0]) if rows else 0)
    columns = list(zip_longest(names, *rows, fillvalue=""))[:width]
    numeric = tuple(not options.is_verbatim(name) and cell_format.are_plain(cells) for name, *cells in columns)
    return FileLayout(dialect, cell_format, names, header or 0, header_end, numeric)


def _rows(sample: str, dialect: Dialect) -> dict[int, list[str]]:
    """The cells of each row that is not empty, by the number of the line on which the row ends."""
    csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
    reader = csv.reader(
        io.StringIO(sample),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    return {reader.line_num: cells for cells in reader if "".join(cells).strip()}  # noqa: B035


def _dialect(source: str, sample: str, text: str, options: ReadOptions) -> Dialect:
    quote = '"' if options.quote is None else options.quote

    def require_valid(delimiter: str) -> None:
        are_single = len(delimiter) == 1 and len(quote) <= 1
        if not are_single or quote in (delimiter, " ") or {delimiter, quote} & {"\n", "\r", "\0"}:
            raise GraphcError(f"{source}: `data.delimiter` and `data.quote` must be single, different characters")

    def fitness(delimiter: str) -> tuple[int, int]:
        """How many expected names a row holds, then how many rows agree on a width of several cells."""
        require_valid(delimiter)
        rows = list(_rows(sample, Dialect(delimiter, quote)).values())
        named = max((_named(row, options) for row in rows[:_MOST_TITLE_LINES]), default=0)
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        return named, widths[width] if width > 1 else 0

    delimiter = options.delimiter or ","
    candidates = [mark for mark in (options.delimiter or "") + _DELIMITERS if mark in sample and mark != quote]
    if not (options.delimiter and options.stated) and set(candidates) - {delimiter}:
        scores = {mark: fitness(mark) for mark in candidates}
        best = max(scores, key=scores.__getitem__)
        delimiter = best if any(scores[best]) else delimiter
    require_valid(delimiter)
    dialect = Dialect(delimiter, quote)
    return Dialect(delimiter, "") if options.quote is None and _quotes_are_text(dialect, text) else dialect


def _quotes_are_text(dialect: Dialect, text: str) -> bool:
    """Tab-separated files often have no quoting. There, a quote that opens a cell would swallow the rows below."""
    if dialect.delimiter != "\t" or dialect.quote not in text:
        return False
    lines = list(filter(str.strip, text.split("\n")))
    if len(set(map(str.count, lines, repeat("\t")))) > 1:
        return False
    if dialect.first_bad_quote(text) is not None:
        return True
    return any("\n" in record for record in dialect.records(dialect.tidied(text)))


def _named(row: list[str], options: ReadOptions) -> int:
    """How many of the expected column names the row holds."""
    return len(options.expected.intersection(map(str.strip, name_key("\0".join(row)).split("\0"))))


def _header(source: str, rows: list[list[str]], options: ReadOptions) -> int | None:
    """The row that holds most of the expected names, or else the first that is too full to be a title.

    None if the file has no header, and `options.column_names` names its columns.
    """
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    named = [_named(row, options) for row in rows]
    best = max(range(len(rows)), key=lambda row: (named[row], 2 * filled[row] > max(filled)))
    if options.column_names:
        return best if 2 * named[best] > filled[best] and (best == 0 or named[best] > 1) else None
    first_full = next(row for row, count in enumerate(filled) if 2 * count > max(filled))
    if named[best] and not any(map(_is_data, rows[:best])):
        return best
    if _is_data(rows[first_full]) and not named[first_full]:
        raise GraphcError(
            f"{source} seems to have no header: it starts with {quoted(', '.join(rows[first_full]))}\n"
            "help: add a header, or name the columns in `data.column_names`"
        )
    return first_full


def _is_data(row: list[str]) -> bool:
    cells = [cell for cell in row if cell.strip()]
    return 2 * sum(map(looks_numeric, cells)) > len(cells)


def _names(header: list[str]) -> tuple[str, ...]:
    names = [cell.strip() for cell in header]
    last = max(position for position, name in enumerate(names) if name)
    return tuple(name or f"Unnamed: {position}" for position, name in enumerate(names[: last + 1]))


def _given_names(source: str, first_row: list[str], options: ReadOptions) -> tuple[str, ...]:
    """The names for a file with no header. A file to predict on may leave out the target columns."""
    targets = set(map(name_key, options.targets))
    features = tuple(name for name in options.column_names if name_key(name) not in targets)
    if len(first_row) == len(features) and not options.needs_targets:
        return features
    if len(first_row) < len(options.column_names):
        raise GraphcError(
            f"{source} starts with a row of {counted(len(first_row), 'cell')}, "
            f"but `data.column_names` has {len(options.column_names)}"
        )
    return options.column_names


def _decimal(source: str, rows: list[list[str]], dialect: Dialect, options: ReadOptions) -> str:
    if options.decimal and options.stated:
        return options.decimal
    cells = list(chain.from_iterable(rows))
    if dialect.delimiter != ";" and "," not in "".join(cells) and options.decimal != ",":
        return "."
    mark, ambiguous = decimal_marks(dict.fromkeys(cells))
    if mark or not ambiguous or dialect.delimiter == ",":
        return mark or ("." if dialect.delimiter == "," else options.decimal or ".")
    if options.decimal:
        return options.decimal
    raise GraphcError(
        f"{source}: {quoted(ambiguous)} could have a decimal mark or a thousands separator\n"
        'help: set `data.decimal` to "." or ","'
    )
