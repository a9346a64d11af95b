"""Reads users' data, learns how to encode it, and writes predictions back in its own terms.

readers/ and sources.py turn files, frames and arrays into a Table or a Bundle. fit_table.py or fit_arrays.py
splits it and learns a Preprocessing: an encoding for each input and target. predictions.py streams data through that.
"""

from graphc_runtime.data.arrays import RowError, explain_non_finite, find_non_finite, first_non_finite, overflow_in
from graphc_runtime.data.dataset import Dataset, prepare
from graphc_runtime.data.encoders import PADDING, UNKNOWN_WORD, Category, Encoder, Number
from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.padding import real_part
from graphc_runtime.data.predictions import spread_key, write_predictions
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers.frames import is_frame
from graphc_runtime.data.series import in_time_order
from graphc_runtime.data.settings import Fold
from graphc_runtime.data.signature import DataSplit, InputSignature, OutputSignature, Signature
from graphc_runtime.data.sources import open_new
from graphc_runtime.data.table import Table, as_text
from graphc_runtime.data.targets import TargetEncoding

__all__ = [
    "PADDING",
    "UNKNOWN_WORD",
    "Category",
    "DataSplit",
    "Dataset",
    "Encoder",
    "Fold",
    "InputEncoding",
    "InputSignature",
    "Number",
    "OutputSignature",
    "Preprocessing",
    "RowError",
    "Signature",
    "Table",
    "TargetEncoding",
    "as_text",
    "explain_non_finite",
    "find_non_finite",
    "first_non_finite",
    "in_time_order",
    "is_frame",
    "open_new",
    "overflow_in",
    "prepare",
    "real_part",
    "spread_key",
    "write_predictions",
]
