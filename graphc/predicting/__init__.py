"""The work of `graphc predict`: output_paths.py chooses the files to write, and predictor.py fills them."""
