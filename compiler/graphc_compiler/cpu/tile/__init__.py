"""Gives each kernel its loops.

A tile is the block of results that one iteration keeps in registers. `problem` describes a kernel by its strides,
`search` finds the tile that `cost_model` prices lowest, and `tiling` builds a `loop_nest` around it, with the help of
`parallel` and `packing`.
"""
