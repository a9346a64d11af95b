"""The language that generated kernels, and the code that runs them, are written in.

A function in it reads as scalar Python. It is run once, on symbolic values, and each operation that it performs emits
LLVM IR: `vectors` and `tiles` become real loops, and a plain `for` over one of their tiles is unrolled into registers.
"""
