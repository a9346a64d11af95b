"""Says, in a few lines, all that was decided about the data."""

from collections.abc import Iterator, Mapping

from graphc_runtime.data.encoders import MOST_ONE_HOT, Category, Number, Words
from graphc_runtime.data.fitting import Fitted
from graphc_runtime.data.preprocessing import describe_skipped
from graphc_runtime.data.settings import Settings
from graphc_runtime.data.signature import DataSplit
from graphc_runtime.data.splits import holds_out, is_ordered
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.wording import counted, listed, shown


def summarize(fitted: Fitted, splits: Mapping[str, DataSplit], settings: Settings) -> list[str]:
    return [f"{topic + ':':<12}{text}" for topic, text in _topics(fitted, splits, settings) if text]


def _topics(fitted: Fitted, splits: Mapping[str, DataSplit], settings: Settings) -> Iterator[tuple[str, str]]:
    preprocessing = fitted.preprocessing
    yield "data", fitted.source
    yield "skipped", describe_skipped(fitted.skipped)
    for target in preprocessing.targets.values():
        yield "task", _task(target)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
    shuffled = f"shuffled{', stratified' if fitted.stratified else ''}, seed {settings.seed}"
    yield "split", sizes + (f" ({'ordered' if is_ordered(settings) else shuffled})" if holds_out(settings) else "")
    if preprocessing.window:
        order = listed(preprocessing.times) or "the data"
        yield "window", f"{counted(preprocessing.window, 'row')}, in the order of {order}"
    for node in preprocessing.inputs.values():
        if not node.encoders:
            scaling = ", divided by 255" if node.factor != 1 else ", normalized" if node.scale else ""
            yield "input", f"{shown(node.name)} {node.shape}{scaling}"
    encoders = preprocessing.encoders
    numbers = [encoder for encoder in encoders if isinstance(encoder, Number)]
    yield "numbers", listed(encoder.column for encoder in numbers)
    yield "categories", listed(_category(encoder) for encoder in encoders if isinstance(encoder, Category))
    yield "text", listed(f"{e.column} ({len(e.vocabulary):,} words)" for e in encoders if isinstance(e, Words))
    yield "filled", listed((_filled(each, bool(preprocessing.window)) for each in numbers if each.filled), most=6)
    yield "left out", listed((f"{name} ({reason})" for name, reason in fitted.left_out.items()), most=100)


def _task(target: TargetEncoding) -> str:
    if target.input:
        return f"reproducing {shown(target.input)}"
    task = f"{target.task} of {listed(target.columns)}" if target.columns else target.task
    return (
        f"{task} into {counted(len(target.classes), 'class', 'classes')}: {listed(target.classes)}"
        if target.classes
        else task
    )


def _filled(number: Number, is_series: bool) -> str:
    fill = "the value before" if is_series else f"{number.fill:g}"
    return f"{number.column} ({counted(number.filled, 'cell')} with {fill})"


def _category(encoder: Category) -> str:
    return f"{encoder.column} ({'the commonest ' if encoder.width == MOST_ONE_HOT else ''}{len(encoder.values):,})"
