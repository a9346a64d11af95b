"""Rows in time, and the windows that a model of a series reads.

clock.py       finds the columns that tell the time, and reads each row's instant
spacing.py     the step between rows, with its regular gaps, such as weekends
timeline.py    puts each series in order, and fills or breaks at its other gaps
panels.py      warns of a table that may hold several series
seasons.py     the length of a season, and its pattern within a window
forecaster.py  scales each window by its own level and season
examples.py    a forecaster's examples, and their division into parts
outlook.py     carries it past the end of each series
scores.py      its scores, beside the seasonal naive forecast's
intervals.py   the spread of its errors
"""

from graphc_runtime.data.series.clock import Instants, instants_of, refuse_mixed_series, time_columns
from graphc_runtime.data.series.examples import History
from graphc_runtime.data.series.forecaster import Forecaster
from graphc_runtime.data.series.panels import warn_of_panel
from graphc_runtime.data.series.spacing import Spacing
from graphc_runtime.data.series.timeline import Timeline, windows

__all__ = [
    "Forecaster",
    "History",
    "Instants",
    "Spacing",
    "Timeline",
    "instants_of",
    "refuse_mixed_series",
    "time_columns",
    "warn_of_panel",
    "windows",
]
