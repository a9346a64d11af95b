"""Tells the user, in a few lines, all that was decided about the data."""

from collections.abc import Mapping

from graphc_runtime.data.columns import Category, Number, Words
from graphc_runtime.data.columns.categorical import MOST_ONE_HOT
from graphc_runtime.data.columns.notices import describe_skipped
from graphc_runtime.data.containers import DataSplit
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.settings import DataSettings
from graphc_runtime.data.stages.describe import Description
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.wording import counted, listed, shown


def summarize(
    source: str,
    description: Description,
    fitted: Preprocessing,
    splits: Mapping[str, DataSplit],
    settings: DataSettings,
) -> list[str]:
    lines = []

    def tell(topic: str, text: str) -> None:
        if text:
            lines.append(f"{topic + ':':<12}{text}")

    tell("data", source)
    tell("skipped", describe_skipped(description.skipped))
    for target in fitted.targets.values():
        tell("task", _task(target))
    sizes = ", ".join(f"{len(splits[name]):,} {name}" for name in ("train", "validation", "test") if name in splits)
    shuffled = f"shuffled{'' if description.classes is None else ', stratified'}, seed {settings.seed}"
    tell("split", sizes + (f" ({shuffled if settings.shuffles else 'ordered'})" if settings.holds_out else ""))
    if fitted.window:
        tell("window", f"{counted(fitted.window, 'row')}, in the order of {listed(fitted.times) or 'the data'}")
    for node in fitted.inputs.values():
        if not node.encoders:
            scaling = ", divided by 255" if node.factor != 1 else ", normalized" if node.scale else ""
            tell("input", f"{shown(node.name)} {node.shape}{scaling}")
    numbers = [encoder for encoder in fitted.encoders if isinstance(encoder, Number)]
    tell("numbers", listed(encoder.column for encoder in numbers))
    tell("categories", listed(_category(encoder) for encoder in fitted.encoders if isinstance(encoder, Category)))
    tell("text", listed(f"{e.column} ({len(e.vocabulary):,} words)" for e in fitted.encoders if isinstance(e, Words)))
    tell("filled", listed((_filled(each, bool(fitted.window)) for each in numbers if each.filled), most=6))
    if features := description.features:
        dropped = sorted(set(features.optional).difference(features.left_out, fitted.columns))
        reasons = {**features.left_out, **dict.fromkeys(dropped, "empty")}
        tell("left out", listed((f"{name} ({reason})" for name, reason in reasons.items()), most=100))
    return lines


def _task(target: TargetEncoding) -> str:
    if target.input:
        return f"reproducing {shown(target.input)}"
    task = f"{target.task} of {listed(target.columns)}" if target.columns else target.task
    if target.classes:
        return f"{task} into {counted(len(target.classes), 'class', 'classes')}: {listed(target.classes)}"
    return task


def _filled(number: Number, is_series: bool) -> str:
    fill = "the value before" if is_series else f"{number.fill:g}"
    return f"{number.column} ({counted(number.filled, 'cell')} with {fill})"


def _category(encoder: Category) -> str:
    return f"{encoder.column} ({'the commonest ' if encoder.width == MOST_ONE_HOT else ''}{len(encoder.values):,})"
