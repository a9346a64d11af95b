"""Draws a whole case from a seed: a network, its losses and optimizer, its rows, and a processor."""

from dataclasses import fields
from typing import Any

from fuzz.case import TASKS, Case, Task
from fuzz.networks import Budget, Network
from fuzz.own_layers import own_layers
from fuzz.sizes import Sizes
from graphc_compiler.cpu.target import KIB, VECTORS
from graphc_compiler.cpu.tuning import Thresholds
from graphc_compiler.definition import options_of
from graphc_compiler.objective import Loss, loss, metric, optimizer

WIDEST, MOST_ROWS, MOST_ROWS_IN_FULL, DEEPEST = 8192, 4096, 20_000, 200

_TO_RUN = Budget(values=3e6, multiplications=1.5e9, weights=6e6)
"""For all the rows of a batch: about what the interpreter does in a second."""
_TO_PLAN = Budget(values=2e8, multiplications=1e12, weights=1e8)

_OPTIMIZER_OPTIONS = {"momentum": 0.9, "weight_decay": 0.01, "centered": True, "initial_accumulator_value": 0.1}
_LOSS_OPTIONS: dict[str, list[Any]] = {
    "label_smoothing": [0.0, 0.0, 0.1],
    "quantiles": [[0.8], [0.1, 0.9], [0.05, 0.25, 0.5, 0.9]],
    "power": [1.1, 1.5, 1.9],
}
_ENDINGS = {
    "softmax": [None, "softmax", "log_softmax"],
    "sigmoid": [None, "sigmoid"],
    "values": [None, None, None, "sigmoid", "tanh"],
}


@own_layers()
def draw_case(seed: int, *, to_plan: bool = False) -> Case:
    """A case that is only planned may be far larger, and has one task."""
    draw = Sizes(f"{seed} {to_plan}")
    shrunk, is_full = draw.chance(0.5), draw.chance(0.2)
    widest = draw.choice([40, 140] if shrunk else [140, 1100, WIDEST, WIDEST])
    rows = draw.size(300 if shrunk else MOST_ROWS_IN_FULL if is_full else MOST_ROWS)
    whole = _TO_PLAN if to_plan else _TO_RUN
    share = rows * (10 if shrunk else 1)
    network = Network(draw, widest, Budget(whole.values / share, whole.multiplications / share, whole.weights))

    network.add_input()
    for _ in range(draw.choice([1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 6])):
        network.grow()
    if draw.chance(0.005):
        network.deepen(draw.choice([draw.size(DEEPEST, 12), DEEPEST]) - 4)
    if draw.chance(0.05):
        network.join_new_input()
    sources = [network.last, *[draw.choice(network.real_valued())] * draw.chance(0.08)]
    losses = dict(_add_head(draw, network, source) for source in sources)
    rows = max(rows, 2) if any("batch_norm" in node for node in network.nodes) else rows
    return Case(
        seed,
        network.nodes,
        list(losses),
        {"losses": losses, "batch_size": "full" if is_full else rows, **_descent(draw)},
        rows,
        rows_to_predict=draw.choice([1, draw.size(min(rows, 32)), draw.size(rows), rows]),
        data=draw.choice(["dense", "dense", "sparse", "bytes"]),
        labels=draw.chance(0.8),
        tasks=[draw.choice([*TASKS, "train"])] if to_plan else _tasks_to_run(draw),
        vectors=draw.choice([*VECTORS, "avx2", "avx512"]),
        **(_shrunk_processor(draw) if shrunk else _real_processor(draw)),
    )


def _tasks_to_run(draw: Sizes) -> list[Task]:
    """Each costs a compilation. Training checks the gradients too, so their own program is compiled less often."""
    return list(TASKS) if draw.chance(0.2) else ["predict", "train"]


def _add_head(draw: Sizes, network: Network, source: str) -> tuple[str, dict[str, Any]]:
    """An output's name, and its entry under `losses`."""
    network.last = source
    if draw.chance(0.8):
        network.flatten()
    definition = draw.choice(list(loss.built_in.values()))
    options = {key: draw.choice(values) for key, values in _LOSS_OPTIONS.items() if key in options_of(definition)}
    chosen: Loss = definition(**options)
    count = len(chosen.estimates) or 1
    fewest = 2 if chosen.expects in ("softmax", "ranking") else count
    units = 2 if chosen.expects == "ranking" else draw.size(draw.choice([12, 12, network.widest]), fewest)
    units -= units % count
    if not network.add("dense", {"units": units}):
        network.insist("dense", {"units": (units := fewest)})
    if ending := "softplus" if chosen.kind == "poisson" else draw.choice(_ENDINGS.get(chosen.expects, [None])):
        network.insist(ending, {})
    suited = [
        kind for kind, cls in metric.kinds.items() if cls in metric.built_in.values() and cls().task == chosen.task
    ]
    if units == 1 or chosen.expects != "softmax":
        suited = [kind for kind in suited if kind != "top_k_accuracy"]
    metrics = draw.sample(suited, draw.choice([0, 1, 1, 2]))
    return network.last, {"loss": {chosen.kind: options}, "metrics": metrics, "weight": draw.choice([1, 1, 0.3])}


def _descent(draw: Sizes) -> dict[str, Any]:
    kind = "sgd" if draw.chance(0.3) else draw.choice(list(optimizer.built_in.values()))().kind
    known = options_of(optimizer.kinds[kind])
    options: dict[str, Any] = {key: x for key, x in _OPTIMIZER_OPTIONS.items() if key in known and draw.chance(0.3)}
    if "nesterov" in known and "momentum" in options:
        options["nesterov"] = draw.chance(0.5)
    if "epsilon" in known:  # with a tiny one, the sign of a gradient's rounding error decides a whole step
        options["epsilon"] = 0.01
    clips = {name: 0.05 for name in ("clip_norm", "clip_value") if draw.chance(0.08)}
    return {"optimizer": {kind: options}, "average": draw.chance(0.15), **clips}


def _real_processor(draw: Sizes) -> dict[str, Any]:
    return {"l1": draw.choice([32, 48, 64]) * KIB, "l2": draw.choice([256, 512, 1024, 1024, 2048]) * KIB}


def _shrunk_processor(draw: Sizes) -> dict[str, Any]:
    """Tiny caches and low thresholds, so that a small network takes the paths of a large one."""
    thresholds = {
        each.name: max(int(getattr(Thresholds, each.name) / draw.choice([1, 4, 30, 1000, 10**6])), 1)
        for each in fields(Thresholds)
    }
    thresholds["longest_body"] = draw.choice([30, 160, 160])
    thresholds["longest_chunk"] = draw.choice([3, 8, 16, 32, 128, 256])
    thresholds["most_slots"] = draw.choice([2, 4, 64, 64])
    thresholds["longest_sum"] = draw.choice([8, 64, 4096])
    thresholds["tile_seed"] = draw.randrange(1, 2**31) if draw.chance(0.7) else 0
    return {"l1": draw.choice([1, 8, 32]) * KIB, "l2": draw.choice([2, 16, 128]) * KIB, "thresholds": thresholds}
