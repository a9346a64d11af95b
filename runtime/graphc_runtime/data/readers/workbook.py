"""Reads a sheet of a workbook with calamine. Titles and the header are found as in a text file."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from graphc_runtime.data.containers import Column, Table, TextColumn, mapped
from graphc_runtime.data.containers.cells import decimal_marks, name_key
from graphc_runtime.data.containers.typed_cells import spelled
from graphc_runtime.data.readers.columns import column_of_values
from graphc_runtime.data.readers.headers import (
    find_header,
    given_names,
    header_names,
    likeliest_header,
    named,
    refuse_totals,
    stands_as_header,
)
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.xlsx import Cell, SheetMarks, is_xlsx, sheet_marks
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, joined, listed, quoted, shown

type _Rows = list[list[Any]]

_TOP_ROWS = 64
_WORTH_THREADS = 2**19
"""The size of a file from which it pays to search its XML while calamine reads it."""
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    RuntimeError,
    KeyError,
    SyntaxError,
    StopIteration,
    UnicodeError,
)


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names, has_one_sheet = _candidates(label(path), workbook, options), len(workbook.sheet_names) == 1
            marks_of = partial(sheet_marks, path) if is_xlsx(path) else partial(_merged_cells, workbook)
            if len(names) == 1:
                jobs: list[Callable[[], Any]] = [partial(_rows, workbook, names[0]), partial(marks_of, names[0])]
                threaded = marks_of.func is sheet_marks and path.stat().st_size > _WORTH_THREADS
                name, rows, marks = names[0], *mapped(call, jobs, threaded)
            else:
                name, rows = _best_sheet(label(path), workbook, names, options)
                marks = marks_of(name)
    except _DAMAGE as error:
        raise GraphcError(f"cannot read {label(path)} as a workbook: {shown(error, 200)}") from error
    yield _table(label(path) if has_one_sheet else f"{label(path)}, sheet {quoted(name)}", rows, marks, options)


def _candidates(source: str, workbook: CalamineWorkbook, options: ReadOptions) -> list[str]:
    """The sheet that the options name, or else all that are visible."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, wanted = [sheet.name for sheet in sheets], options.sheet
    if wanted is not None:
        if found := [wanted] if wanted in names else [name for name in names if name_key(name) == name_key(wanted)]:
            return found
        if options.stated:
            raise GraphcError(
                f"{source} has no sheet {quoted(wanted)}\nhelp: set `data.sheet` to one of: {listed(names, 30)}"
            )
    if visible := [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]:
        return visible
    raise GraphcError(f"{source} has no visible sheet\nhelp: set `data.sheet` to one of: {listed(names, 30)}")


def _best_sheet(source: str, workbook: CalamineWorkbook, names: list[str], options: ReadOptions) -> tuple[str, _Rows]:
    """The sheet whose header has most of the expected names."""
    best, best_rows, tied = (-1, False), list[list[Any]](), list[str]()
    for name in names:
        rows, fitness = _rows(workbook, name), (-1, False)
        if top := list(_top(rows).values()):
            at = likeliest_header(top, options)
            count = named(top[at], options)
            # A sheet of notes on the columns has their names too, but in its rows.
            fitness = (count, bool(count) and stands_as_header(top, at) and len(top) > at + 1)
        if fitness > best or not tied:
            best, best_rows, tied = fitness, rows, [name]
        elif fitness == best and rows != best_rows:
            tied.append(name)
        if best == (len(options.expected), bool(options.expected)) and not (options.stated and options.expected):
            break
    if len(tied) > 1 and best[0] > 0 and options.stated:
        raise GraphcError(
            f"{source}: sheets {joined(map(quoted, tied))} fit equally well\nhelp: name the one to read in `data.sheet`"
        )
    return tied[0], best_rows


def _rows(workbook: CalamineWorkbook, name: str) -> _Rows:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)


def _merged_cells(workbook: CalamineWorkbook, name: str) -> SheetMarks:
    with suppress(MergedCellsNotSupported):
        return SheetMarks(workbook.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges)
    return SheetMarks([])


def _top(rows: _Rows) -> dict[int, list[str]]:
    """The text of the first rows that are not empty, by their positions."""
    filled = ((at, list(map(_text, row))) for at, row in enumerate(rows) if not _is_blank(row))
    return dict(islice(filled, _TOP_ROWS))


def _is_blank(cells: Sequence[Any]) -> bool:
    if cells and type(cells[0]) is float:  # a short cut for most rows
        return False
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def _text(cell: Any, decimal: str = ".") -> str:
    """An error such as #DIV/0! is spelled out, not left empty."""
    return cell.value if isinstance(cell, CellError) else spelled(cell, decimal)


def _table(source: str, rows: _Rows, marks: SheetMarks, options: ReadOptions) -> Table:
    if not (top := _top(rows)):
        raise GraphcError(f"{source} is empty")
    at = find_header(source, list(top.values()), options)  # before cells are spread, which would fill out a title
    if at is None:
        header, names = -1, given_names(source, list(top.values()), options)
    else:
        header, names = _header(rows, list(top)[at], marks, options)
    _refuse_uncomputed(source, marks, header, names, options)
    for first, last in marks.merged:
        is_note = first[0] == last[0] and all(
            name.startswith("Unnamed: ") for name in (*names[: first[1]], *names[last[1] + 1 :])
        )
        if first[0] > header and not is_note:
            _spread(rows, first, (last[0], min(last[1], len(names) - 1)))
    positions = [row for row in range(header + 1, len(rows)) if not _is_blank(rows[row])]
    by_column = list(zip(*map(rows.__getitem__, positions), strict=True)) or [()] * len(names)
    if not all(map(_is_blank, by_column[len(names) :])):
        row = next(row for row in positions if not _is_blank(rows[row][len(names) :]))
        raise GraphcError(
            f"{source}, row {row + 1}: a cell lies beyond the table's {counted(len(names), 'column')}\n"
            "help: give its column a name in the header, or remove it"
        )
    with_text = (cells[:1000] for cells in by_column if str in set(map(type, cells[:1000])))
    texts = (cell for cell in dict.fromkeys(chain.from_iterable(with_text)) if type(cell) is str)
    decimal = decimal_marks(texts)[0] or options.decimal or "."  # numbers stored as text decide the mark
    columns = tuple(
        _column(cells, decimal, options.is_verbatim(name)) for name, cells in zip(names, by_column, strict=False)
    )
    skipped = Counter({"title line": at or 0, "empty row": max(positions, default=header) - header - len(positions)})
    table = Table(
        source, names, columns, np.array(positions, int) + 1, "row", options.cell_format(decimal), ",", +skipped
    )
    refuse_totals(table)
    return table


def _header(rows: _Rows, row: int, marks: SheetMarks, options: ReadOptions) -> tuple[int, tuple[str, ...]]:
    """The header's last row, and its names. Where a name is merged over several rows, the lowest has the names."""
    end = max((last[0] for first, last in marks.merged if first[0] <= row <= last[0] < len(rows)), default=row)
    for first, last in marks.merged:
        if first[0] <= end <= last[0]:
            _spread(rows, first, (end, first[1]))
    cells = (above if cell is None else cell for above, cell in zip(rows[row], rows[end], strict=True))
    return end, header_names([" ".join(_text(cell).splitlines()) for cell in cells], options)


def _spread(rows: _Rows, first: Cell, last: Cell) -> None:
    """Gives a merged range's value to each of its cells."""
    covered = rows[first[0] : last[0] + 1]
    for row in covered:
        for column in range(first[1], min(last[1] + 1, len(row))):
            row[column] = covered[0][first[1]]


def _refuse_uncomputed(source: str, marks: SheetMarks, header: int, names: Sequence[str], options: ReadOptions) -> None:
    for (row, column), cell in marks.uncomputed.items():
        is_used = options.stated or (column < len(names) and name_key(names[column]) in options.expected)
        if row >= header and is_used:
            raise GraphcError(
                f"{source}, cell {cell}: its formula has no stored value\n"
                "help: open the workbook in Excel or LibreOffice and save it, so that its formulas are computed"
            )


def _column(cells: Sequence[Any], decimal: str, verbatim: bool) -> Column:
    types = set(map(type, cells)) - {type(None)}
    if CellError in types or (decimal != "." and (verbatim or not types <= {int, float})):
        return TextColumn.of([_text(cell, decimal) for cell in cells])
    return column_of_values(cells, verbatim)
