"""Random dense networks, which nobody has tuned for."""

import itertools
import math
import random
from typing import Any

from benchmarks.cases import Case

ACTIVATIONS = (  # noqa: SIM905
    "linear relu relu6 leaky_relu elu celu selu gelu silu mish sigmoid log_sigmoid hard_sigmoid hard_silu tanh "
    "hard_tanh softplus softsign exp softmax log_softmax log_sumexp"
).split()
LOSSES = {"mse": "mean_squared_error", "cross-entropy": "categorical_cross_entropy"}


def draw(seed: int, count: int = 30) -> list[Case]:
    dice = random.Random(seed)
    activations = itertools.cycle(dice.sample(ACTIVATIONS, len(ACTIVATIONS)))

    def up_to(most: int) -> int:
        return round(most ** dice.random())

    cases = []
    for number in range(count):
        # Early in a network `exp` sees small values, and so stays finite.
        hidden = sorted(itertools.islice(activations, number % 4), key=lambda name: name != "exp")
        widths, batch = [up_to(1500) for _ in range(len(hidden) + 2)], up_to(4096)
        loss, optimizer = dice.choice(list(LOSSES)) if widths[-1] > 1 else "mse", dice.choice(["sgd", "adam"])

        nodes: list[Any] = [{"input": {"name": "x", "shape": widths[:1]}}]
        nodes += [{"dense": {"units": n, "activation": name}} for n, name in zip(widths[1:-1], hidden, strict=True)]
        nodes += [{"dense": widths[-1]}]
        rate = 1e-3 / max(widths) if optimizer == "sgd" else 1e-4
        train = {"loss": LOSSES[loss], "optimizer": {optimizer: rate}, "batch_size": batch}
        about = ", ".join(["-".join(map(str, widths)), *hidden, loss, optimizer, f"batch {batch}"])
        cases.append(Case(f"r{number:02}", batch * _steps(widths, batch), nodes, train, about=about))
    return cases


def _steps(widths: list[int], batch: int) -> int:
    """Enough for an epoch's own cost to vanish, and few enough for a slow peer."""
    parameters = sum(map(math.prod, itertools.pairwise(widths)))
    work = parameters * (batch + 16) + 100 * batch * sum(widths)
    return max(2, min(1000, 400_000_000 // work))
