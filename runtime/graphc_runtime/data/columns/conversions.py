"""Turns columns of dates, and of amounts with a unit, into plain numbers before anything else reads them."""

from collections.abc import Mapping
from copy import replace

from msgspec import Struct

from graphc_runtime.data.columns import dates, units
from graphc_runtime.data.columns.centuries import POSIX_LAST_YEAR, last_year_around
from graphc_runtime.data.containers import Table
from graphc_runtime.data.settings import DateOrder
from graphc_runtime.typing import Array


class Dates(Struct, frozen=True, tag_field="kind", tag="dates", omit_defaults=True):
    """To days since 1970."""

    order: DateOrder | None
    last_year: int | None = POSIX_LAST_YEAR
    """The latest that two digits can mean. None until the training data has `settled` it."""

    def read(self, table: Table, name: str) -> Array:
        return dates.read_dates(table, name, dates.date_order(table, name, self.order), self.last_year) / dates.DAY


class Amounts(Struct, frozen=True, tag_field="kind", tag="amounts"):
    unit: str

    def read(self, table: Table, name: str) -> Array:
        return units.read_amounts(table, name, self.unit)


type Conversion = Dates | Amounts


def settled(table: Table, conversions: Mapping[str, Conversion]) -> dict[str, Conversion]:
    """With the century of each column of dates in the training table, which has been `converted`."""
    return {
        name: replace(each, last_year=last_year_around(table.parsed(name) * dates.DAY))
        if isinstance(each, Dates)
        else each
        for name, each in conversions.items()
    }


def converted(table: Table, conversions: Mapping[str, Conversion]) -> Table:
    """Passes over any that the table lacks, as new data does its target."""
    return table.with_columns({name: each.read(table, name) for name, each in conversions.items() if name in table})
