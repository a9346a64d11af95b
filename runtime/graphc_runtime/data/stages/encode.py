"""The last stage: applies the preprocessing to the rows of every split."""

from collections import Counter
from dataclasses import replace

from graphc_runtime.data.columns import Unexpected, warn
from graphc_runtime.data.containers import DataSplit, NamedArrays, Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.typing import Arrays


def encode(
    data: Table | NamedArrays, rows: Arrays, preprocessing: Preprocessing, is_refit: bool
) -> dict[str, DataSplit]:
    """The data is encoded once, and the splits share the result."""
    if isinstance(data, Table):
        whole = preprocessing.encode_table(data, unexpected := Unexpected(), preprocessing.target_names)
        if is_refit:  # In a first fit, the only unexpected cells are rare categories in the held-out rows.
            warn(data.source, Counter(), unexpected)
    else:
        whole = preprocessing.encode_arrays(data, targets=True)
        if len(rows) == 1:
            return {"train": whole}
    return {name: replace(whole, rows=part - (preprocessing.window or 0)) for name, part in rows.items()}
