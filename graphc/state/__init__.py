"""What a model is made of, and how that is stored.

model_state.py holds the spec, the weights and the data's encodings as one value. data_shapes.py matches the network to
its data, weights.py makes the arrays, and params.py shows them to users. serialization.py turns a state into the
contents of a file or a pickle and back, and old_pickles.py converts the pickles of version 0.1.0. typical.py
records what is typical of the training rows.
"""

from graphc.state.model_state import ModelState

__all__ = ["ModelState"]
