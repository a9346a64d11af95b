"""How the batch and the weights are divided, so that each piece fits a core's cache and threads can share the work."""
