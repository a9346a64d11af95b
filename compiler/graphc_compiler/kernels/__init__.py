"""The second IR: kernels, each a set of loops around straight-line scalar code that loads and stores buffers.

`indexing`, `buffers`, `instructions` and `kernel` define it. `lower` makes it from the tensor IR, and `fuse` merges
kernels. Nothing here knows a processor: a pass that needs a limit takes it as an argument.
"""
