"""From a plan to a Numba module, and from that module to machine code.

`source.py` writes the module. Its kernels are in the language of `language.py`, which emits explicit vectors.
"""
