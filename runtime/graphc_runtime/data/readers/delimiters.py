"""Finds which delimiter and quote a sample of text has."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import repeat, zip_longest

from graphc_runtime.data.containers.cells import MISSING, looks_numeric
from graphc_runtime.data.readers.headers import (
    Row,
    likeliest_header,
    named,
)
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.records import SPACES, Dialect
from graphc_runtime.errors import GraphcError

_DELIMITERS = "\t;|,"
"""The comma is last so that it loses a tie, since it may be a decimal mark."""


def find_dialect(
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
        top = [*uncommented(comments, Dialect(delimiter, quote)), *rows(delimiter)]
        return named(top[likeliest_header(top, options)], options) if top else 0

    def fitness(delimiter: str) -> tuple[int, int]:
        """How many expected names the header holds, then how many rows agree on a width of several cells."""
        width, count = usual_width(rows(delimiter))
        return most_named(delimiter), count if width > 1 else 0

    delimiter = options.delimiter or ","
    if not (options.delimiter and options.stated):
        delimiter = delimiter.replace(SPACES, ",")
        marks = [mark for mark in delimiter * bool(options.delimiter) + _DELIMITERS if mark in sample and mark != quote]
        if set(marks) - {delimiter}:
            scores = {mark: fitness(mark) for mark in marks}
            best = max(scores, key=scores.__getitem__)
            delimiter = best if any(scores[best]) else delimiter
        width, count = usual_width(rows(delimiter))
        is_settled = width > 1 and count == len(rows(delimiter)) and delimiter != "\t" and most_named(delimiter)
        if not is_settled and (" " in sample or "\t\t" in sample) and _is_even(rows(SPACES)):
            more_names = most_named(SPACES) - most_named(delimiter)
            if more_names > 0 or (not more_names and _spaces_fit_better(rows(SPACES), rows(delimiter), options)):
                delimiter = SPACES
    rows(delimiter)  # checks a delimiter that the user gave
    dialect = Dialect(delimiter, quote)
    if options.quote is None and _quotes_are_text(dialect, text):
        return Dialect(delimiter, ""), Dialect(delimiter, "").cells(sample)
    return dialect, tried[delimiter]


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _is_even(rows: Sequence[Row]) -> bool:
    """Whether, below any titles, nearly all rows have one width, as words of free text do not."""
    width, count = usual_width(rows)
    widths = list(map(len, rows))
    if width < 2 or (widths[0] < width - 1 and count < 2):
        return False
    return len(rows) - widths.index(width) - count <= (len(rows) + 7) // 10


def _spaces_fit_better(spaced: Sequence[Row], other: Sequence[Row], options: ReadOptions) -> bool:
    """Text holds spaces too, so they part cells only where that brings out numbers."""
    (width, count), (other_width, other_count) = usual_width(spaced), usual_width(other)
    if other_width > 1 and count < other_count:
        return False
    if options.column_names and (width == len(options.column_names)) != (other_width == len(options.column_names)):
        return width == len(options.column_names)
    last = -min(8, max(1, len(spaced) // 2))
    words, other_words = (
        sum(
            any(cell.strip() not in MISSING and not looks_numeric(cell) for cell in column)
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


def uncommented(comments: str, dialect: Dialect) -> list[list[str]]:
    """The cells of each comment line, after its `#`."""
    lines = re.findall(r"#+ *(.*\n)", comments)
    return [cells for line in lines for cells in dialect.cells(line).values()]
