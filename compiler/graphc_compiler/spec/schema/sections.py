"""The schema of each section of a spec, and of its nodes. The defaults of training stand here, and only here."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal

from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import Layer
from graphc_compiler.objective import loss, metric, optimizer
from graphc_compiler.objective.schedules import schedule
from graphc_compiler.spec.schema.generation import Schema, either, options_schema, record, schema_of

VERSION = 1


def _key(description: str, *choices: Any, default: Any = None, **constraints: Any) -> Schema:
    """A key whose value is one of `choices`: Python types, or schemas."""
    schemas = [choice if isinstance(choice, dict) else schema_of(choice, **constraints) for choice in choices]
    schema = either(*schemas) if len(schemas) > 1 else schemas[0]
    return {"description": description, **schema, **({} if default is None else {"default": default})}


def _map_of(values: Schema) -> Schema:
    return {"type": ["object"], "additionalProperties": values}


_Names = Sequence[str]
_Files = Mapping[str, str]
_Loss, _Metrics = Annotated[str, loss], Sequence[Annotated[str, metric]]
_MAP: Schema = {"type": ["object"]}

_TEXT_COLUMN = record(
    {
        "max_length": _key("Words kept from each text.", int, minimum=1),
        "vocab_size": _key("The most indices, those of padding and unknown words included.", int, minimum=3),
    }
)

DATA = record(
    {
        "train": _key(
            "A table, an `.npz`, or a map from input names and `target` to `.npy` or IDX files. Relative to the spec.",
            str,
            _Files,
        ),
        "dataset": _key(
            "A data set by name, in place of `train`.", Literal["iris", "penguins", "mnist", "fashion_mnist"]
        ),
        "target": _key(
            "A column or `.npz` key, a list of columns, an input's name, or a map from output names to those.",
            str,
            _Names,
            Mapping[str, str | _Names],
        ),
        "task": _key(
            "By default it follows from the loss, the output and the target.", Literal["classification", "regression"]
        ),
        "positive": _key("The class that `f1`, `auc` and the like treat as positive.", str),
        "features": _key("The columns to use. By default, all but the target.", _Names),
        "ignore": _key("Columns to leave out.", _Names),
        "numeric": _key("Columns that are quantities, although they look like codes or identifiers.", _Names),
        "categorical": _key("Columns that are categories, although their values are numbers.", _Names),
        "dates": _key("Columns of dates or times, each of which gives a trend and calendar features.", _Names),
        "date_order": _key("How to read a date such as 01/02/2024.", Literal["day_first", "month_first"]),
        "text": _key("Columns of free text.", _Names, _map_of(either(_TEXT_COLUMN, schema_of(type(None))))),
        "column_names": _key("The names of the columns, for a file with no header.", _Names),
        "missing": _key("Further markers of a missing value, such as `-200`.", _Names),
        "usual_missing": _key("Whether `NA`, `null`, `?` and the like mark a missing value.", bool, default=True),
        "sheet": _key("A workbook's sheet. By default, the one that has the target.", str, minLength=1),
        "delimiter": _key("What separates cells, in place of the one detected.", str, minLength=1),
        "decimal": _key("The decimal mark, in place of the one detected.", Literal[".", ","]),
        "quote": _key("The quotation mark, in place of the one detected; `none` for none.", str),
        "validation": _key(
            "A share of the rows, a number of rows, or a source like `train`.", float, str, _Files, minimum=0
        ),
        "test": _key("Like `validation`. By default, a `dataset`'s own test set.", float, str, _Files, minimum=0),
        "split": _key(
            "Whether held-out rows are drawn at random or are the last.",
            Literal["shuffled", "ordered"],
            default="shuffled",
        ),
        "seed": _key("The seed of the split.", int, default=0, minimum=0),
        "normalize": _key(
            "How numbers are scaled. Tables default to `standard`; `robust` tames long tails and wild cells, and "
            "`window` scales each window of a series by its own level.",
            Literal["standard", "robust", "minmax", "window", "none"],
        ),
        "flag_missing": _key(
            "Whether a column of numbers that has gaps also gives a flag for them.", bool, default=False
        ),
        "weight": _key("A column or array of each row's weight, in losses and metrics.", str),
        "group": _key("A column or array whose rows stay on one side of every split and fold.", str),
        "time": _key("The column or columns that put the rows in order.", _Names),
        "series": _key("For a series: the column or columns that tell several series apart.", _Names),
        "window": _key("For a series: the consecutive rows in one example.", int, minimum=1),
        "horizon": _key("For a series: how many steps the model forecasts at once.", int, minimum=1),
        "known": _key("For a series: columns whose future values are known, such as a planned promotion.", _Names),
        "season": _key("For a forecaster: the steps in a season. By default, from the dates.", int, minimum=1),
        "backtest": _key(
            "For a forecaster: how many last rows of each series give its scores and intervals.", int, minimum=0
        ),
    }
)

_OUTPUT_LOSS = record(
    {
        "loss": _key("This output's loss.", _Loss),
        "weight": _key("Its factor in the total.", float, default=1, minimum=0),
        "metrics": _key("This output's metrics.", _Metrics),
    }
) | {"shorthand": "loss"}

_EARLY_STOPPING = record(
    {
        "patience": _key("Epochs with no gain to put up with.", int, minimum=0),
        "monitor": _key("The score to follow.", str),
        "min_delta": _key("The least change that counts as a gain.", float, minimum=0),
        "tolerance": _key("Keeps the latest epoch whose score is within this share of the best.", float, minimum=0),
    }
)

_LOG = record(
    {
        "tensorboard": _key("A folder for TensorBoard's logs.", str, minLength=1),
        "mlflow": _key("A folder for MLflow's database, or a tracking URI.", str, minLength=1),
        "experiment": _key("The experiment in MLflow. By default, the model's name.", str, minLength=1),
    }
)

TRAIN = record(
    {
        "loss": _key("By default it follows from the output and the task.", _Loss),
        "losses": _key("For several outputs: a loss, or `{loss, weight, metrics}`, by output.", _map_of(_OUTPUT_LOSS)),
        "optimizer": _key("How gradients become steps.", Annotated[str, optimizer], default="adam"),
        "schedule": _key("How the learning rate changes.", Annotated[str, schedule]),
        "clip_norm": _key("The greatest norm of all gradients together.", float, exclusiveMinimum=0),
        "clip_value": _key("The greatest size of each value of a gradient.", float, exclusiveMinimum=0),
        "class_weights": _key(
            "`balanced`, or a weight for each class, in order or by label.",
            Literal["balanced"],
            Sequence[float],
            Mapping[str, float],
            minimum=0,
        ),
        "batch_size": _key("Rows in one step.", int, Literal["full"], default=32, minimum=1),
        "epochs": _key("How many epochs to train for.", int, default=10, minimum=0),
        "steps_per_epoch": _key("By default, one pass over the data.", int, minimum=1),
        "metrics": _key("By default `accuracy` for classes, and `rmse` and `r2` for regression.", _Metrics),
        "seed": _key("The seed of initial weights, the order of rows, and dropout.", int, default=0, minimum=0),
        "shuffle": _key("Whether each pass takes the rows in a new order.", bool, default=True),
        "threads": _key("By default, as many as help.", int, minimum=1),
        "device": _key(
            "`gpu` trains through XLA on an accelerator, and `xla` on whatever XLA has. By default, `cpu`.",
            Literal["cpu", "gpu", "xla"],
        ),
        "early_stopping": _key(
            "Stops when validation loss has stopped falling, and keeps the best weights.",
            bool,
            int,
            _EARLY_STOPPING,
            minimum=0,
        ),
        "members": _key(
            "An ensemble of this many models, whose predictions are averaged.", int, minimum=1, maximum=1000
        ),
        "average": _key("Whether the model is a running average of the weights over the latest steps.", bool),
        "calibrate": _key("Whether to fit the confidence of a classifier to its held-out rows.", bool),
        "threshold": _key(
            "The probability above which the positive of two classes is predicted, or a metric to choose it by.",
            Literal["accuracy", "balanced_accuracy", "f1"],
            float,
            exclusiveMinimum=0,
            exclusiveMaximum=1,
        ),
        "record": _key("Parameters to keep in the history, such as `dense_0.kernel`.", _Names),
        "log": _key("Where to send each epoch's scores. Folders are relative to the working directory.", _LOG),
        "init_from": _key("A model file to copy parameters from, by name.", str),
    }
)

_RANGE = record(
    {
        "low": _key("The least value. If both ends are whole numbers, so is every value.", float),
        "high": _key("The greatest value.", float),
        "log": _key("Whether each factor of ten is as likely as any other.", bool, default=False),
        "step": _key("The distance between values.", float, exclusiveMinimum=0),
    },
    ["low", "high"],
)

_FROM = _key("The node or nodes that it reads. By default, the one above.", _Names, minItems=1)
_REPEAT = _key("How many copies to chain, each with weights of its own.", int, default=1, minimum=1)

_NODES = _key("The nodes of the network.", {"type": ["array"], "minItems": 1})

BLOCK = record({"vars": _key("Variables, with defaults that a use can override.", _MAP), "nodes": _NODES}, ["nodes"])

SPEC = record(
    {
        "version": _key("The version of the spec format.", Literal[1]),
        "name": _key("The model's name. By default, the file's.", str, minLength=1),
        "vars": _key("Values that `$name` stands for.", _MAP),
        "blocks": _key("Groups of nodes that can be used like a layer.", _MAP),
        "nodes": _NODES,
        "outputs": _key(
            "The nodes whose values are the result. By default, the last.", _Names, minItems=1, uniqueItems=True
        ),
        "data": {"description": "Where the data is, and how to read it.", **DATA},
        "train": {"description": "How to train.", **TRAIN},
        "search": _key(
            "For `graphc sweep --trials`: a range or a list of choices, by key as `--set` takes it.",
            _map_of(either(_RANGE, {"type": ["array"], "minItems": 1})),
        ),
    },
    ["nodes"],
)


def train_with_defaults(train: Mapping[str, Any]) -> dict[str, Any]:
    """A valid `train` section, with the default of each key that it leaves out."""
    return {**{key: schema["default"] for key, schema in TRAIN["properties"].items() if "default" in schema}, **train}


@cache
def node_schema(definition: type) -> Schema:
    schema = options_schema(definition)
    return schema | {"properties": schema["properties"] | {"from": _FROM}}


def activation_schema() -> Schema:
    """The options of an `activation` node, before its function is known."""
    options: dict[str, Schema] = {}
    for definition in activations.kinds.values():
        options = node_schema(definition)["properties"] | options
    return record({"function": {"registry": activations}, **options}, ["function"])


def use_schema(variables: list[str]) -> Schema:
    """The options of a use of a block that has these variables."""
    return record({name: {} for name in variables} | {"repeat": _REPEAT} | node_schema(Layer)["properties"])
