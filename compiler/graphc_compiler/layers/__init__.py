"""Layers. Each is one class: its fields are its options, and its `forward` is traced into the tensor IR.

`base` defines Layer, and `scope` what a layer may ask for while it is traced. `initializers`, `sequences`, `ragged` and
`windows` are helpers. Every other file holds one family of layers, and `catalog` imports them all.
"""
