"""Turns a spec into machine code."""
