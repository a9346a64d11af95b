"""The `data` section of a spec, with its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from msgspec import Struct

from graphc_runtime.data.signature import Signature
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Task
from graphc_runtime.wording import listed, quoted, suggestion

_NAME_LISTS = ("features", "ignore", "numeric", "categorical", "dates", "column_names", "missing", "time", "series",
    "known")  # fmt: skip
_NAMED_CHARACTERS = {"\\t": "\t", "tab": "\t", "none": ""}

type DateOrder = Literal["day_first", "month_first"]


def is_size(held_out: Any) -> bool:
    """Whether `validation` or `test` is a share or a number of rows, rather than data of its own."""
    return isinstance(held_out, Real)


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list | tuple) else () if value is None else (str(value),)


class TextOptions(Struct, frozen=True):
    max_length: int = 64
    vocab_size: int = 10_000


@dataclass(frozen=True)
class Fold:
    """One round of cross-validation: which of `count` parts of the rows outside the test set is held out."""

    number: int
    count: int
    keeps_validation: bool = True
    """Whether the other rows still give up some for validation, as early stopping needs."""


class DataSettings(Struct, frozen=True):
    """But for the last three, these are the keys that docs/data.md describes."""

    train: Any = None
    dataset: str | None = None
    target: Any = None
    task: Task | None = None
    positive: Any = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    text: dict[str, TextOptions] = {}
    column_names: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    usual_missing: bool = True
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    quote: str | None = None
    validation: Any = None
    test: Any = None
    split: str | None = None
    seed: int = 0
    normalize: str | None = None
    flag_missing: bool = False
    weight: str | None = None
    group: str | None = None
    time: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    window: int | None = None
    horizon: int | None = None
    known: tuple[str, ...] = ()
    season: int | None = None
    backtest: int | None = None

    fold: Fold | None = None
    member_folds: int = 0
    """How many members of an ensemble each want some training rows to themselves, in place of validation rows."""
    uses_unique_columns: bool = False
    """Whether dates and free text are features even where they seldom repeat. `graphc init` sets it."""

    @staticmethod
    def of(section: Mapping[str, Any]) -> DataSettings:
        values: dict[str, Any] = {key: _names(value) if key in _NAME_LISTS else value for key, value in section.items()}
        for key in values.keys() & {"delimiter", "quote"}:
            values[key] = _NAMED_CHARACTERS.get(values[key], values[key] or "")
        if "text" in values:
            text = values["text"] if isinstance(values["text"], Mapping) else dict.fromkeys(_names(values["text"]))
            values["text"] = {str(column): TextOptions(**(options or {})) for column, options in text.items()}
        return DataSettings(**values)

    @property
    def holds_out(self) -> bool:
        """Whether some rows of the training source are kept out of training."""
        return bool(self.fold or self.member_folds) or any(
            is_size(size) and size for size in (self.validation, self.test)
        )

    @property
    def is_series(self) -> bool:
        return bool(self.window or self.horizon)

    @property
    def scales_windows(self) -> bool:
        """Whether the model is a forecaster, whose windows are each scaled by their own level."""
        return bool(self.horizon) or self.normalize == "window"

    @property
    def is_ordered(self) -> bool:
        return self.is_series or self.split == "ordered"

    @property
    def shuffles(self) -> bool:
        return self.holds_out and not self.is_ordered

    @property
    def weight_and_group(self) -> tuple[str, ...]:
        """The columns or arrays that say how rows count and belong together, and are no features."""
        return tuple(filter(None, (self.weight, self.group)))

    def targets(self, signature: Signature) -> dict[str, tuple[str, ...]]:
        """The columns, array or input that each output is told to predict."""
        outputs = [output.name for output in signature.outputs]
        if isinstance(self.target, Mapping):
            for name in self.target.keys() - set(outputs):
                raise GraphcError(f"`data.target`: the model has no output {quoted(name)}; {suggestion(name, outputs)}")
            return {output: _names(self.target.get(output)) for output in outputs}
        columns = _names(self.target)
        if len(outputs) == 1 or not columns:
            return dict.fromkeys(outputs, columns)
        raise GraphcError(f"`data.target` must be a map from the model's outputs ({listed(outputs)}) to their targets")
