"""Tells the user about rows that were skipped, and about cells that are unlike those of the training rows."""

import warnings
from collections import Counter
from itertools import groupby

from graphc_runtime.errors import GraphcWarning
from graphc_runtime.wording import counted, quoted

Unexpected = Counter[tuple[str, str, str]]
"""Counts of unexpected cells, by their column, what was done with them, and what they held."""


def describe_skipped(skipped: Counter[str]) -> str:
    """Such as "2 title lines, 1 row with no target"."""
    plurals = {kind: kind.replace("row", "rows").replace("line", "lines") for kind in +skipped}
    return ", ".join(counted(skipped[kind], kind, plural) for kind, plural in plurals.items())


def warn(source: str, skipped: Counter[str], unexpected: Unexpected) -> None:
    notes = [f"skipped {describe_skipped(skipped)}"] if +skipped else []
    for (column, outcome), group in groupby(sorted(unexpected), key=lambda key: key[:2]):
        keys = list(group)
        rows = counted(sum(unexpected[key] for key in keys), "row")
        notes.append(f"column {quoted(column)} has {rows} with {keys[0][2]}; {outcome}")
    for note in notes:
        warnings.warn(f"{source}: {note}", GraphcWarning, stacklevel=4)
