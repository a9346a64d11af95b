"""A table in memory, whatever it was read from. Text is held by distinct value, so work on it is not per row."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.data.parallel import is_large, mapped
from graphc_runtime.data.spelling import Spelling, looks_numeric, name_key, number_label
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, quoted, suggestion

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Text:
    """Cell `i` is `values[codes[i]]`."""

    codes: NDArray[np.int32]
    values: list[str]

    @staticmethod
    def of(cells: Collection[str]) -> Text:
        code_of = defaultdict[str, int](count().__next__)
        return Text(np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells)), list(code_of))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Text:
        return Text(self.codes[rows], self.values)

    def renamed(self, values: Iterable[str]) -> Text:
        """With a new value for each old one. Those that become equal merge."""
        merged = Text.of(list(values))
        return Text(merged.codes[self.codes], merged.values)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        return {value: count for value, count in zip(self.values, counts, strict=True) if count}

    def cells(self) -> NDArray[np.object_]:
        return np.array(self.values, object)[self.codes]

    def is_empty(self) -> NDArray[np.bool_]:
        return np.array([not value for value in self.values], bool)[self.codes]


type Column = Text | NDArray[np.float64]
"""Cells as written, or numbers that a reader has already parsed, with NaN for a missing one."""


def as_text(column: Column, decimal: str = ".") -> Text:
    if isinstance(column, Text):
        return column
    numbers, codes = np.unique(column, return_inverse=True)
    values = ["" if number != number else number_label(number, decimal) for number in numbers.tolist()]
    return Text(codes.astype(np.int32), values)


@dataclass(frozen=True)
class Table:
    source: str
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    lines: Array
    """Where each row is in the source."""
    line_word: str = "line"
    spelling: Spelling = field(default_factory=Spelling)
    delimiter: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """How many lines of each kind were not rows."""
    categorical: tuple[str, ...] = ()
    """Columns of numbers that the source declares to be categories."""
    moments: Array | None = None
    """When each row was, if the source says so apart from its columns."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        """Of its arrays, which leaves out the text of distinct cells."""
        return self.lines.nbytes + sum((each.codes if isinstance(each, Text) else each).nbytes for each in self.columns)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.position(name)]

    def position(self, name: str) -> int:
        found = self._positions.get(name_key(name), [])
        if len(found) > 1:
            found = [position for position in found if self.names[position] == name] or found
        if len(found) > 1:
            raise GraphcError(f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both named {quoted(name)}")
        if not found:
            raise GraphcError(f"{self.source} has no column {quoted(name)}; {suggestion(name, self.names)}")
        return found[0]

    def own_name(self, name: str) -> str:
        return self.names[self.position(name)]

    def place(self, row: int, name: str) -> str:
        return f"{self.source}, {self.line_word} {self.lines[row]}, column {quoted(self.own_name(name))}"

    def parsed(self, name: str) -> NDArray[np.float64]:
        """A column's numbers, with NaN for a missing cell and infinity for one that is not a number."""
        if name not in self._parsed:
            column = self[name]
            numbers = self.spelling.numbers(column.values)[column.codes] if isinstance(column, Text) else column
            if self.spelling.missing_numbers:
                numbers = np.where(np.isin(numbers, self.spelling.missing_numbers), np.nan, numbers)
            self._parsed[name] = numbers
        return self._parsed[name]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column that must be numeric, with NaN for a missing cell."""
        numbers = self.parsed(name)
        if _overflows(numbers):
            bad = np.flatnonzero(np.abs(numbers) > _LARGEST)
            cell = as_text(self[name][bad[:1]]).cells()[0]
            fault = "is not a finite number"
            if np.isfinite(numbers[bad[0]]):
                fault = "is too large for float32"
            elif looks_numeric(cell) and "e" not in cell.lower():
                fault = f"does not have the decimal mark of the other numbers, {quoted(self.spelling.decimal)}"
            others = f" (with {counted(len(bad) - 1, 'more cell')} in this column)" if len(bad) > 1 else ""
            raise GraphcError(
                f"{self.place(bad[0], name)}: {quoted(cell)} {fault}{others}\n"
                "help: correct it, list it under `data.missing`, or list the column under `data.categorical`"
            )
        return numbers

    def labels(self, name: str) -> Text:
        """A column as categories. The empty one stands for every missing cell."""
        if name not in self._labels:
            text = as_text(self[name], self.spelling.decimal)
            self._labels[name] = text.renamed(map(self.spelling.label, text.values))
        return self._labels[name]

    def matrix(self, names: Sequence[str], rows: Array | slice) -> NDArray[np.float64]:
        """A copy of the `numbers` of some rows, with the columns along its first axis."""
        matrix = np.array([self.parsed(name)[rows] for name in names])
        for name in names if _overflows(matrix) else ():
            self.numbers(name)
        return matrix

    def take(self, rows: Array | slice) -> Table:
        columns, moments = (column[rows] for column in self.columns), self.moments
        return replace(
            self, columns=tuple(columns), lines=self.lines[rows], moments=moments if moments is None else moments[rows]
        )

    def with_columns(self, changes: Mapping[str, Column]) -> Table:
        """Each replaces the column of its name, or else is added."""
        added = tuple(name for name in changes if name not in self)
        replaced = {self.position(name): column for name, column in changes.items() if name in self}
        columns = (replaced.get(position, column) for position, column in enumerate(self.columns))
        return replace(self, names=self.names + added, columns=(*columns, *(changes[name] for name in added)))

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
    def _labels(self) -> dict[str, Text]:
        return {}


def _overflows(numbers: Array) -> bool:
    return bool(max(np.fmax.reduce(numbers, None, initial=0), -np.fmin.reduce(numbers, None, initial=0)) > _LARGEST)


def concatenate(tables: Sequence[Table]) -> Table:
    """The rows of tables that have the same columns."""
    first = tables[0]
    if len(tables) == 1:
        return first
    threaded = is_large(sum(map(len, tables)))
    by_column = zip(*(table.columns for table in tables), strict=True)
    return replace(
        first,
        columns=tuple(mapped(partial(_joined, decimal=first.spelling.decimal), by_column, threaded)),
        lines=np.concatenate([table.lines for table in tables]),
        skipped=sum((table.skipped for table in tables), Counter()),
        moments=None,
    )


def _joined(parts: Sequence[Column], decimal: str) -> Column:
    numbers = [part for part in parts if not isinstance(part, Text)]
    if len(numbers) == len(parts):
        return np.concatenate(numbers)
    texts = [as_text(part, decimal) for part in parts]
    merged = Text.of(list(chain.from_iterable(text.values for text in texts)))
    recodings = np.split(merged.codes, np.cumsum([len(text.values) for text in texts[:-1]]))
    return Text(np.concatenate([new[text.codes] for text, new in zip(texts, recodings, strict=True)]), merged.values)
