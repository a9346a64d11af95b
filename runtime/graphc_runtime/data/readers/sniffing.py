"""Finds the dialect, the header and the numeric columns of delimited text, from a sample of its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat, zip_longest

from msgspec import Struct

from graphc_runtime.data.containers.cells import CellFormat, decimal_marks, looks_numeric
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

_DELIMITERS = "\t;|,"
"""The comma is last so that it loses a tie, since it may be a decimal mark."""
_SHORT_SAMPLE = re.compile(r"(?:.*\n){0,64}")
_LONG_SAMPLE = re.compile(r"(?s:.{0,65536})(?:.*\n?){10}")
"""64 K characters and, since lines can be long, ten more lines."""
_ENOUGH_ROWS = 32
_COMMENTS = re.compile(r"(?:\s*+#.*\n)+(?=\s*\S)")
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
    if re.search(r"#\S*[,;|\t]-?\d\S*\n\Z", comments):  # such as `#ff0000,3`, which is a row
        comments = ""
    body = text.removeprefix(comments)
    for pattern in (_SHORT_SAMPLE, _LONG_SAMPLE):
        sample = _leading(pattern, body)
        dialect, by_last_line = _dialect(source, sample, body, comments, options)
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
    has_row_names = header is not None and _has_row_names(header, rows, sample, dialect)
    names = header_names([*[""] * has_row_names, *header]) if header else given_names(source, rows, options)
    cell_format = options.cell_format(_decimal(source, body, header_end - comments.count("\n"), dialect, options))
    full_rows = [row for row in rows if len(row) >= len(names)] or rows
    width = max(len(names), len(rows[0]) if rows else 0)
    columns = list(zip_longest(names, *full_rows, fillvalue=""))[:width]
    numeric = tuple(not options.is_verbatim(name) and cell_format.are_plain(cells) for name, *cells in columns)
    return FileLayout(dialect, cell_format, names, title_lines, header_end, numeric, has_row_names)


def _leading(pattern: re.Pattern[str], text: str) -> str:
    return match[0] if (match := pattern.match(text)) else ""


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _dialect(
    source: str, sample: str, text: str, comments: str, options: ReadOptions
) -> tuple[Dialect, dict[int, list[str]]]:
    """With the sample's cells in that dialect."""
    quote, tried = '"' if options.quote is None else options.quote, dict[str, dict[int, list[str]]]()

    def rows(delimiter: str) -> list[list[str]]:
        are_single = len(delimiter) == 1 and len(quote) <= 1
        if not are_single or quote in (delimiter, " ") or {delimiter, quote} & {"\n", "\r", "\0"}:
            raise GraphcError(f"{source}: `data.delimiter` and `data.quote` must be single, different characters")
        if delimiter not in tried:
            tried[delimiter] = Dialect(delimiter, quote).cells(sample)
        return list(tried[delimiter].values())

    def most_named(delimiter: str) -> int:
        top = [*_uncommented(comments, Dialect(delimiter, quote)), *rows(delimiter)]
        return named(top[likeliest_header(top, options)], options) if top else 0

    def fitness(delimiter: str) -> tuple[int, int]:
        """How many expected names the header holds, then how many rows agree on a width of several cells."""
        width, count = _usual_width(rows(delimiter))
        return most_named(delimiter), count if width > 1 else 0

    delimiter = options.delimiter or ","
    if not (options.delimiter and options.stated):
        delimiter = delimiter.replace(SPACES, ",")
        marks = [mark for mark in delimiter * bool(options.delimiter) + _DELIMITERS if mark in sample and mark != quote]
        if set(marks) - {delimiter}:
            scores = {mark: fitness(mark) for mark in marks}
            best = max(scores, key=scores.__getitem__)
            delimiter = best if any(scores[best]) else delimiter
        width, count = _usual_width(rows(delimiter))
        is_settled = width > 1 and count == len(rows(delimiter)) and delimiter != "\t" and most_named(delimiter)
        if not is_settled and (" " in sample or "\t\t" in sample) and _is_even(rows(SPACES)):
            more_names = most_named(SPACES) - most_named(delimiter)
            if more_names > 0 or (not more_names and _spaces_fit_better(rows(SPACES), rows(delimiter), options)):
                delimiter = SPACES
    rows(delimiter)
    dialect = Dialect(delimiter, quote)
    if options.quote is None and _quotes_are_text(dialect, text):
        return Dialect(delimiter, ""), Dialect(delimiter, "").cells(sample)
    return dialect, tried[delimiter]


def _wordy_titles(rows: Sequence[Row], options: ReadOptions) -> int:
    """How many rows come above a header of the usual width. Between spaces, a title can have more cells than that."""
    at = list(map(len, rows)).index(_usual_width(rows)[0])
    is_header = at and not is_data(rows[at], rows[at + 1 :], options)
    return at if is_header and named(rows[at], options) >= named(rows[at - 1], options) else 0


def _is_even(rows: Sequence[Row]) -> bool:
    """Whether, below any titles, nearly all rows have one width, as words of free text do not."""
    width, count = _usual_width(rows)
    widths = list(map(len, rows))
    if width < 2 or (widths[0] != width and count < 2):
        return False
    return len(rows) - widths.index(width) - count <= (len(rows) + 6) // 10


def _spaces_fit_better(spaced: Sequence[Row], other: Sequence[Row], options: ReadOptions) -> bool:
    """Text holds spaces too, so they part cells only where that brings out numbers."""
    width, other_width = _usual_width(spaced)[0], _usual_width(other)[0]
    if options.column_names and (width == len(options.column_names)) != (other_width == len(options.column_names)):
        return width == len(options.column_names)
    last = -min(8, max(1, len(spaced) // 2))
    words, other_words = (
        sum(
            any(cell.strip() and not looks_numeric(cell) for cell in column)
            for column in zip_longest(*rows[last:], fillvalue="")
        )
        for rows in (spaced, other)
    )
    if words < other_words:
        return True
    is_ragged = len(set(map(len, other[len(other) // 4 + 1 :]))) > 1
    if other_width == 1:
        return words < width and len(spaced[0]) > 1
    return is_ragged and words == other_words < width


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


def _uncommented(comments: str, dialect: Dialect) -> list[list[str]]:
    """The cells of each comment line, after its `#`."""
    lines = re.findall(r"#+ *(.*\n)", comments)
    return [cells for line in lines for cells in dialect.cells(line).values()]


def _commented_header(comments: str, rows: Sequence[Row], dialect: Dialect, options: ReadOptions) -> Row | None:
    """The header, if it is among the comments, as NumPy writes it. The `#` stays where it is part of a name."""
    if not comments:
        return None
    fitting, widths = list[Row](), set(map(len, rows))
    for line in re.findall(r"#.*\n", comments):
        [whole] = dialect.cells(line).values()
        is_name = whole[0].strip() == "#" or whole[0].startswith("# of ") or named(whole[:1], options)
        readings = [whole] if is_name and len(whole) in widths else _uncommented(line, dialect)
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
    are_words = dialect.delimiter == "\t" and not any(map(looks_numeric, first))
    return len(set(first)) == len(first) and (is_counted or is_quoted or are_words)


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
