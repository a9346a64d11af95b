"""Lays out all of a model's outputs as titled columns."""

from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.targets.decoding import TitledColumns, prediction_columns, spread_columns, titled
from graphc_runtime.typing import Arrays


def spread_key(output: str) -> str:
    return f"spread of {output}"


def bound_key(bound: str, output: str) -> str:
    return f"{bound} bound of {output}"


def output_columns(fitted: Preprocessing, outputs: Arrays) -> TitledColumns:
    columns: TitledColumns = []
    for name, target in fitted.targets.items():
        names = fitted.inputs[target.input].names if target.input else target.columns
        own = prediction_columns(target, outputs[name], names)
        if spread_key(name) in outputs:
            own += spread_columns(target, outputs[spread_key(name)], names)
        for bound in ("lower", "upper") if bound_key("lower", name) in outputs else ():
            own += titled(bound, outputs[bound_key(bound, name)], names)
        prefix = f"{name}_" if len(fitted.targets) > 1 else ""
        columns += [(prefix + title, values) for title, values in own]
    return columns
