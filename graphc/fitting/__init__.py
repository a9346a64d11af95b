"""One run of training. fitting.py plans it and hands it to the runtime's loop; the rest serve that."""
