"""Bounds that turn a runaway spec into a message. Each sits well above real use."""

FILE_BYTES = 8_000_000
VALUES = 150_000
"""Scalars, lists and maps, counting each use of an alias or a variable in full."""
DEPTH = 48
"""Lists and maps within one another, and blocks within blocks."""
NODES = 20_000
NAME_LENGTH = 200
RANK = 12
SIZE = 2**31 - 1
"""Any whole number; the values in one example of a node's result; the parameters of a model."""
