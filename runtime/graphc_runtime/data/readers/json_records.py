"""Reads JSON Lines, and a JSON array of records. Each key is a column."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np

from graphc_runtime.data.containers import Table, name_key
from graphc_runtime.data.readers.columns import column_of_values
from graphc_runtime.data.readers.decoding import pieces
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted

RECORDS = 2**15
"""How many records to convert at a time."""

_PIECE = 2**22
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_SHAPE = 'write one flat object for each row, as pandas does with `to_json(orient="records")`'

type _Record = tuple[int, dict[str, Any]]
"""With the line on which it starts."""


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """A key may first appear in the last record, so a file of several blocks is read twice."""
    batches = batched(_records(path), RECORDS, strict=False)
    first = next(batches, ())
    keys, is_long = dict.fromkeys(key for _, record in first for key in record), False
    for batch in batches:
        keys, is_long = keys | dict.fromkeys(key for _, record in batch for key in record), True
    if not keys:
        raise GraphcError(f"{label(path)} is empty")
    for batch in batched(_records(path), RECORDS, strict=False) if is_long else [first]:
        yield _table(label(path), list(keys), batch, options)


def _table(source: str, keys: Sequence[str], batch: Sequence[_Record], options: ReadOptions) -> Table:
    lines, columns = np.array([line for line, _ in batch]), []
    for key in keys:
        values = [record.get(key) for _, record in batch]
        is_unused = not options.stated and name_key(key) not in options.expected
        if not is_unused and {dict, list} & set(map(type, values)):
            row = next(row for row, value in enumerate(values) if isinstance(value, dict | list))
            raise GraphcError(
                f"{source}, line {lines[row]}: key {quoted(key)} holds a list or an object, not a single value\n"
                f"help: {_SHAPE}"
            )
        columns.append(column_of_values(values, options.is_verbatim(key)))
    return Table(source, tuple(map(str.strip, keys)), tuple(columns), lines, "line", options.cell_format())


def _records(path: Path) -> Iterator[_Record]:
    """Records may share a line, or take several."""
    decode, text, line, in_array = json.JSONDecoder().raw_decode, "", 1, False
    for piece in chain(pieces(path, _PIECE), [b""]):
        text, at = text + piece.decode(), 0
        while (gap := _BETWEEN_RECORDS.match(text, at)) and (start := gap.end()) < len(text):
            line, at = line + text.count("\n", at, start), start
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                record, end = decode(text, at)
            except json.JSONDecodeError as error:
                if piece and error.pos == len(text):  # the record goes on in the next piece
                    break
                cause = f"{error.msg} (column {error.colno})"
                raise _invalid(path, line + text.count("\n", at, min(error.pos, len(text) - 1)), cause) from error
            except (ValueError, RecursionError) as error:
                raise _invalid(path, line, "a value is too large") from error
            if not isinstance(record, dict):
                raise GraphcError(f"{label(path)}, line {line}: {quoted(text[at:end])} is not a record\nhelp: {_SHAPE}")
            yield line, record
            line, at = line + text.count("\n", at, end), end
        text = text[at:]
    if in_array:
        raise _invalid(path, line, "the array has no closing `]`")


def _invalid(path: Path, line: int, cause: str) -> GraphcError:
    return GraphcError(
        f"{label(path)}, line {line}: not valid JSON: {cause}\nhelp: correct it, or check that the file is not cut off"
    )
