"""Puts tabs between the cells of text that is aligned in columns, where a single space may lie within a cell."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted

_GAP = re.compile(rb"  +")
_SAMPLE = 2**16


def aligned_width(start: bytes) -> int | None:
    """The number of columns, if wide gaps part all lines evenly and single spaces do not."""
    first = start[:_SAMPLE].partition(b"\n")[0].strip()
    if b"  " not in first or re.search(rb'[,;|\t"]|^#', first):
        return None
    lines = list(filter(None, map(bytes.strip, start[:_SAMPLE].splitlines())))[: -1 if len(start) > _SAMPLE else None]
    widths = {len(_GAP.split(line)) for line in lines}
    return widths.pop() if len(widths) == 1 and len({len(line.split()) for line in lines}) > 1 else None


def tabbed(pieces: Iterable[bytes], width: int, source: str) -> Iterator[bytes]:
    numbers = count(1)
    for piece in pieces:
        lines = [_GAP.sub(b"\t", line.strip()) for line in piece.splitlines()]
        for line, number in zip(lines, numbers, strict=False):
            if line and (cells := line.count(b"\t") + 1) != width:
                raise GraphcError(
                    f"{source}, line {number}: {counted(cells, 'cell')} in a table of {counted(width, 'column')}\n"
                    "help: put two spaces or more between cells, and write `NA` for an empty one"
                )
        yield b"\n".join([*lines, b""])
