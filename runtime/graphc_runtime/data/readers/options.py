"""What a reader is told about a table before it opens it."""

from dataclasses import dataclass
from functools import cached_property

from graphc_runtime.data.spelling import name_key


@dataclass(frozen=True)
class ReadOptions:
    delimiter: str | None = None
    decimal: str | None = None
    quote: str | None = None
    """Empty for no quoting."""
    missing: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    stated: bool = True
    """False if the delimiter and decimal mark are those of another file, and so only settle a doubt."""
    features: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Columns that should be there, which tell the header from a title."""
    needs_targets: bool = True
    verbatim: tuple[str, ...] = ()
    """Columns to keep as text, even if they look like numbers."""

    def is_verbatim(self, name: str) -> bool:
        return bool(self.verbatim) and name_key(name) in self._verbatim_keys

    @cached_property
    def expected(self) -> frozenset[str]:
        """The keys of the names that a header should hold."""
        return frozenset(map(name_key, (*self.features, *self.targets, *self.column_names)))

    @cached_property
    def _verbatim_keys(self) -> frozenset[str]:
        return frozenset(map(name_key, self.verbatim))
