"""Finds the dialect and the header of delimited text, from its first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, repeat, zip_longest
from operator import attrgetter

from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.spelling import Spelling, decimal_marks, looks_numeric, name_key
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, quoted

_DELIMITERS = "\t;|,"
"""The comma loses a tie, since it may be a decimal mark."""
_SAMPLE = re.compile(r"(?s:.{0,65536})(?:.*\n?){10}")
"""So many characters and, since lines can be long, some more lines."""
_MOST_TITLE_LINES = 50
_JSON = re.compile(r'[\s\[]*\{\s*"[^"\n]*"\s*:')

type Record = tuple[list[str], int]
"""Cells, and the number of the line on which they end."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str

    def records(self, text: str, *, strict: bool = True) -> list[Record]:
        """Every record, blank ones included. A csv.Error's second argument is the line on which its record starts."""
        if self.quote and self.quote + " " in text and self.delimiter != " ":
            quote, delimiter = re.escape(self.quote), re.escape(self.delimiter)
            text = re.sub(rf"{quote} +(?={delimiter}|$)", lambda _: self.quote, text, flags=re.MULTILINE)
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(
            io.StringIO(text),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        records: list[Record] = []
        try:
            records.extend(zip(reader, map(attrgetter("line_num"), repeat(reader)), strict=False))
        except csv.Error as error:
            raise csv.Error(str(error), records[-1][1] + 1 if records else 1) from None
        return records


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    spelling: Spelling
    names: tuple[str, ...]
    title_lines: int
    """Lines above the header that hold something."""
    header_end: int
    """Lines before the first row."""
    numeric: tuple[bool, ...]
    """For each cell of a row, named or not, whether to read it straight into a number. The first rows tell."""
    markers: frozenset[str]
    """Those of a missing value that the first rows use."""


def detect_layout(source: str, text: str, options: ReadOptions) -> Layout:
    if _JSON.match(text):
        raise GraphcError(f"{source} is JSON\nhelp: save it as CSV or Parquet, or pass it as a frame in Python")
    head = text[: match.end()] if (match := _SAMPLE.match(text)) else text
    dialect = _dialect(source, head, text, options)
    records = _filled(dialect.records(head, strict=False))
    if not records:
        raise GraphcError(f"{source} is empty")
    header = _header(source, [cells for cells, _ in records[:_MOST_TITLE_LINES]], options)
    if header is None:
        names, title_lines, header_end = _given_names(source, records[0][0], options), 0, 0
    else:
        names, title_lines, header_end = _names(records[header][0]), header, records[header][1]
    sample = [cells for cells, line in records if line > header_end]
    spelling = Spelling(_decimal(source, sample, dialect, options), options.missing)
    width = max(len(names), len(sample[0]) if sample else 0)
    columns = list(zip_longest(names, *sample, fillvalue=""))[:width]
    numeric = tuple(not options.is_verbatim(name) and spelling.are_plain(cells) for name, *cells in columns)
    markers = spelling.missing.intersection(chain([""], *sample))
    return Layout(dialect, spelling, names, title_lines, header_end, numeric, markers)


def _filled(records: list[Record]) -> list[Record]:
    return [record for record in records if "".join(record[0]).strip()]


def _dialect(source: str, head: str, text: str, options: ReadOptions) -> Dialect:
    quote = '"' if options.quote is None else options.quote

    def fitness(delimiter: str) -> tuple[int, int]:
        """How many expected names a row holds, then how many rows agree on a width of several cells."""
        rows = [cells for cells, _ in _filled(Dialect(delimiter, quote).records(head, strict=False))]
        named = max((_named(row, options) for row in rows[:_MOST_TITLE_LINES]), default=0)
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        return named, widths[width] if width > 1 else 0

    delimiter = options.delimiter
    if not (delimiter and options.stated):
        scores = {mark: fitness(mark) for mark in (delimiter or "") + _DELIMITERS if mark in head and mark != quote}
        best = max(scores, key=scores.__getitem__, default=None)
        delimiter = best if best and any(scores[best]) else delimiter or ","
    if len(delimiter) != 1 or len(quote) > 1 or delimiter == quote or {delimiter, quote} & {"\n", "\r"} or quote == " ":
        raise GraphcError(f"{source}: `data.delimiter` and `data.quote` must be single, different characters")
    dialect = Dialect(delimiter, quote)
    return replace(dialect, quote="") if options.quote is None and _quotes_are_text(dialect, text) else dialect


def _quotes_are_text(dialect: Dialect, text: str) -> bool:
    """Tab-separated files often have no quoting. There, a quote that opens a cell would swallow the rows below."""
    if dialect.delimiter != "\t" or dialect.quote not in text:
        return False
    lines = list(filter(str.strip, text.split("\n")))
    if len(set(map(str.count, lines, repeat("\t")))) > 1:
        return False
    try:
        return len(_filled(dialect.records(text))) < len(lines)
    except csv.Error:
        return True


def _named(row: list[str], options: ReadOptions) -> int:
    return len(options.expected.intersection(map(str.strip, name_key("\0".join(row)).split("\0"))))


def _header(source: str, rows: list[list[str]], options: ReadOptions) -> int | None:
    """The row that holds most of the expected names, or else the first that is too full to be a title."""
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
    numbers = sum(map(looks_numeric, cells))
    return 2 * numbers > len(cells)


def _names(header: list[str]) -> tuple[str, ...]:
    names = [cell.strip() for cell in header]
    last = max(position for position, name in enumerate(names) if name)
    return tuple(name or f"Unnamed: {position}" for position, name in enumerate(names[: last + 1]))


def _given_names(source: str, first_row: list[str], options: ReadOptions) -> tuple[str, ...]:
    """A file to predict on may leave out the targets."""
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


def _decimal(source: str, sample: list[list[str]], dialect: Dialect, options: ReadOptions) -> str:
    if options.decimal and options.stated:
        return options.decimal
    cells = list(chain.from_iterable(sample))
    if dialect.delimiter != ";" and "," not in "".join(cells) and options.decimal != ",":
        return "."
    mark, either = decimal_marks(dict.fromkeys(cells))
    if mark or not either or dialect.delimiter == ",":
        return mark or ("." if dialect.delimiter == "," else options.decimal or ".")
    if options.decimal:
        return options.decimal
    raise GraphcError(
        f"{source}: {quoted(either)} could have a decimal mark or a thousands separator\n"
        'help: set `data.decimal` to "." or ","'
    )
