"""Reads numbers that are written with a unit or a currency's code, such as `74 bhp` or `USD 1,200`."""

import re
import unicodedata
from collections import Counter
from copy import replace

import numpy as np

from graphc_runtime.data.columns.types import is_numeric
from graphc_runtime.data.containers import Table, TextColumn, as_text, looks_numeric
from graphc_runtime.data.containers.cells import CURRENCY_SYMBOL, decimal_marks
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

_CURRENCIES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW LKR MXN MYR "
    r"NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR Rs\.? Rp kr\.? [A-Z]{1,2}\$"
)
"""Only these can come before a number. Any other word there makes a code, as in `SKU 120`."""
_PREFIXED = re.compile(rf"(?P<sign>[-(]?)(?P<unit>{_CURRENCIES.replace(' ', '|')})\s*(?P<number>[-(\d.].*)")
_SUFFIXED = re.compile(r"(?P<sign>)(?P<number>.*?[\d)]) ?(?P<unit>(?:°|[^\W\d_])[^\W_]{0,11}(?:[/ ][^\W\d_]+)?\.?)")
_SYMBOL = re.compile(CURRENCY_SYMBOL)
_CURRENCY = re.compile(f"{CURRENCY_SYMBOL}|{_CURRENCIES.replace(' ', '|')}")
_CODES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
_PROBE = 200


def unit_of(table: Table, name: str) -> str | None:
    """The unit that nearly all of a text column's cells have, if there is one. Of several currencies, the commonest."""
    column = table[name]
    if not isinstance(column, TextColumn):
        return None
    cells = list(filter(None, map(table.cell_format.label, column.values[:: 1 + len(column.values) // _PROBE])))
    amounts = [split for split in map(_split, cells) if split[1]]
    if not amounts:
        return None
    [(commonest, count)] = Counter(_key(unit) for _, unit in amounts).most_common(1)
    is_common = count >= 2 and 2 * len(amounts) >= len(cells)
    are_money = all(_CURRENCY.fullmatch(unit) for _, unit in amounts) and (is_common or is_numeric(table, name))
    if not (are_money or (is_common and count >= 0.95 * len(amounts))) or commonest == "th":
        return None
    is_amount = [looks_numeric(number) or _is_blank(number, commonest, table) for number, _ in map(_split, cells)]
    return next(unit for _, unit in amounts if _key(unit) == commonest) if np.mean(is_amount) >= 0.95 else None


def read_amounts(table: Table, name: str, unit: str) -> Array:
    """The column's numbers. A cell may leave out the unit, but one in another unit is an error."""
    column = table[name]
    if not isinstance(column, TextColumn):
        return table.numbers(name)
    splits = [_split(cell.strip()) for cell in column.values]
    cells = ["" if _is_blank(number, _key(unit), table) else number for number, _ in splits]
    cell_format = replace(table.cell_format, decimal=decimal_marks(cells)[0] or table.cell_format.decimal)
    numbers = cell_format.numbers(cells)
    is_bad = np.isinf(numbers) | [bool(own) and _key(own) != _key(unit) for _, own in splits]
    if len(bad := np.flatnonzero(is_bad[column.codes])):
        cell = as_text(column[bad[:1]]).cells()[0].strip()
        raise GraphcError(
            f"{table.place(bad[0], name)}: {quoted(cell)} is not a number in {quoted(unit)}, the column's unit\n"
            "help: convert it, list it under `data.missing`, or list the column under `data.categorical`"
        )
    return np.asarray(numbers[column.codes])


def _split(cell: str) -> tuple[str, str]:
    """A number's text and its unit, or else the cell as it is and any currency's symbol in it."""
    plain = unicodedata.normalize("NFKC", cell)  # a no-break space becomes a space
    match = _PREFIXED.fullmatch(plain) or _SUFFIXED.fullmatch(plain)
    if match and looks_numeric(number := match["sign"] + match["number"]) and not looks_numeric(plain):
        return number, match["unit"]
    return cell, symbol[0] if (symbol := _SYMBOL.search(plain)) else ""


def _key(unit: str) -> str:
    """Equal for `Year` and `years`. Case counts in a short unit, since `mW` is not `MW`."""
    unit = _CODES.get(unit, unit)
    return unit.casefold().rstrip(".").removesuffix("s") if len(unit) > 2 else unit


def _is_blank(cell: str, key: str, table: Table) -> bool:
    """Whether the unit comes with no number, as in `null bhp`."""
    rest, _, last = unicodedata.normalize("NFKC", cell).rpartition(" ")
    return _key(last) == key and rest in table.cell_format.missing
