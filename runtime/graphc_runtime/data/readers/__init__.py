"""Turns files, frames and arrays into a `Table` or `NamedArrays`.

sources.py is the way in. For a file it asks formats.py, which picks one reader:

delimited.py     CSV and its relatives. sniffing.py and delimiters.py find their layout, records.py follows their
                 quotes, ragged.py evens out their rows, and arrow_csv.py parses them. aligned.py is for fixed widths
workbook.py      a sheet of a workbook. xlsx.py finds its merged cells and formulas
json_records.py  JSON Lines, and arrays of records
arff.py          Weka's ARFF
parquet.py       Parquet
array_files.py   .npy, .npz and IDX

frames.py reads tables that are in memory. The readers share opening.py and decoding.py for a file's bytes, headers.py
for its names, columns.py and arrow.py for its values, and read_options.py.
"""

from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.data.readers.sources import DataSource, TableSource, open_source

__all__ = ["DataSource", "ReadOptions", "TableSource", "open_source"]
