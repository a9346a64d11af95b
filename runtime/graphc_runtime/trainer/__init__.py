"""The training loop, which knows nothing of specs or of the compiler.

loop.py takes the steps and reports each event to a list of handlers, and epoch_log.py holds the scores. The handlers
are in handlers.py (validation, early stopping, callbacks), divergence.py, batch_norm.py and checkpoints.py.
shards.py divides each batch among the processes of a distributed run.
"""
