"""Translates a network to ONNX. Importing it needs the `onnx` package.

Every primitive of the IR has a translation, so every layer has one, users' own included. Where ONNX has an operator
for a whole layer, that takes the place of the layer's primitives.
"""

from graphc_compiler.onnx.graph import operator
from graphc_compiler.onnx.layers import apply_layer
from graphc_compiler.onnx.translation import IR_VERSION, to_onnx

__all__ = ["IR_VERSION", "apply_layer", "operator", "to_onnx"]
