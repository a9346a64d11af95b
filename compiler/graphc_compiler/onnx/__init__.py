"""Translates a network to ONNX. Importing it needs the `onnx` package.

Every primitive of the IR has a translation, so every layer has one, users' own included. Where ONNX has an operator
for a whole layer, that takes the place of the layer's primitives.

`graph` collects ONNX nodes. `layer_operators` and `recurrent_operators` replace layers while the network is traced.
`translation` then converts the traced tensors, with `indexing` for views and products.
"""

from graphc_compiler.onnx.graph import operator
from graphc_compiler.onnx.layer_operators import apply_layer
from graphc_compiler.onnx.translation import IR_VERSION, to_onnx

__all__ = ["IR_VERSION", "apply_layer", "operator", "to_onnx"]
