"""Translates the tensor IR to XLA, through JAX. Importing any of its modules needs the `jax` package.

`primitives` is the table from each primitive to XLA's operations, with `indexing` for views. `translation` walks a
function and its loops, and `programs` makes one batch, or a loop of training steps, of the result.
"""
