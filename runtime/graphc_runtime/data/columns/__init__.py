"""Works out what a table's columns hold, and encodes them as a model's inputs.

Describing columns:
types.py        what a column holds, and whether it is worth using
conversions.py  makes plain numbers of dates (dates.py) and of amounts with a unit (units.py)
centuries.py    the century of a two-digit year. time_words.py has the names of months and of columns of time
features.py     decides which columns feed which input, and fits an encoder to each

Encoding them:
numeric.py, categorical.py, text.py, calendar.py    the encoders. Each is fitted on training rows only
inputs.py       `InputEncoding`: an input's encoders side by side, or else the scaling of an array
scaling.py      the offset and scale of numbers, for inputs and targets alike
outliers.py     wild cells and long tails, for the robust scaling
notices.py      warns of cells that are unlike those of training
"""

from graphc_runtime.data.columns.calendar import Calendar
from graphc_runtime.data.columns.categorical import Category
from graphc_runtime.data.columns.inputs import Encoder, InputEncoding
from graphc_runtime.data.columns.notices import Unexpected, warn
from graphc_runtime.data.columns.numeric import MissingFlag, Number
from graphc_runtime.data.columns.text import Words

__all__ = ["Calendar", "Category", "Encoder", "InputEncoding", "MissingFlag", "Number", "Unexpected", "Words", "warn"]
