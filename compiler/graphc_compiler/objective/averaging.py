"""Makes a training step keep a running average of the weights, which is then the model."""

from collections.abc import Mapping

from graphc_compiler.ir import Function, Origin, Tensor, placeholder, step_number, to_float, tracing
from graphc_compiler.ir.leaves import Placeholder
from graphc_compiler.ir.rewrites.substitution import substitute
from graphc_compiler.layers.scope import Weight
from graphc_compiler.objective.transforms import Moment

_RECENCY = 4
"""A step counts in proportion to its number to the power of one less, so the average spans the last quarter or so."""


def lead_name(weight: str) -> str:
    return f"{weight}.lead"


def lead_moments(weights: Mapping[str, Weight]) -> dict[str, Moment]:
    """How far each weight that the optimizer moves is ahead of its average."""
    return {lead_name(name): Moment(weight.tensor.shape, 0.0) for name, weight in weights.items() if weight.trainable}


def averaging(function: Function, weights: Mapping[str, Weight]) -> Function:
    """The stored weights become the averages. The step still reads and moves each average plus its lead."""
    trained = {name: weight for name, weight in weights.items() if weight.trainable}
    leads = {name: placeholder("moment", lead_name(name), weight.tensor.shape) for name, weight in trained.items()}
    moving = {}
    for name, weight in trained.items():
        with tracing(Origin(weight.node)):
            moving[name] = weight.tensor + leads[name]

    def stand_in(given: Placeholder) -> Tensor | None:
        return moving.get(given.name) if given.role == "weight" else None

    new = substitute(function.tensors(), stand_in)
    updates = {old: new[value] for old, value in function.updates.items()}
    with tracing(Origin("optimizer", "update")):
        share = _RECENCY / (to_float(step_number()) + _RECENCY)
    for name, weight in trained.items():
        if weight.tensor in updates:
            with tracing(Origin(weight.node, "update")):
                lead = updates[weight.tensor] - weight.tensor
                updates |= {weight.tensor: weight.tensor + lead * share, leads[name]: lead * (1 - share)}
    outputs, totals = ({name: new[x] for name, x in each.items()} for each in (function.outputs, function.totals))
    return Function(outputs, totals, updates)
