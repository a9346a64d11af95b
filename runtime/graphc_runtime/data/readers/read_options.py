"""What a reader is told about a table before it opens the table."""

from functools import cached_property

from msgspec import Struct

from graphc_runtime.data.containers import CellFormat, name_key


class ReadOptions(Struct, frozen=True, dict=True):
    """Model files store these fields by name. A delimiter, decimal mark or quote of None is detected."""

    delimiter: str | None = None
    decimal: str | None = None
    quote: str | None = None
    """Empty for no quoting."""
    missing: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    stated: bool = True
    """False if the delimiter and decimal mark come from the training file, and apply only where detection fails."""
    features: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """With `features`, the columns to expect. Their names tell the header from a title."""
    needs_targets: bool = True
    verbatim: tuple[str, ...] = ()
    """Columns to keep as text, even if they look like numbers."""
    sheet: str | None = None
    usual_missing: bool = True
    """Whether `NA` and the other usual markers mean a missing value, as those in `missing` always do."""
    durations_as_ticks: bool = False
    """Models of format version 1 read a Parquet file's durations in its own unit, and not in seconds."""

    def cell_format(self, decimal: str = ".") -> CellFormat:
        return CellFormat(decimal, self.missing, self.usual_missing)

    def is_verbatim(self, name: str) -> bool:
        return bool(self.verbatim) and name_key(name) in self._verbatim_keys

    @cached_property
    def expected(self) -> frozenset[str]:
        """The `name_key` of each name that a header should hold."""
        return frozenset(map(name_key, (*self.features, *self.targets, *self.column_names)))

    @cached_property
    def _verbatim_keys(self) -> frozenset[str]:
        return frozenset(map(name_key, self.verbatim))
