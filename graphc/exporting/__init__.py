"""A model for other runtimes: onnx_file.py writes it, and scaling.py puts the encoding of its numbers inside."""
