"""What only training and scoring need may be missing where a saved model is used. These take its place."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from graphc_compiler.definition import Definition, Registry, Spelling
from graphc_compiler.diagnostics import Source
from graphc_compiler.objective import Loss, Metric, Optimizer, loss, metric, optimizer
from graphc_compiler.objective.schedules import Schedule, schedule
from graphc_compiler.spec.plugins import how_to_register
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted


@dataclass(frozen=True, eq=False)
class ModelFile(Source):
    """Every kind that it names existed when it was saved."""

    loss_expects: Mapping[str, str] = field(default_factory=dict)
    """By kind. It is all that prediction asks of a loss."""


class StandIn(Definition):
    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        noun = next(registry.noun for registry, stand_in in STAND_INS.items() if stand_in is type(self))
        raise GraphcError(
            f"this needs the {noun} {quoted(self.kind)}, which the model was trained with but is not defined here\n"
            f"help: {how_to_register(noun, self.kind)}\nhelp: or choose another {noun}"
        )


class _Loss(StandIn, Loss):
    forward = StandIn.refuse


class _Metric(StandIn, Metric):
    task = "regression"  # such metrics apply to any output
    measure = StandIn.refuse


class _Optimizer(StandIn, Optimizer):
    transform = StandIn.refuse


class _Schedule(StandIn, Schedule):
    factors = StandIn.refuse


STAND_INS: Mapping[Registry[Any], type[StandIn]] = {
    loss: _Loss,
    metric: _Metric,
    optimizer: _Optimizer,
    schedule: _Schedule,
}


def build_or_stand_in(registry: Registry[Any], spelling: Spelling, source: Source) -> Any:
    kind = spelling if isinstance(spelling, str) else next(iter(spelling))
    if kind in registry.kinds or not isinstance(source, ModelFile):
        return registry.build(spelling)
    stand_in = STAND_INS[registry]()
    vars(stand_in)["kind"] = kind
    if registry is loss:
        vars(stand_in)["expects"] = source.loss_expects.get(kind, Loss.expects)
    return stand_in
