"""Reads Weka's ARFF. Its rows are not CSV: they mix two kinds of quote, backslash escapes and comments."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import batched, chain
from pathlib import Path

import numpy as np
from msgspec import Struct

from graphc_runtime.data.containers import Column, Table, TextColumn, parse_number
from graphc_runtime.data.containers.typed_cells import spelled
from graphc_runtime.data.readers.columns import numbers_if_plain
from graphc_runtime.data.readers.decoding import pieces
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, quoted

CELLS = 2**19
"""How many cells to read at a time."""

_PIECE = 2**22
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)(.*)", re.IGNORECASE)
_UP_TO_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%\s]|\s(?!%))*+(?:(?<![\s'\"])%.*)?")
_CELL = re.compile(rf"\s*({_QUOTED}|[^,]*?)\s*,")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}

type _Line = tuple[int, str]


class _Attribute(Struct, frozen=True):
    name: str
    kind: str
    """Such as `numeric`, `date` or `{a,b}`."""
    date_format: str

    @property
    def has_numeric_categories(self) -> bool:
        return self.kind[0] == "{" and all(parse_number(_value(cell)) is not None for cell in _cells(self.kind[1:-1]))


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    source, lines = label(path), _lines(path)
    attributes = list(_attributes(source, lines))
    if not attributes:
        raise GraphcError(f"{source} has no columns\nhelp: give each an `@attribute` line, above `@data`")
    names = tuple(attribute.name for attribute in attributes)
    categorical = tuple(attribute.name for attribute in attributes if attribute.has_numeric_categories)
    batches = batched(lines, max(1, CELLS // len(names)), strict=False)
    for batch in chain([next(batches, ())], batches):
        rows = [_row(source, line, len(names)) for line in batch]
        columns = tuple(_column(each, [row[at] for row in rows], options) for at, each in enumerate(attributes))
        numbers = np.array([number for number, _ in batch], int)
        yield Table(source, names, columns, numbers, "line", options.cell_format(), categorical=categorical)


def _lines(path: Path) -> Iterator[_Line]:
    """Those that hold more than a comment, with their numbers."""
    lines = (line for piece in pieces(path, _PIECE) for line in piece.decode().removesuffix("\n").split("\n"))
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("%"):
            yield number, match[0].strip() if "%" in line and (match := _UP_TO_COMMENT.match(line)) else line


def _attributes(source: str, lines: Iterator[_Line]) -> Iterator[_Attribute]:
    """Takes the lines up to `@data`."""
    for number, line in lines:
        if line.lower().startswith("@data"):
            return
        while (
            line.lower().startswith("@attribute") and "{" in line and "}" not in line
        ):  # a list can take several lines
            line += next(lines, (0, "}"))[1]
        match = _ATTRIBUTE.match(line)
        if match and match[2].lower() != "relational":
            yield _Attribute(_value(match[1]).strip(), match[2].lower(), _value(match[3].strip()))
        elif not line.startswith("@") or line.lower().startswith("@attribute"):
            raise GraphcError(
                f"{source}, line {number}: cannot read {quoted(line)} as a column\n"
                "help: above `@data`, write `@attribute`, a name, and numeric, string, date or a list such as {a,b}"
            )


def _row(source: str, line: _Line, width: int) -> list[str]:
    number, text = line
    if text.startswith("{"):
        raise GraphcError(
            f"{source}, line {number}: this is sparse ARFF, which graphc does not read\n"
            "help: convert it with Weka's SparseToNonSparse filter, or save it as CSV"
        )
    cells = _cells(text)
    cells = _WORD.findall(text) if len(cells) == 1 < width else cells
    if len(cells) < width or "".join(cells[width:]).strip():
        raise GraphcError(
            f"{source}, line {number}: {counted(len(cells), 'cell')} in a table of {counted(width, 'column')}: "
            f"{quoted(text)}\nhelp: write `?` for a missing value, and quote any value that holds a comma"
        )
    return cells


def _cells(text: str) -> list[str]:
    return _CELL.findall(text + ",") if "'" in text or '"' in text else text.split(",")


def _value(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1])
    return "" if cell == "?" else cell


def _column(attribute: _Attribute, cells: Sequence[str], options: ReadOptions) -> Column:
    column = TextColumn.of(cells).map(_value)
    if attribute.kind == "date":  # Java's pattern says whether the day or the month comes first
        pattern = attribute.date_format or "yyyy-MM-dd'T'HH:mm:ss"
        pattern = re.sub("|".join(_DATE_FIELDS), lambda match: _DATE_FIELDS[match[0]], pattern).replace("'", "")
        with suppress(ValueError, re.error):
            return column.map(lambda cell: cell and spelled(datetime.strptime(cell, pattern)))
    is_numeric = attribute.kind in ("numeric", "real", "integer") and not options.is_verbatim(attribute.name)
    return numbers_if_plain(column, options.cell_format()) if is_numeric else column
