"""Reads users' data, learns how to encode it, and writes predictions back in its own terms.

readers/ and sources.py turn files, frames and arrays into a Table or a Bundle. fit_table.py or fit_arrays.py
splits it and learns a Preprocessing: an encoding for each input and target. predictions.py streams data through that.
"""

from graphc_runtime.data.arrays import explain_non_finite
from graphc_runtime.data.dataset import Dataset, prepare
from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.predictions import write_predictions
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.request import Input, Output, Request, Split
from graphc_runtime.data.settings import Fold
from graphc_runtime.data.targets import TargetEncoding

__all__ = [
    "Dataset",
    "Fold",
    "Input",
    "InputEncoding",
    "Output",
    "Preprocessing",
    "Request",
    "Split",
    "TargetEncoding",
    "explain_non_finite",
    "prepare",
    "write_predictions",
]
