"""Reads users' data, learns how to encode it, and writes predictions back in the data's own terms.

There are three ways in. `survey.survey` looks a table over for `init`, `pipeline.prepare` makes the splits to train on,
and `predictions.write_predictions` streams new data through a trained model. Each part uses only those beneath it.

summary.py, csv_writer.py, forecasts.py  what those print and write
outputs.py        a model's outputs as titled columns
stages/           the steps of `prepare`: read, describe, split, fit, encode
preprocessing.py  all that was learned from the training data, which is saved with the model
migration.py      brings that of an earlier format up to date
splits/           which rows train, and which are held out
series/           rows in time
row_weights.py    how much each row counts
targets/          how data becomes an output's target, and back
columns/          what a table's columns hold, and how they become inputs
datasets.py       the data sets that a spec can name
readers/          files and frames, into containers
containers/       tables and arrays in memory
settings.py, signature.py  the spec's `data` section, and what the model asks of its data
"""

from graphc_runtime.data.columns import Calendar, Category, Encoder, InputEncoding, MissingFlag, Number, Words
from graphc_runtime.data.columns.text import PADDING, UNKNOWN_WORD
from graphc_runtime.data.containers import DataSplit, RowError, Table, as_text, first_non_finite, overflow_in
from graphc_runtime.data.containers.encoded import explain_non_finite, find_non_finite
from graphc_runtime.data.datasets import open_new
from graphc_runtime.data.migration import as_version_1
from graphc_runtime.data.outputs import spread_key
from graphc_runtime.data.pipeline import Dataset, prepare
from graphc_runtime.data.predictions import write_predictions
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers.frames import is_frame
from graphc_runtime.data.settings import Fold
from graphc_runtime.data.signature import InputSignature, OutputSignature, Signature
from graphc_runtime.data.splits.seen import SeenRows, UnrecordedRows
from graphc_runtime.data.targets import TargetEncoding, real_part

__all__ = [
    "PADDING",
    "UNKNOWN_WORD",
    "Calendar",
    "Category",
    "DataSplit",
    "Dataset",
    "Encoder",
    "Fold",
    "InputEncoding",
    "InputSignature",
    "MissingFlag",
    "Number",
    "OutputSignature",
    "Preprocessing",
    "RowError",
    "SeenRows",
    "Signature",
    "Table",
    "TargetEncoding",
    "UnrecordedRows",
    "Words",
    "as_text",
    "as_version_1",
    "explain_non_finite",
    "find_non_finite",
    "first_non_finite",
    "is_frame",
    "open_new",
    "overflow_in",
    "prepare",
    "real_part",
    "spread_key",
    "write_predictions",
]
