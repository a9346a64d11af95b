"""The format of model files and checkpoints."""
