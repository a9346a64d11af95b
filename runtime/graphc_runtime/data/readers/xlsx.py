"""Searches an xlsx sheet's XML for merged cells, and for formulas that have no stored value.

Calamine gives such a formula as an empty cell, and parses a sheet a second time to find the merged cells.
"""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from msgspec import Struct

type Cell = tuple[int, int]
"""A row and a column, from 0."""

_MERGE = re.compile(rb"""mergeCell\s[^>]*?ref=["']([A-Z]+\d+):([A-Z]+\d+)""")
_FORMULA = re.compile(
    rb"<(?:\w+:)?c\s([^>]*+)>\s*<(?:\w+:)?f\b[^>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?v\b[^>]*+>([^<]*+))?"
)


class SheetMarks(Struct, frozen=True):
    merged: list[tuple[Cell, Cell]]
    """The first and last cell of each range."""
    uncomputed: dict[Cell, str] = {}
    """The formulas with no stored value, each with its cell's name, such as `C2`."""


def is_xlsx(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def sheet_marks(path: Path, sheet: str) -> SheetMarks:
    with zipfile.ZipFile(path) as archive:
        workbook = archive.read("xl/workbook.xml")
        entry = next(
            each for each in ElementTree.fromstring(workbook).iterfind(".//{*}sheet") if each.get("name") == sheet
        )
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        xml = archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))
    merged = [(_cell(first), _cell(last)) for first, last in _MERGE.findall(xml, max(0, xml.rfind(b"sheetData>")))]
    formulas = _FORMULA.findall(xml) if b"f>" in xml else []
    # XlsxWriter computes nothing: it stores 0 for every formula, and asks Excel to compute them on opening.
    zeros_stand_in = b'fullCalcOnLoad="1"' in workbook and all(value == b"0" for _, value in formulas)
    empty = (tag for tag, value in formulas if zeros_stand_in or not (value or b't="str"' in tag))
    names = (name for tag in empty for name in re.findall(rb"""\br=["']([A-Z]+\d+)""", tag))
    return SheetMarks(merged, {_cell(name): name.decode() for name in names})


def _cell(name: bytes) -> Cell:
    letters = name.rstrip(b"0123456789")
    column = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return int(name[len(letters) :]) - 1, column - 1
