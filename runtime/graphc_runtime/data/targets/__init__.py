"""What a model's outputs should predict.

encoding.py   `TargetEncoding`: how data becomes a target, and how an output becomes labels or quantities again
inference.py  works out a target's task, shape and classes from its values
padding.py    ignores the padded steps of a target that is a sequence
wild.py       tells a slip in a target from a rare, large value
decoding.py   lays out an output as columns of predictions
"""

from graphc_runtime.data.targets.encoding import TargetEncoding
from graphc_runtime.data.targets.padding import real_part, without_padding

__all__ = ["TargetEncoding", "real_part", "without_padding"]
