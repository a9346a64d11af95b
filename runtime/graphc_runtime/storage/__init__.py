"""The file format of models, checkpoints and a sweep's trials.

model_file.py reads and writes it, and large_headers.py handles the rare file that outgrows a safetensors header.
"""
