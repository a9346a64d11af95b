"""Makes and checks the arrays that hold a model's weights."""

import math

import numpy as np

from graphc_compiler.network import Network
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.program import Element
from graphc_runtime.execution.store import Store
from graphc_runtime.system.resources import require_memory
from graphc_runtime.typing import Arrays


def draw_weights(network: Network, seed: int) -> Store:
    """The initial weights. A network too large for memory is refused before any time goes into drawing."""
    sizes = [math.prod(weight.tensor.shape) for weight in network.shape_trace.weights.values()]
    # Each weight is drawn in float64 and kept in float32, and then they are all copied to the store.
    stored, drawn = Element.FLOAT32.size * sum(sizes), np.float64().itemsize * max(sizes, default=0)
    peak = stored + max(stored, drawn)
    require_memory(peak, f"drawing the model's {sum(sizes):,} parameters", "use smaller layers")
    return Store.of(network.initial_weights(seed))


def require_finite(weights: Arrays, failure: str) -> None:
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise GraphcError(f"{failure}: `{name}` holds NaN or infinity")
