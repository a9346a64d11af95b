"""What the spec, and any earlier fit, require of the data."""

import math
from copy import replace

from msgspec import Struct

from graphc_runtime.data.columns import InputEncoding
from graphc_runtime.data.containers import name_key
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.settings import DataSettings
from graphc_runtime.data.signature import OutputSignature, Signature
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Task
from graphc_runtime.wording import listed, quoted


class Requirements(Struct, frozen=True):
    settings: DataSettings
    signature: Signature
    earlier: Preprocessing | None
    """What an earlier fit learned. Weights that were trained with that encoding need the same one again."""
    keeps_targets: bool
    """Whether the outputs keep their earlier targets too. In fine-tuning, they do not."""
    has_weights: bool = False
    """Whether the model has weights that expect its inputs as they are, although it was never fitted."""

    def task(self, output: OutputSignature) -> Task | None:
        return self.settings.task or output.task

    def scaling(self, is_table: bool) -> str | None:
        """Tables are standardized by default. Arrays are scaled only on request, and only in a model's first fit."""
        if is_table:
            return self.settings.normalize or ("none" if self.has_weights else "standard")
        return None if self.earlier else self.settings.normalize

    def earlier_inputs(self) -> dict[str, InputEncoding] | None:
        """The earlier encodings, under the names and shapes of this model's inputs."""
        if self.earlier is None:
            return None
        old, nodes, inputs = self.earlier.inputs, self.signature.inputs, {}
        if len(old) == len(nodes) == 1:
            old = dict.fromkeys([nodes[0].name], *old.values())
        for node in nodes:
            if node.name not in old or (node.shape and math.prod(node.shape) != math.prod(old[node.name].shape)):
                shapes = listed(f"{encoding.name} {encoding.shape}" for encoding in old.values())
                raise GraphcError(f"input {quoted(node.name)} is unlike those of the earlier model: {shapes}")
            inputs[node.name] = replace(old[node.name], name=node.name, shape=node.shape or old[node.name].shape)
        return inputs

    def earlier_target(self, output: OutputSignature) -> TargetEncoding | None:
        """The output's earlier encoding, unless its task has changed."""
        old = self.earlier.targets.get(output.name) if self.earlier and self.keeps_targets else None
        return old if old and (old.input or self.task(output) in (None, old.task)) else None

    def with_earlier_scaling(self, target: TargetEncoding) -> TargetEncoding | None:
        """A regression's target, scaled as before, if any output predicted the same columns before."""
        for old in self.earlier.targets.values() if self.earlier else ():
            is_alike = (old.task, old.shape, old.estimates) == ("regression", target.shape, target.estimates)
            if is_alike and same_columns(old, target.columns):
                return replace(old, name=target.name, columns=target.columns)
        return None


def same_columns(target: TargetEncoding, columns: tuple[str, ...]) -> bool:
    return list(map(name_key, target.columns)) == list(map(name_key, columns))
