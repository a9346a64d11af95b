"""Reads a sheet of an Excel workbook. The sheet is written out as CSV, so titles and headers are found alike."""

import csv
import io
from collections.abc import Iterator
from copy import replace
from itertools import chain
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from graphc_runtime.data.containers import Table
from graphc_runtime.data.containers.cells import decimal_marks, format_number, name_key
from graphc_runtime.data.readers.delimited import read_delimited
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted, shown


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Reads the first of the sheets that name most of the expected columns."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            sheets = {name: _rows(workbook, name) for name in names}
    except CalamineError as error:
        raise GraphcError(f"cannot read {label(path)} as a workbook: {shown(error, 200)}") from error
    if not any(sheets.values()):
        raise GraphcError(f"{label(path)} is empty")

    def fitness(name: str) -> tuple[int, bool]:
        top = {name_key(_text(cell)) for cell in chain.from_iterable(sheets[name][:50])}
        return len(options.expected & top), bool(sheets[name])

    name = max(sheets, key=fitness)
    text_cells = (cell for cell in chain.from_iterable(sheets[name][:1000]) if isinstance(cell, str))
    decimal = decimal_marks(text_cells)[0] or options.decimal or "."  # numbers stored as text decide the mark
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_text(cell, decimal) for cell in row] for row in sheets[name])
    source = label(path) if len(sheets) == 1 else f"{label(path)}, sheet {quoted(name)}"
    options = replace(options, delimiter=",", decimal=decimal, quote='"', stated=True)
    text.seek(0)
    yield from read_delimited(source, text, options, "row")


def _rows(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    return workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
        skip_empty_area=False, preserve_errors=True
    )


def _text(cell: Any, decimal: str = ".") -> str:
    """An error such as #DIV/0! is spelled out, not left empty. Line breaks go, so that lines count rows."""
    if isinstance(cell, float):
        return format_number(cell, decimal)
    return " ".join(str(getattr(cell, "value", cell)).splitlines())
