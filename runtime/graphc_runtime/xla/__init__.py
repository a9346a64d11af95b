"""Runs on XLA's devices. Importing any of its modules needs the `jax` package.

`devices` finds them and knows their memory, and `residence` keeps weights and data there while a run lasts.
"""
