"""A layer that cannot take its input says why."""

import re

import pytest

from graphc_compiler.spec import parse_spec
from graphc_runtime.errors import GraphcError


@pytest.mark.parametrize(
    ("shape", "node", "message"),
    [
        ([784], {"conv": 8}, "needs 1 to 3 spatial axes"),
        ([784], "global_avg_pool", "needs 1 to 3 spatial axes"),
        ([28, 28], {"conv": {"filters": 8, "kernel_size": [3, 3]}}, "the last axis is always the channels"),
        ([4, 4, 1], {"conv": {"filters": 8, "dilation": 2}}, "a window of 5 x 5 does not fit in an input of 4 x 4"),
        ([4, 4, 3], {"conv": {"filters": 8, "groups": 2}}, "2 groups must divide both the 3 channels"),
        ([2, 1], {"conv_transpose": {"filters": 8, "padding": 5}}, "`padding` crops away all"),
        ([4, 4, 3], {"max_pool": {"padding": 2}}, "`padding` must be less than `kernel_size`"),
        ([4, 6], {"group_norm": 4}, "4 groups do not divide 6 channels"),
        ([4, 1], "layer_norm", "would standardize each value alone"),
        ([1, 4], "instance_norm", "would standardize each value alone"),
        ([4], {"group_norm": 4}, "would standardize each value alone"),
        ([4, 6], {"attention": 4}, "4 heads do not divide 6 features"),
        ([6], {"lstm": 4}, "return_sequences: true"),
        ([4, 6], {"transpose": [0, 1]}, "the batch is axis 0"),
        ([6], {"split": {"pieces": 4, "index": 0}}, "into 4 equal pieces"),
        ([6], {"split": {"pieces": [1, 2], "index": 0}}, "into pieces of [1, 2]"),
        ([6], {"split": {"pieces": 2, "index": 2}}, "numbered 0 to 1"),
        ([4, 6], {"pad": [1, 2]}, "write it as in [[1, 2]]"),
        ([4, 6], {"resize": 10**9 + 1}, "past the limit"),
    ],
)
def test_message(shape, node, message):
    with pytest.raises(GraphcError, match=re.escape(message)):
        parse_spec({"nodes": [{"input": {"shape": shape}}, node]}, "test")
