"""Layers, each defined once: its fields are its options, and its `forward` is traced for the rest."""
