"""Turns columns of dates, and of amounts with a unit, into plain numbers before anything else reads them."""

from collections.abc import Mapping

from msgspec import Struct

from graphc_runtime.data.columns import dates, units
from graphc_runtime.data.containers import Table
from graphc_runtime.data.settings import DateOrder
from graphc_runtime.typing import Array


class Dates(Struct, frozen=True, tag_field="kind", tag="dates"):
    """To days since 1970."""

    order: DateOrder | None

    def read(self, table: Table, name: str) -> Array:
        return dates.read_dates(table, name, dates.date_order(table, name, self.order)) / dates.DAY


class Amounts(Struct, frozen=True, tag_field="kind", tag="amounts"):
    unit: str

    def read(self, table: Table, name: str) -> Array:
        return units.read_amounts(table, name, self.unit)


type Conversion = Dates | Amounts


def converted(table: Table, conversions: Mapping[str, Conversion]) -> Table:
    """Passes over any that the table lacks, as new data does its target."""
    return table.with_columns({name: each.read(table, name) for name, each in conversions.items() if name in table})
