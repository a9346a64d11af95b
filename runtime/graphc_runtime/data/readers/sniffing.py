"""Finds the dialect, the header and the numeric columns of delimited text, from a sample of its first lines."""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest

from msgspec import Struct

from graphc_runtime.data.containers.cells import CellFormat, decimal_marks, looks_numeric, name_key
from graphc_runtime.data.readers.delimiters import find_dialect, uncommented, usual_width
from graphc_runtime.data.readers.headers import (
    Row,
    find_header,
    given_names,
    header_names,
    is_data,
    likeliest_header,
    named,
)
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.records import SPACES, Dialect
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted

_SHORT_SAMPLE = re.compile(r"(?:.*\n){0,64}")
_LONG_SAMPLE = re.compile(r"(?s:.{0,65536})(?:.*\n?){10}")
"""64 K characters and, since lines can be long, ten more lines."""
_ENOUGH_ROWS = 32
_COMMENTS = re.compile(r"(?:\s*+#(?![^\s#].*?[,;|\t]\S|[,;|\t]).*\n)+(?=\s*\S)")
"""A line such as `#id,name` or `#ff0000,3` is no comment."""
_LIBSVM = re.compile(r"(?:[-+\d.,e]+(?:[ \t]+qid:\d+)?(?:[ \t]+(?!0\d)\d+:[-+\d.eE]+)*+[ \t]*(?:#.*)?\n)++")
_QUOTED_DECIMAL_COMMA = re.compile(r'"[^",\n]*+(?<=\d),\d')


class FileLayout(Struct, frozen=True):
    dialect: Dialect
    cell_format: CellFormat
    names: tuple[str, ...]
    title_lines: int
    """How many lines above the first row are neither empty nor the header."""
    header_end: int
    """How many lines come before the first row."""
    numeric: tuple[bool, ...]
    """Whether to parse each cell of a row as a number. Trailing delimiters make this longer than `names`."""
    has_row_names: bool
    """Whether the first column has no cell in the header, as when R writes a table."""


def sniff(source: str, text: str, options: ReadOptions) -> FileLayout:
    """The `text` is the file's first lines."""
    comments = _leading(_COMMENTS, text)
    body = text.removeprefix(comments)
    for pattern in (_SHORT_SAMPLE, _LONG_SAMPLE):
        sample = _leading(pattern, body)
        dialect, by_last_line = find_dialect(source, sample, body, comments, options)
        if len(by_last_line) >= _ENOUGH_ROWS or sample == body:
            break
    if not by_last_line:
        raise GraphcError(f"{source} is empty")
    if sample.count(":") > 1 and _LIBSVM.fullmatch(sample) and not (options.delimiter and options.stated):
        raise GraphcError(
            f"{source} is in libsvm's sparse format, which graphc does not read\n"
            "help: load it with scikit-learn's `load_svmlight_file`, and save it as CSV or pass the arrays in Python"
        )
    rows, last_lines = list(by_last_line.values()), list(by_last_line)
    wordy = _wordy_titles(rows, options) if dialect.delimiter == SPACES else 0
    header_end, title_lines, header = comments.count("\n"), len(re.findall(r"\S.*", comments)), None
    if commented := _commented_header(comments, rows, dialect, options):
        header, title_lines = commented, title_lines - 1
    elif (at := find_header(source, rows[wordy:], options)) is not None:
        at += wordy
        header, rows = rows[at], rows[at + 1 :]
        header_end, title_lines = header_end + last_lines[at], title_lines + at
    if header and re.fullmatch(r"#(?! of )\s*\w.*", header[0]) and name_key(header[0]) not in options.expected:
        header = [header[0].removeprefix("#"), *header[1:]]
    has_row_names = header is not None and _has_row_names(header, rows, sample, dialect)
    names = header_names([*[""] * has_row_names, *header], options) if header else given_names(source, rows, options)
    cell_format = options.cell_format(_decimal(source, body, header_end - comments.count("\n"), dialect, options))
    full_rows = [row for row in rows if len(row) >= len(names)] or rows
    width = max(len(names), len(rows[0]) if rows else 0)
    columns = list(zip_longest(names, *full_rows, fillvalue=""))[:width]
    numeric = tuple(not options.is_verbatim(name) and cell_format.are_plain(cells) for name, *cells in columns)
    return FileLayout(dialect, cell_format, names, title_lines, header_end, numeric, has_row_names)


def _leading(pattern: re.Pattern[str], text: str) -> str:
    return match[0] if (match := pattern.match(text)) else ""


def _wordy_titles(rows: Sequence[Row], options: ReadOptions) -> int:
    """How many rows come above a header of the usual width. Between spaces, a title can have more cells than that."""
    at = list(map(len, rows)).index(usual_width(rows)[0])
    is_header = at and not is_data(rows[at], rows[at + 1 :], options)
    return at if is_header and named(rows[at], options) >= named(rows[at - 1], options) else 0


def _commented_header(comments: str, rows: Sequence[Row], dialect: Dialect, options: ReadOptions) -> Row | None:
    """The header, if it is among the comments, as NumPy writes it."""
    if not comments:
        return None
    fitting, widths = list[Row](), set(map(len, rows))
    for line in re.findall(r"#.*\n", comments):
        [whole] = dialect.cells(line).values()
        is_whole = len(whole) in widths and (dialect.delimiter != SPACES or len(whole) - 1 not in widths)
        readings = [whole] if is_whole else uncommented(line, dialect)
        fitting += [cells for cells in readings if len(cells) in widths and re.search(r"[^\W_]", line)]
    if not fitting:
        return None
    best = max(reversed(fitting), key=lambda cells: named(cells, options))
    names, names_below = named(best, options), named(rows[likeliest_header(rows, options)], options)
    if options.column_names:
        return best if 2 * names > len(best) else None
    return best if names > names_below or is_data(rows[0], rows[1:], options) else None


def _has_row_names(header: Row, rows: Sequence[Row], sample: str, dialect: Dialect) -> bool:
    """Whether every row starts with a name or a count, for which the header has no cell."""
    if not rows or any(len(row) != len(header) + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    first = [row[0] for row in rows]
    counts = [str(count) for count in range(len(rows) + 1)]
    is_counted = len(rows) > 1 and first in (counts[1:], counts[:-1])
    is_quoted = bool(dialect.quote) and f"\n{dialect.quote}{first[0]}{dialect.quote}" in sample
    # An unquoted comma or space in a name would shift the cells in the same way.
    cannot_be_split = dialect.delimiter == "\t" or (dialect.delimiter == SPACES and looks_numeric(rows[0][1]))
    are_names = cannot_be_split and (all(map(str.isdecimal, first)) or not any(map(looks_numeric, first)))
    return len(set(first)) == len(first) and (is_counted or is_quoted or are_names)


def _decimal(source: str, text: str, header_end: int, dialect: Dialect, options: ReadOptions) -> str:
    if options.decimal and options.stated:
        return options.decimal
    sample = _leading(_LONG_SAMPLE, text)
    if dialect.delimiter == "," and dialect.quote in ('"', "") and not _QUOTED_DECIMAL_COMMA.search(sample):
        return "."
    if dialect.delimiter != ";" and "," not in sample and options.decimal != ",":
        return "."
    cells = chain.from_iterable(row for line, row in dialect.cells(sample).items() if line > header_end)
    mark, ambiguous = decimal_marks(dict.fromkeys(cells))
    if mark or not ambiguous or dialect.delimiter == ",":
        return mark or ("." if dialect.delimiter == "," else options.decimal or ".")
    if options.decimal:
        return options.decimal
    if dialect.delimiter != ";" and "," not in ambiguous:
        return "."
    raise GraphcError(
        f"{source}: {quoted(ambiguous)} could have a decimal mark or a thousands separator\n"
        'help: set `data.decimal` to "." or ","'
    )
