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
from graphc_compiler.layers.attention import Attention
from graphc_compiler.layers.bilinear import Bilinear
from graphc_compiler.layers.convolution import Conv, ConvTranspose
from graphc_compiler.layers.dense import Dense
from graphc_compiler.layers.dropout import AlphaDropout, Dropout, SpatialDropout
from graphc_compiler.layers.embedding import Embedding, PositionalEmbedding
from graphc_compiler.layers.inputs import Input
from graphc_compiler.layers.merging import Add, Concatenate, Multiply, Subtract
from graphc_compiler.layers.normalization import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, RMSNorm
from graphc_compiler.layers.pooling import AvgPool, GlobalAvgPool, GlobalMaxPool, MaxPool
from graphc_compiler.layers.recurrent import GRU, LSTM
from graphc_compiler.layers.resampling import AdaptiveAvgPool, AdaptiveMaxPool, Resize
from graphc_compiler.layers.shaping import Flatten, Pad, Reshape, Split, Transpose

# ruff: noqa: F401
# mypy: implicit-reexport
