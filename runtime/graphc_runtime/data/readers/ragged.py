"""Evens out a block of delimited text whose lines are not all rows of the table's width."""

import re
from itertools import compress

import numpy as np

from graphc_runtime.data.containers import looks_numeric
from graphc_runtime.data.readers.records import SPACES
from graphc_runtime.data.readers.sniffing import FileLayout
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, quoted

_NOTE = re.compile(r"\s*[#*]|[^:]*[^\d:]:(\s|$)")
"""Such as `* estimated` or `Source: the census`."""


def evened(text: str, first_line: int, is_cut: bool, layout: FileLayout, source: str) -> tuple[str, Array, int]:
    """The text with no empty rows and every row at full width, the line of each row, and the number of empty rows.

    `is_cut` says that the file's last line, which is the text's, had no line feed.
    """
    dialect, width = layout.dialect, len(layout.names)
    records, counts = dialect.records(text), np.array(dialect.cell_counts(text), int)
    heights = np.array([record.count("\n") + 1 for record in records], int)
    lines = first_line + np.cumsum(heights) - heights
    filled = ~np.fromiter(map(dialect.is_blank, records), bool)
    is_short, first_cells = filled & (counts < width), set[str]()
    if is_short.any():
        first_cells = {record.partition(dialect.delimiter)[0] for record in compress(records, counts >= width)}
    for row in np.flatnonzero(filled & (counts != width)).tolist():
        record, count = records[row], int(counts[row])
        advice = f"remove notes from among the rows, and quote any cell that holds {quoted(dialect.delimiter)}"
        if count > width:
            records[row], *extra = record.rsplit(dialect.delimiter, count - width)
            if dialect.is_blank(dialect.delimiter.join(extra)):
                continue
        elif dialect.delimiter == SPACES:
            advice = "between spaces an empty cell cannot be seen, so write `NA` for it; remove any notes"
        elif not _is_note(record, first_cells, layout):
            if not (is_cut and row == len(records) - 1 and np.count_nonzero(is_short) == 1):
                records[row] += dialect.delimiter * (width - count)
                continue
            advice = "the file seems to be cut off; if its last cells are only empty, end it with a line break"
        raise GraphcError(
            f"{source}, line {lines[row]}: {counted(count, 'cell')} in a table of {counted(width, 'column')}: "
            f"{quoted(record)}\nhelp: {advice}"
        )
    return "\n".join([*compress(records, filled), ""]), lines[filled], int(np.count_nonzero(~filled))


def _is_note(record: str, first_cells: set[str], layout: FileLayout) -> bool:
    """Whether a short record is something other than a row that lacks its last, empty cells."""
    dialect, missing = layout.dialect, layout.cell_format.missing
    cells = next(iter(dialect.cells(record + "\n").values()), [""])
    numbers = [cell for cell in compress(cells, layout.numeric) if cell.strip() not in missing]
    if not all(map(looks_numeric, numbers)):
        return True
    if record.partition(dialect.delimiter)[0] in first_cells or looks_numeric(cells[0]):
        return False
    is_prose = not numbers and (len(cells) == 1 or record.count(", ") == len(cells) - 1)
    return is_prose or bool(_NOTE.match(cells[0]))
