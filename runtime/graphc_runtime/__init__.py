"""Runs compiled programs: data, the trainer loop, threads and model files."""
