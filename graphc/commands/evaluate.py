from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphc.commands.options import AsJson, DataPath, Device, ModelPath, OnDevice, Overrides, print_json, print_scores
from graphc_runtime.wording import printable, text_table

if TYPE_CHECKING:
    from graphc.state import ModelState
    from graphc_compiler.objective.confusion import Confusion
    from graphc_runtime.data import DataSplit


def evaluate(
    model: ModelPath,
    data: DataPath,
    device: OnDevice = Device.cpu,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's loss and metrics on some data, beside a baseline's, and a classifier's confusion matrix."""
    from graphc.predicting.baseline import score_baseline
    from graphc.state.serialization import read_model

    state = read_model(model, overrides or ())
    programs = state.programs.on(device.value)
    split = programs.preprocessing.encode(data, targets=True)
    members = _members(state, split, device.value) if state.members else {}
    scores, confusions = (programs.evaluate(split), {}) if as_json else programs.evaluate_with_confusion(split)
    baseline = score_baseline(state, split)
    if as_json:
        beside = {"baseline": {**baseline.scores, "predicts": baseline.predicts}} if baseline else {}
        print_json({**scores, "rows": len(split), **beside, **members})
        return
    by_model = {"model": scores} | ({"baseline": baseline.scores} if baseline else {})
    print_scores({name: {**each, "rows": len(split)} for name, each in by_model.items()})
    if baseline:
        print(f"the baseline always predicts {baseline.predicts}")
    if members:
        rows = [[name, *members[name].values()] for name in ("mean", "spread")]
        print("\n" + text_table([[f"its {members['members']:,} members", *scores], *rows]))
    for output, confusion in confusions.items():
        title = f"{printable(output)}: " if len(programs.network.outputs) > 1 else ""
        print(f"\n{title}{_confusion(confusion, programs.preprocessing.targets[output].classes)}")


def _members(state: ModelState, split: DataSplit, device: str) -> dict[str, Any]:
    """How an ensemble's members score on their own."""
    from graphc.programs.ensemble import mean_and_spread

    each = [state.member(number).programs.on(device).evaluate(split) for number in range(len(state.members))]
    mean, spread = mean_and_spread(each)
    return {"members": len(each), "mean": mean, "spread": spread}


def _confusion(confusion: Confusion, classes: Sequence[Any] | None) -> str:
    labels = list(map(str, classes or range(confusion.classes)))
    if confusion.fits_a_matrix:
        rows = [[label, *row] for label, row in zip(labels, confusion.matrix().tolist(), strict=True)]
        return "confusion matrix\n" + text_table([["actual \\ predicted", *labels], *rows])
    rows = [[labels[actual], labels[predicted], count] for actual, predicted, count in confusion.commonest_mistakes()]
    return "commonest mistakes\n" + text_table([["actual", "predicted", "rows"], *rows])
