"""The bounds of a quantity's prediction."""

import math

from graphc.programs import Outputs
from graphc.state import ModelState
from graphc.state.typical import recorded
from graphc_runtime.data.targets.intervals import Residuals
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array


def bounds_of(state: ModelState, outputs: Outputs, coverage: float) -> dict[str, tuple[Array, Array]]:
    """For each output that is a quantity, in its own units. `outputs` are in the network's."""
    bounds = {}
    for name, target in state.programs.preprocessing.targets.items():
        if target.task != "regression":
            continue
        if (saved := recorded(state.provenance, "errors", name)) is None:
            raise GraphcError(
                f"an interval comes from the errors on held-out rows, and this model has none for `{name}`\n"
                f"help: train it with `data.validation`; an output can have at most {Residuals.MOST_UNITS} values"
            )
        lower, upper = Residuals.from_json(saved, math.prod(target.shape)).bounds(target.point(outputs[name]), coverage)
        bounds[name] = target.decode(lower), target.decode(upper)
    if not bounds:
        raise GraphcError("an interval is for a quantity, but this model predicts classes, which have probabilities")
    return bounds
