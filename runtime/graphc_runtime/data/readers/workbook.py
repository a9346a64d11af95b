"""Reads a sheet of an Excel or OpenDocument workbook. Its titles and header are found as in delimited text."""

from __future__ import annotations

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
from graphc_runtime.data.spelling import name_key, number_label
from graphc_runtime.data.table import Table
from graphc_runtime.data.wording import quoted, shown
from graphc_runtime.errors import GraphcError


def read_workbook(path: Path, options: ReadOptions) -> Iterator[Table]:
    """The first of the sheets that name most of the expected columns."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            sheets = {name: _rows(workbook, name) for name in names}
    except CalamineError as error:
        raise GraphcError(f"cannot read {label(path)} as a workbook: {shown(error, 200)}") from error
    if not any(sheets.values()):
        raise GraphcError(f"{label(path)} is empty")
    expected = {name_key(name) for name in (*options.features, *options.targets)}

    def fitness(name: str) -> tuple[int, bool]:
        top = {name_key(_text(cell)) for cell in chain.from_iterable(sheets[name][:50])}
        return len(expected & top), bool(sheets[name])

    name = max(sheets, key=fitness)
    text = io.StringIO(newline=None)
    csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in sheets[name])
    text.seek(0)
    source = label(path) if len(sheets) == 1 else f"{label(path)}, sheet {quoted(name)}"
    yield from parse_delimited(source, text, replace(options, delimiter=",", decimal=".", quote='"'), "row")


def _rows(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    return workbook.get_sheet_by_name(name).to_python(skip_empty_area=False, preserve_errors=True)


def _text(cell: Any) -> str:
    """An error such as #DIV/0! stays one, where it could pass for an empty cell. A row stays on one line."""
    return number_label(cell) if isinstance(cell, float) else " ".join(str(getattr(cell, "value", cell)).splitlines())
