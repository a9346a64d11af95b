"""Works out what a table's columns hold, and encodes them as a model's inputs.

Describing columns:
types.py        whether a column holds numbers, and whether it is worth using
dates.py        reads dates and times
series.py       puts the rows of a series in order, and fills its gaps
features.py     decides which columns feed which input, and fits an encoder to each

Encoding them:
numeric.py, categorical.py, text.py    one encoder each. Every encoder is fitted on training rows only
inputs.py       `InputEncoding`: an input's encoders side by side, or else the scaling of an array
scaling.py      the offset and scale of numbers, for inputs and targets alike
notices.py      warns of cells that are unlike those of training
"""

from graphc_runtime.data.columns.categorical import Category
from graphc_runtime.data.columns.inputs import Encoder, InputEncoding
from graphc_runtime.data.columns.notices import Unexpected, warn
from graphc_runtime.data.columns.numeric import Number
from graphc_runtime.data.columns.text import Words

__all__ = ["Category", "Encoder", "InputEncoding", "Number", "Unexpected", "Words", "warn"]
