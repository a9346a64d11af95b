"""Makes and checks the arrays that hold a model's weights."""

import math

import numpy as np

from graphc_compiler.network import Network
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.system.resources import require_memory
from graphc_runtime.typing import Arrays


def draw_weights(network: Network, seed: int) -> Store:
    """The initial weights. A network too large for memory is refused before any time goes into drawing."""
    sizes = [math.prod(weight.tensor.shape) for weight in network.shape_trace.weights.values()]
    # Each weight is drawn in float64 and kept in float32, and then they are all copied to the store.
    peak = 4 * sum(sizes) + max(4 * sum(sizes), 8 * max(sizes, default=0))
    require_memory(peak, f"drawing the model's {sum(sizes):,} parameters", "use smaller layers")
    return store_of(network.initial_weights(seed))


def store_of(arrays: Arrays) -> Store:
    """A copy of the arrays."""
    store = Store({name: array.shape for name, array in arrays.items()})
    for name, array in arrays.items():
        store[name][...] = array
    return store


def require_finite(weights: Arrays, failure: str) -> None:
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise GraphcError(f"{failure}: `{name}` holds NaN or infinity")
