"""Reads a sheet of an Excel workbook. Its titles and header are found as in delimited text."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from graphc_runtime.data.readers.delimited import parse_delimited
from graphc_runtime.data.readers.files import label
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.spelling import decimal_marks, name_key, number_label
from graphc_runtime.data.table import Table
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted, shown


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """The first of the sheets that name most of the expected columns."""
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
    typed_in = (cell for cell in chain.from_iterable(sheets[name][:1000]) if isinstance(cell, str))
    decimal = decimal_marks(typed_in)[0] or options.decimal or "."  # That of any numbers stored as text.
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_text(cell, decimal) for cell in row] for row in sheets[name])
    source = label(path) if len(sheets) == 1 else f"{label(path)}, sheet {quoted(name)}"
    options = replace(options, delimiter=",", decimal=decimal, quote='"', stated=True)
    yield from parse_delimited(source, iter([text.getvalue().encode()]), options, "row")


def _rows(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    return workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
        skip_empty_area=False, preserve_errors=True
    )


def _text(cell: Any, decimal: str = ".") -> str:
    """An error such as #DIV/0! stays one, where it could pass for an empty cell. A row stays on one line."""
    if isinstance(cell, float):
        return number_label(cell, decimal)
    return " ".join(str(getattr(cell, "value", cell)).splitlines())
