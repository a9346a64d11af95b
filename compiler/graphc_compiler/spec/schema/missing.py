"""Lets a saved model predict where the user's own loss, metric, optimizer or schedule is not defined."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from graphc_compiler.definition import Config, Definition, Registry, is_built_in
from graphc_compiler.diagnostics import SourceFile
from graphc_compiler.objective import Loss, Metric, Optimizer, loss, metric, optimizer
from graphc_compiler.objective.schedules import Schedule, schedule
from graphc_compiler.spec.schema.plugins import how_to_register
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted


@dataclass(frozen=True, eq=False)
class ModelFile(SourceFile):
    """A saved model, as the source of a spec. A kind that is unknown here is missing, and not misspelled."""

    loss_expects: Mapping[str, str] = field(default_factory=dict)
    """The `expects` of each loss, by kind, which is all that prediction needs of a loss."""
    own_kinds: frozenset[str] = frozenset()
    """Names that meant a user's own definitions, although graphc has definitions of those names."""

    def lacks(self, registry: Registry[Any], kind: str) -> bool:
        return kind not in registry.kinds or (kind in self.own_kinds and is_built_in(registry.kinds[kind]))


class Missing(Definition):
    """Takes the place of a definition that is missing, and fails only when it is used."""

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        noun = next(registry.noun for registry, missing in MAY_BE_MISSING.items() if missing is type(self))
        raise GraphcError(
            f"this needs the {noun} {quoted(self.kind)}, which the model was trained with but is not defined here\n"
            f"help: {how_to_register(noun, self.kind)}\nhelp: or choose another {noun}"
        )


class _MissingLoss(Missing, Loss):
    forward = Missing.refuse


class _MissingMetric(Missing, Metric):
    task = "regression"  # such metrics apply to any output
    measure = Missing.refuse


class _MissingOptimizer(Missing, Optimizer):
    transform = Missing.refuse


class _MissingSchedule(Missing, Schedule):
    factors = Missing.refuse


MAY_BE_MISSING: Mapping[Registry[Any], type[Missing]] = {
    loss: _MissingLoss,
    metric: _MissingMetric,
    optimizer: _MissingOptimizer,
    schedule: _MissingSchedule,
}


def build_or_missing(registry: Registry[Any], config: Config, source: SourceFile) -> Any:
    kind = config if isinstance(config, str) else next(iter(config))
    if not (isinstance(source, ModelFile) and source.lacks(registry, kind)):
        return registry.build(config)
    missing = MAY_BE_MISSING[registry]()
    vars(missing)["kind"] = kind
    if registry is loss:
        vars(missing)["expects"] = source.loss_expects.get(kind, Loss.expects)
    return missing
