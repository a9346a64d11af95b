"""From a plan to a Numba module, and from that module to object code.

`module_source` writes the module, with a function from `kernel_source` for each loop nest. The module imports
`prelude`. Running it builds its kernels as LLVM IR, and `numba_bridge` compiles the functions that call them.
"""
