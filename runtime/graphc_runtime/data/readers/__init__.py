"""Turns files, frames and arrays into a `Table` or `NamedArrays`.

sources.py is the way in. For a file it asks formats.py, which picks one reader:

delimited.py    CSV and its relatives. sniffing.py finds their dialect and header, and records.py follows their quotes
workbook.py     a sheet of a workbook, by way of delimited.py
parquet.py      Parquet
array_files.py  .npy, .npz and IDX

frames.py reads pandas and Polars frames. The readers share opening.py, arrow.py and read_options.py.
"""

from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.sources import DataSource, TableSource, open_source

__all__ = ["DataSource", "ReadOptions", "TableSource", "open_source"]
