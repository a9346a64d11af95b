"""The head of one output: its supervision, with the loss that trains it and the metrics that score it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective.losses import Loss, Quantile
from graphc_compiler.objective.metrics import Metric
from graphc_compiler.objective.pair import Pair
from graphc_compiler.objective.supervision import Expectation, Supervision, split_estimates
from graphc_compiler.objective.weighting import Weighting
from graphc_runtime.errors import GraphcError
from graphc_runtime.estimates import Estimates


@dataclass(frozen=True, eq=False)
class Head(Supervision):
    loss: Loss
    metrics: Sequence[Metric] = ()
    weight: float = 1.0
    """The factor of this output's loss in the total."""

    def __post_init__(self) -> None:
        need_classes = [metric.kind for metric in self.metrics if metric.task == "classification"]
        need_classes += ["class_weights"] * (self.class_weights is not None)
        if need_classes and self.task != "classification":
            raise GraphcError(
                f"`{need_classes[0]}` needs classes, but the target of `{self.output}` is a quantity; "
                "if its values are classes, set `task: classification` under `data`"
            )

    @property
    def expects(self) -> Expectation:
        return self.loss.expects

    @property
    def estimates(self) -> Estimates:
        return self.loss.estimates

    @property
    def quantiles(self) -> tuple[float, ...]:
        return tuple(self.loss.quantiles) if isinstance(self.loss, Quantile) else ()

    def weighting(self, trace: Trace) -> Weighting | None:
        """Weights have the target's shape, and so that of one estimate."""
        first, *_ = split_estimates(trace.outputs[self.output], self.estimates)
        return Weighting.of(replace(trace, outputs={self.output: first}), self)

    def pair(self, trace: Trace, weighting: Weighting | None = None) -> Pair:
        """The traced output beside its target. An output that the loss cannot read is refused."""
        output = trace.outputs[self.output]
        final, _ = trace.logits.get(self.output, (None, None))
        width = output.shape[-1] if output.rank > 1 else 1
        if message := self.loss.mismatch(self.output, final, width, trace.earlier_activations.get(self.output)):
            raise GraphcError(message)
        return Pair(trace, self, weighting)
