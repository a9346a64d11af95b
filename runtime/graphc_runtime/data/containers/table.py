"""A table in memory, whatever it was read from. A column is an array of float64, or dictionary-encoded text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import replace
from functools import cached_property, partial
from itertools import chain, count

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from graphc_runtime.data.containers.cells import MISSING, CellFormat, format_number, looks_numeric, name_key
from graphc_runtime.data.containers.parallel import is_large, mapped
from graphc_runtime.data.containers.spill import Spill
from graphc_runtime.data.containers.typed_cells import LARGEST_EXACT, spelled, spelled_times, widened
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, quoted, suggestion

_LARGEST = float(np.finfo(np.float32).max)


class TextColumn(Struct, frozen=True):
    """Cell `i` is `values[codes[i]]`, so work on text is done once for each distinct value, not once for each row."""

    codes: NDArray[np.int32]
    values: list[str]

    @staticmethod
    def of(cells: Collection[str]) -> TextColumn:
        code_of = defaultdict[str, int](count().__next__)
        return TextColumn(np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells)), list(code_of))

    @staticmethod
    def of_codes(codes: Array, values: Collection[str]) -> TextColumn:
        """For `values` that may repeat."""
        distinct = TextColumn.of(values)
        return TextColumn(distinct.codes[codes], distinct.values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> TextColumn:
        return TextColumn(self.codes[rows], self.values)

    def map(self, function: Callable[[str], str]) -> TextColumn:
        return TextColumn.of_codes(self.codes, list(map(function, self.values)))

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        return {value: count for value, count in zip(self.values, counts, strict=True) if count}

    def cells(self) -> NDArray[np.object_]:
        return np.array(self.values, object)[self.codes]

    def is_empty(self) -> NDArray[np.bool_]:
        return np.array([not value for value in self.values], bool)[self.codes]


type Column = TextColumn | NDArray[np.float64]
"""Cells as they were written, or numbers that a reader has already parsed, with NaN for a missing cell."""


def column_of_array(array: Array, verbatim: bool = False) -> Column:
    """A vector's numbers, or else, or if `verbatim`, its values as text. Numbers that a float would round are text."""
    kind = array.dtype.kind
    if kind in "fm":
        numbers = widened(array) if kind == "f" else array.astype("m8[us]") / np.timedelta64(1, "s")
        return as_text(numbers) if verbatim else numbers
    if kind in "iu" and not verbatim and max(int(array.max(initial=0)), -int(array.min(initial=0))) <= LARGEST_EXACT:
        return array.astype(np.float64)
    if kind in "iubM":
        values, codes = np.unique(array.astype("M8[us]") if kind == "M" else array, return_inverse=True)
        return TextColumn(
            codes.astype(np.int32), spelled_times(values) if kind == "M" else list(map(str, values.tolist()))
        )
    cells = array.tolist()
    if (types := set(map(type, cells))) == {str}:
        return TextColumn.of(cells)
    types.discard(type(None))
    if types and types <= {int, float}:
        is_exact = int not in types or all(abs(cell) <= LARGEST_EXACT for cell in cells if type(cell) is int)
        if is_exact:
            return column_of_array(array.astype(np.float64), verbatim)
    if len(types) == 1 and types.pop().__name__ in ("str", "bool", "date"):  # equal values are spelled alike, so once
        return TextColumn.of(cells).map(spelled)
    return TextColumn.of(list(map(spelled, cells)))


def as_text(column: Column, decimal: str = ".") -> TextColumn:
    if isinstance(column, TextColumn):
        return column
    numbers, codes = np.unique(column, return_inverse=True)
    values = ["" if number != number else format_number(number, decimal) for number in numbers.tolist()]
    return TextColumn(codes.astype(np.int32), values)


class Table(Struct, frozen=True, dict=True):
    source: str
    """What messages call the table, such as its file's name."""
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    lines: Array
    """The number of each row in the source."""
    line_word: str = "line"
    """What messages call such a number: a `line` of a text file, or a `row` of anything else."""
    cell_format: CellFormat = CellFormat()
    delimiter: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """How many lines of the source were not rows, by kind, such as `title line`."""
    categorical: tuple[str, ...] = ()
    """Columns of numbers that the source declares to be categories."""
    index: tuple[str, ...] = ()
    """Columns that the source holds apart from its data, as pandas does its index. They are no features by default."""
    spill: Spill | None = None
    """Holds the columns of a table that is too large to keep in memory."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        """The size of the arrays, without the distinct values of text columns."""
        return self.lines.nbytes + sum(
            (each.codes if isinstance(each, TextColumn) else each).nbytes for each in self.columns
        )

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def __getitem__(self, name: str) -> Column:
        self._release()
        return self.columns[self.position(name)]

    def position(self, name: str) -> int:
        """Letter case and spacing count only where they tell two columns apart."""
        found = self._positions.get(name_key(name), [])
        if len(found) > 1:
            found = [position for position in found if self.names[position] == name] or found
        if len(found) > 1:
            raise GraphcError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both named {quoted(name)}\n"
                "help: rename one of them"
            )
        if not found:
            raise GraphcError(f"{self.source} has no column {quoted(name)}; {suggestion(name, self.names)}")
        return found[0]

    def own_name(self, name: str) -> str:
        """A column's name as the table spells it."""
        return self.names[self.position(name)]

    def place(self, row: int, name: str | None = None) -> str:
        """Where a row or a cell is in the source, for a message."""
        column = "" if name is None else f", column {quoted(self.own_name(name))}"
        return f"{self.source}, {self.line_word} {self.lines[row]}{column}"

    def parsed(self, name: str) -> NDArray[np.float64]:
        """A column's numbers, with NaN for a missing cell and infinity for one that is not a number."""
        self._release()
        if name not in self._parsed:
            column = self[name]
            numbers = (
                self.cell_format.numbers(column.values)[column.codes] if isinstance(column, TextColumn) else column
            )
            if self.cell_format.missing_numbers:
                numbers = np.where(np.isin(numbers, self.cell_format.missing_numbers), np.nan, numbers)
            if self.spill and numbers is not column:
                numbers = self.spill.joined([numbers])
            self._parsed[name] = numbers
        return self._parsed[name]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """As `parsed`, but a cell that is not a number within the range of float32 is an error."""
        numbers = self.parsed(name)
        if _overflows(numbers):
            bad = np.flatnonzero(np.abs(numbers) > _LARGEST)
            cell = as_text(self[name][bad[:1]]).cells()[0].strip()
            fault = "is not a finite number"
            if np.isfinite(numbers[bad[0]]):
                fault = "is too large for float32"
            elif looks_numeric(cell) and "e" not in cell.lower():
                fault = f"does not have the decimal mark of the other numbers, {quoted(self.cell_format.decimal)}"
            others = f" (with {counted(len(bad) - 1, 'more cell')} in this column)" if len(bad) > 1 else ""
            raise GraphcError(
                f"{self.place(bad[0], name)}: {quoted(cell)} {fault}{others}\n"
                "help: correct it, list it under `data.missing`, or list the column under `data.categorical`"
            )
        return numbers

    def labels(self, name: str, known: Collection[str] = ()) -> TextColumn:
        """A column as categories. Every missing cell becomes the empty label, unless it is `known`, as `NA` may be."""
        markers = frozenset(marker for marker in MISSING if marker and marker in known)
        if (name, markers) not in self._labels:
            cell_format = self.cell_format.without_markers(markers) if markers else self.cell_format
            self._labels[name, markers] = as_text(self[name], cell_format.decimal).map(cell_format.label)
        return self._labels[name, markers]

    def codes(self, name: str) -> Array:
        """A number from 0 for each different value of a column."""
        return combined_codes([self.labels(name).codes if isinstance(self[name], TextColumn) else self.parsed(name)])

    def series_codes(self, names: Sequence[str]) -> Array:
        """A number for each row's combination of these columns' values, counted in the order that they first appear."""
        if not names:
            return np.zeros(len(self), np.int64)
        codes = combined_codes(map(self.codes, names))
        return combined_codes([np.unique(codes, return_index=True)[1][codes]])

    def matrix(self, names: Sequence[str], rows: Array | slice) -> NDArray[np.float64]:
        """A copy of the `numbers` of some rows, with the columns along its first axis."""
        matrix = np.array([self.parsed(name)[rows] for name in names])
        if _overflows(matrix):
            for name in names:
                self.numbers(name)  # raises the error that names the cell
        return matrix

    def take(self, rows: Array | slice) -> Table:
        columns = tuple(column[rows] for column in self.columns)
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_columns(self, changes: Mapping[str, Column]) -> Table:
        """Each given column replaces the column of its name, or is added if there is none."""
        if not changes:
            return self
        added = tuple(name for name in changes if name not in self)
        replaced = {self.position(name): column for name, column in changes.items() if name in self}
        columns = (replaced.get(position, column) for position, column in enumerate(self.columns))
        return replace(self, names=self.names + added, columns=(*columns, *(changes[name] for name in added)))

    def _release(self) -> None:
        """Called as each column is taken up, so that only the one in use stays in memory."""
        if self.spill:
            self.spill.release()

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[name_key(name)].append(position)
        return dict(positions)

    @cached_property
    def _parsed(self) -> dict[str, NDArray[np.float64]]:
        return {}

    @cached_property
    def _labels(self) -> dict[tuple[str, frozenset[str]], TextColumn]:
        return {}


def combined_codes(columns: Iterable[Array]) -> Array:
    """A number from 0 for each different combination of values, in their sorted order."""
    codes: Array = np.zeros((), np.int64)
    for column in columns:
        values, own = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(values) + own, return_inverse=True)[1] if codes.any() else own
    return codes


def _overflows(numbers: Array) -> bool:
    return bool(max(np.fmax.reduce(numbers, None, initial=0), -np.fmin.reduce(numbers, None, initial=0)) > _LARGEST)


def concatenate(tables: Sequence[Table]) -> Table:
    """Joins the rows of tables that have the same columns. A column that is text in any of them becomes text."""
    first, spill = tables[0], tables[-1].spill
    if len(tables) == 1:
        return first
    join = spill.joined if spill else np.concatenate
    threaded = is_large(sum(map(len, tables))) and not spill
    by_column = zip(*(table.columns for table in tables), strict=True)
    return replace(
        first,
        columns=tuple(mapped(partial(_joined, decimal=first.cell_format.decimal, join=join), by_column, threaded)),
        lines=join([table.lines for table in tables]),
        skipped=sum((table.skipped for table in tables), Counter()),
        spill=spill,
    )


def _joined(parts: Sequence[Column], decimal: str, join: Callable[[list[Array]], Array]) -> Column:
    numbers = [part for part in parts if not isinstance(part, TextColumn)]
    if len(numbers) == len(parts):
        return join(numbers)
    texts = [as_text(part, decimal) for part in parts]
    merged = TextColumn.of(list(chain.from_iterable(text.values for text in texts)))
    recodings = np.split(merged.codes, np.cumsum([len(text.values) for text in texts[:-1]]))
    return TextColumn(join([new[text.codes] for text, new in zip(texts, recodings, strict=True)]), merged.values)


def spilled(table: Table, spill: Spill) -> Table:
    def moved(column: Column) -> Column:
        if isinstance(column, TextColumn):
            return TextColumn(spill.joined([column.codes]), column.values)
        return spill.joined([column])

    return replace(table, columns=tuple(map(moved, table.columns)), lines=spill.joined([table.lines]), spill=spill)
