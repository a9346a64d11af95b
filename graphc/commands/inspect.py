from graphc.commands.options import AsJson, ModelPath, print_json
from graphc_runtime.wording import one_line, printable, text_table

MOST_TERMS_SHOWN = 200
MOST_ITEMS_SHOWN = 40


def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Show how a model was trained, and its weights: a linear model's in the data's own units."""
    from graphc.inspection import describe
    from graphc.state.serialization import read_model

    report = describe(read_model(model))
    if as_json:
        print_json(report)
        return
    facts = {key: value for key, value in report.items() if key not in ("weights", "linear") and value is not None}
    print(text_table([[key.replace("_", " "), _phrase(value)] for key, value in facts.items()]))
    statistics = ["mean", "std", "min", "max"]
    rows = [
        [name, tuple(each["shape"]), *(each[key] for key in statistics)] for name, each in report["weights"].items()
    ]
    print("\n" + text_table([["weight", "shape", *statistics], *rows]))
    if linear := report["linear"]:
        terms = [*linear["coefficients"].items()]
        rows = [[name, *values] for name, values in [*terms[:MOST_TERMS_SHOWN], ("(intercept)", linear["intercept"])]]
        print(f"\nThe model is linear. In the data's own units, the coefficients of its {printable(linear['of'])} are:")
        print(text_table([["feature", *linear["outputs"]], *rows]))
        if len(terms) > MOST_TERMS_SHOWN:
            print(f"--json has the other {len(terms) - MOST_TERMS_SHOWN:,} features")


def _phrase(value: object) -> str:
    """Without the outermost brackets."""
    text = one_line(value, MOST_ITEMS_SHOWN)
    return text[1:-1] if isinstance(value, dict | list) else text
