"""The compiled programs of a model: prediction, evaluation, gradients and the training step.

single.py traces and caches them for one set of weights, and ensemble.py for the mean of several. overflow.py adds
checks for NaN and infinity to a program, and masks.py finds the padding in outputs that are sequences.
"""

from graphc.programs.single import Outputs, Programs, feed, training_feed, unscaled

__all__ = ["Outputs", "Programs", "feed", "training_feed", "unscaled"]
