"""The back end for CPUs. `pipeline` lists its passes, and `tuning` holds the numbers that were fitted to timings.

chunks/     cuts the batch into chunks of rows that fit the cache, and weights into parts that threads own
tile/       gives each kernel its loops: vectors, register tiles, packing, and division among threads
plan/       lays out buffers, orders the kernels, and places them in memory
verify/     proves the finished plan
emit/       writes the plan as a Numba module
language/   what that module's kernels are written in; it emits LLVM IR
threads/    the native code that starts and synchronises threads
"""
