"""Imports every module of built-in layers. That registers the layers, so that specs and `graphc` can name them."""

# ruff: noqa: F403
from graphc_compiler.layers.activations import *
from graphc_compiler.layers.attention import *
from graphc_compiler.layers.bilinear import *
from graphc_compiler.layers.convolution import *
from graphc_compiler.layers.dense import *
from graphc_compiler.layers.dropout import *
from graphc_compiler.layers.embedding import *
from graphc_compiler.layers.inputs import *
from graphc_compiler.layers.merging import *
from graphc_compiler.layers.normalization import *
from graphc_compiler.layers.pooling import *
from graphc_compiler.layers.recurrent import *
from graphc_compiler.layers.resampling import *
from graphc_compiler.layers.shaping import *
from graphc_compiler.layers.tabular import *
