"""Tells the rows of a text file or a sheet from what surrounds them: titles, the header, and a row of totals."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from graphc_runtime.data.containers import Table, TextColumn
from graphc_runtime.data.containers.cells import MISSING, looks_numeric, name_key
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, quoted

type Row = Sequence[str]

_MOST_TITLE_LINES = 50
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b.*|\d{4}-\d\d(-\d\dT.*)?|\d\d?:\d\d.*")
_YEAR = re.compile(r"(1[89]|2[01])\d\d")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def named(row: Row, options: ReadOptions) -> int:
    """How many of the expected column names the row holds."""
    if not options.expected:
        return 0
    keys = list(map(str.strip, name_key("\0".join(row)).split("\0")))
    if keys[0] not in options.expected:
        keys[0] = keys[0].lstrip("# ")  # a header may be written as a comment
    return len(options.expected.intersection(keys))


def likeliest_header(rows: Sequence[Row], options: ReadOptions) -> int:
    """The row that holds most of the expected names, or else the first that is too full to be a title."""
    top = rows[:_MOST_TITLE_LINES]
    if 2 * _filled(top[0]) > max(map(len, top)) and named(top[0], options) == len(options.expected):
        return 0  # as in most files, and nothing below could do better
    filled, names = list(map(_filled, top)), [named(row, options) for row in top]
    is_full = [2 * count > max(filled) for count in filled]
    best = max(range(len(top)), key=lambda row: (names[row], is_full[row]))
    return is_full.index(True) if any(map(_is_mostly_numbers, top[:best])) else best


def stands_as_header(rows: Sequence[Row], at: int) -> bool:
    """Whether, names aside, a row could be the header: the first full one, or fuller than all the notes above it."""
    return at == likeliest_header(rows, ReadOptions()) or all(_filled(row) < _filled(rows[at]) for row in rows[:at])


def find_header(source: str, rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Which of the `rows`, none of them empty, is the header. None if `options.column_names` stands in for it."""
    at = likeliest_header(rows, options)
    header, below = rows[at], rows[at + 1 :]
    names, filled = named(header, options), _filled(header)
    is_expected = names == filled and (names > 1 or not options.stated)
    if options.column_names:
        is_header = 2 * names > filled and (at == 0 or names > 1)
        return at if is_header and (is_expected or not is_data(header, below, options)) else None
    if is_expected or (names > 1 and not options.stated) or not is_data(header, below, options):
        return at
    raise GraphcError(
        f"{source} seems to have no header: its row {quoted(', '.join(header))} looks like the others\n"
        "help: add a header, or name the columns in `data.column_names`; if that is the header, list its names there"
    )


def is_data(row: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    """Whether a row looks like those below it."""
    others = [other for other in below if other != row or len(row) == 1]  # joined files repeat their header
    repeated = unseen = numbers = 0
    for position, cell in enumerate(map(str.strip, row)):
        if cell in MISSING:
            continue
        column = [other[position].strip() for other in others if position < len(other)]
        kinds = list(map(_kind, islice((each for each in column if each not in MISSING), 3)))
        kind = _kind(cell)
        if kinds and "word" not in kinds and kind not in kinds:
            return _is_mostly_numbers(row) and not named(row, options) and not _numbers_are_names(row, below)
        if kind != "word" and (kind in kinds or not kinds):
            numbers += 1
        elif cell in column:
            repeated += 1
        elif kind == "word" and named([cell], options):
            return False
        elif 3 * len(set(column)) <= len(column):  # categories, of which this cell is none
            unseen += 1
    return repeated > unseen or (numbers + repeated >= unseen and numbers > 0 and not _numbers_are_names(row, below))


def _kind(cell: str) -> str:
    return "date" if _DATE_OR_TIME.fullmatch(cell) else "number" if looks_numeric(cell) else "word"


def _numbers_are_names(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row's numbers are years above other things than years, or count the columns as pandas' 0, 1, 2 do."""
    positions = [position for position, cell in enumerate(row) if looks_numeric(cell)]
    own, *others = (
        [cell.strip() for cell in map(each.__getitem__, positions)]
        for each in (row, *below)
        if len(each) > max(positions, default=-1)
    )
    if own and all(map(_YEAR.fullmatch, own)) and len(set(own)) == len(own):
        return not others or not all(_YEAR.fullmatch(cell) for other in others for cell in other if cell not in MISSING)
    counts = [str(count) for count in range(len(own) + 1)]
    if own and own == counts[:-1] and (len(own) > 1 or _filled(row) == 1):
        return len(own) > 2 or own not in others
    if len(own) > 1 and own == counts[1:] and not all("".join(other).isdecimal() for other in others):
        return True
    return _is_evenly_spaced(own) and not any(map(_is_evenly_spaced, others[:1]))


def _is_evenly_spaced(cells: Row) -> bool:
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = {after - before for before, after in pairwise(map(int, cells))}
    return len(steps) == 1 and steps.pop() > 0


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _is_mostly_numbers(row: Row) -> bool:
    return 2 * sum(map(looks_numeric, row)) > _filled(row)


def header_names(header: Row, options: ReadOptions) -> tuple[str, ...]:
    names = [cell.strip() for cell in header]
    last = max(position for position, name in enumerate(names) if name)
    return _numbered([name or f"Unnamed: {position}" for position, name in enumerate(names[: last + 1])], options)


def _numbered(names: Row, options: ReadOptions) -> tuple[str, ...]:
    """A second `x` is `x.1`, as in pandas. Where it would matter which is meant, both stay `x`, to be refused."""
    needed = options.targets if options.stated else (*options.targets, *options.features)
    counts, own = Counter[str](), []
    for name in names:
        is_unclear = counts[name] and name_key(name) in map(name_key, needed) and f"{name}.1" not in needed
        own.append(f"{name}.{counts[name]}" if counts[name] and not is_unclear else name)
        counts[name] += 1
    return tuple(own)


def given_names(source: str, rows: Sequence[Row], options: ReadOptions) -> tuple[str, ...]:
    """The names for a file with no header. A file to predict on may leave out the target columns."""
    targets, width = set(map(name_key, options.targets)), max(map(len, rows))
    features = tuple(name for name in options.column_names if name_key(name) not in targets)
    if width == len(features) and not options.needs_targets:
        return features
    if width < len(options.column_names):
        raise GraphcError(
            f"{source} starts with rows of {counted(width, 'cell')}, "
            f"but `data.column_names` has {len(options.column_names)}"
        )
    return options.column_names


def refuse_totals(table: Table) -> None:
    """A spreadsheet's last row often sums the others, and would pass for a very large example."""
    first = table.columns[0]
    if len(table) > 2 and len(table.columns) > 1 and isinstance(first, TextColumn):
        cell = first.values[first.codes[-1]]
        if _TOTAL.fullmatch(cell.strip()) and np.count_nonzero(first.codes == first.codes[-1]) == 1:
            raise GraphcError(f"{table.place(-1)}: the last row, {quoted(cell)}, seems to sum the others; remove it")
