"""Every built-in layer. Importing a layer's module is what registers it, and a name here is a name in `graphc`."""

from graphc_compiler.layers.activations import (
    CELU,
    ELU,
    GELU,
    SELU,
    Activation,
    Exp,
    HardSigmoid,
    HardSiLU,
    HardTanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    LogSumExp,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Softsign,
    Tanh,
)
from graphc_compiler.layers.dense import Dense
from graphc_compiler.layers.dropout import Dropout
from graphc_compiler.layers.inputs import Input
from graphc_compiler.layers.merging import Add, Concatenate, Multiply, Subtract
from graphc_compiler.layers.shaping import Flatten, Reshape

# ruff: noqa: F401
