"""A differential fuzzer: random networks as machine code, against the float64 interpreter. `make fuzz` runs it."""
