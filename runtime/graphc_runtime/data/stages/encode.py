"""The last stage: applies the preprocessing to the rows of every split."""

from collections import Counter
from dataclasses import replace

from graphc_runtime.data.columns import Unexpected, warn
from graphc_runtime.data.containers import DataSplit, Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.stages.description import Description
from graphc_runtime.typing import Arrays


def encode(
    description: Description, rows: Arrays, preprocessing: Preprocessing, is_refit: bool
) -> dict[str, DataSplit]:
    """The data is encoded once, and the splits share the result."""
    data, weights, window = description.data, description.weights, preprocessing.window or 0
    if isinstance(data, Table):
        unexpected = Unexpected()
        whole = preprocessing.encode_table(data, description.timeline, unexpected, preprocessing.target_names)
        if is_refit:  # A first fit names its wild cells in the summary, and expects rare categories in held-out rows.
            warn(data.source, Counter(), unexpected)
    else:
        whole = preprocessing.encode_arrays(data, targets=True)
        if len(rows) == 1 and weights is None and len(rows["train"]) == len(whole):
            return {"train": whole}
    whole = replace(whole, weights=None if weights is None else weights[window:])
    return {name: replace(whole, rows=part - window if window else part) for name, part in rows.items()}
