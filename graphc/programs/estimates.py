"""Ends a traced network in the estimates that its losses define, such as quantiles that cannot cross."""

from dataclasses import replace

from graphc.config import TrainConfig
from graphc_compiler.ir import Origin, tracing
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import Trace
from graphc_compiler.network import Network
from graphc_compiler.objective import Loss
from graphc_runtime.data import Preprocessing
from graphc_runtime.errors import GraphcError
from graphc_runtime.estimates import Estimates
from graphc_runtime.wording import joined


def ends_in_activation(network: Network, output: str) -> bool:
    last = network.nodes[network.outputs[output]].kind
    return last in activations.kinds and last != "linear"


def with_estimates(trace: Trace, network: Network, config: TrainConfig) -> Trace:
    outputs = dict(trace.outputs)
    for name, output in trace.outputs.items():
        if (loss := config.outputs[name].loss) and loss.estimates:
            with tracing(Origin(name)):
                outputs[name] = loss.estimate(output, is_activated=ends_in_activation(network, name))
    return replace(trace, outputs=outputs)


def require_same_estimates(preprocessing: Preprocessing, config: TrainConfig) -> None:
    """Another loss would read the weights' outputs as something that they are not."""
    for name, target in preprocessing.targets.items():
        loss: Loss | None = config.outputs[name].loss
        if target.estimates != (wanted := loss.estimates if loss else ()):
            raise GraphcError(
                f"output `{name}` gives {_described(target.estimates)}, but this loss needs {_described(wanted)}\n"
                "help: keep the model's own loss, and choose `metrics`; or train a new model"
            )


def _described(estimates: Estimates) -> str:
    parts = [f"a {each}" if isinstance(each, str) else f"the {each:g} quantile" for each in estimates]
    return joined(parts) if parts else "plain values"
