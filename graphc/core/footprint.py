"""Refuses weights that cannot fit in memory, before time goes into drawing them."""

import math

from graphc_compiler.objective import Optimizer
from graphc_compiler.objective.transforms import moments_per_weight
from graphc_compiler.spec import Network
from graphc_runtime.system.resources import require_memory


def require_room_to_draw(network: Network) -> None:
    """Each weight is drawn in float64, kept in float32, and then copied to the store."""
    sizes = [math.prod(weight.tensor.shape) for weight in network.sketch.weights.values()]
    peak = 4 * sum(sizes) + max(4 * sum(sizes), 8 * max(sizes, default=0))
    require_memory(peak, f"drawing the model's {sum(sizes):,} parameters", "use smaller layers")


def require_room_to_train(network: Network, optimizer: Optimizer, *, has_weights: bool) -> None:
    """A run keeps the weights and the optimizer's moments, and a snapshot of both to go back to."""
    sizes = [(math.prod(weight.tensor.shape), weight.trainable) for weight in network.sketch.weights.values()]
    weights, trained = sum(size for size, _ in sizes), sum(size for size, trainable in sizes if trainable)
    values = (1 if has_weights else 2) * weights + 2 * trained * moments_per_weight(optimizer.transform())
    help = "use smaller layers, or an optimizer that keeps less, such as `sgd`"
    require_memory(4 * values, f"training {weights:,} parameters", help)
    if not has_weights:
        require_room_to_draw(network)
