from __future__ import annotations

from typing import Any

from graphc.commands.options import AsJson, ModelPath, print_json
from graphc.terminal import columns, printable

MOST_TERMS_SHOWN = 200
MOST_ITEMS_SHOWN = 40


def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Show how a model was trained, and its weights: a linear model's in the data's own units."""
    from graphc.inspection import describe
    from graphc.state import read_model

    report = describe(read_model(model))
    if as_json:
        print_json(report)
        return
    facts = {key: value for key, value in report.items() if key not in ("weights", "linear") and value is not None}
    print(columns([[key.replace("_", " "), _phrase(value)] for key, value in facts.items()]))
    statistics = ["mean", "std", "min", "max"]
    rows = [
        [name, tuple(each["shape"]), *(each[key] for key in statistics)] for name, each in report["weights"].items()
    ]
    print("\n" + columns([["weight", "shape", *statistics], *rows]))
    if linear := report["linear"]:
        terms = [*linear["coefficients"].items()]
        rows = [[name, *values] for name, values in [*terms[:MOST_TERMS_SHOWN], ("(intercept)", linear["intercept"])]]
        print(f"\nThe model is linear. In the data's own units, the coefficients of its {printable(linear['of'])} are:")
        print(columns([["feature", *linear["outputs"]], *rows]))
        if len(terms) > MOST_TERMS_SHOWN:
            print(f"--json has the other {len(terms) - MOST_TERMS_SHOWN:,} features")


def _phrase(value: Any, nested: bool = False) -> str:
    """As YAML would write it on one line, without the outermost brackets."""
    if isinstance(value, dict):
        brackets, items = "{}", [f"{key}: {_phrase(item, True)}" for key, item in value.items()]
    elif isinstance(value, list):
        brackets, items = "[]", [_phrase(item, True) for item in value]
    else:
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    text = ", ".join(items[:MOST_ITEMS_SHOWN]) + (", ..." if len(items) > MOST_ITEMS_SHOWN else "")
    return text.join(brackets) if nested else text
