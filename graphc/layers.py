"""The layers, and what it takes to define another layer or a loss."""

from typing import TYPE_CHECKING

from graphc_compiler.definition import option as option
from graphc_compiler.ir import Tensor as Tensor
from graphc_compiler.layers.activations import activation as activation
from graphc_compiler.layers.scope import Initializer as Initializer
from graphc_compiler.layers.scope import Layer as Layer
from graphc_compiler.layers.scope import LayerError as LayerError
from graphc_compiler.layers.scope import Scope as Scope
from graphc_compiler.layers.scope import layer as layer
from graphc_compiler.objective import Pair as Pair
from graphc_compiler.objective import loss as loss
from graphc_compiler.spec.builder import Activation as Activation
from graphc_compiler.spec.builder import Block as Block
from graphc_compiler.spec.builder import block as block

if TYPE_CHECKING:
    from graphc_compiler.layers.catalog import *  # noqa: F403
else:
    globals().update(layer.built_in)
    __all__ = [name for name in dir() if not name.startswith("_") and name != "TYPE_CHECKING"]
