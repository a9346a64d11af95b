"""Estimators for scikit-learn's pipelines, searches and cross-validation."""

import dataclasses
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml
from numpy.typing import NDArray

from graphc import optimizers
from graphc.config import TrainConfig, as_overrides
from graphc.extras import needs_extra
from graphc.model import FilePath, Model
from graphc.recipes.tables import DEFAULT_ENCODING, Recipe
from graphc_compiler.definition import Config, config_of
from graphc_compiler.layers.base import Symbol
from graphc_compiler.spec import Spec, build_spec, check_data, check_train, load_spec, parse_spec
from graphc_runtime.data import TargetEncoding, is_frame
from graphc_runtime.data.containers import name_key
from graphc_runtime.data.survey import date_columns, is_amount, number_columns
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.storage import model_file
from graphc_runtime.wording import listed, quoted

with needs_extra("sklearn", "`graphc.sklearn`"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted, validate_data

__all__ = ["GraphClassifier", "GraphRegressor"]

# An estimator that 0.1.0 pickled with `optimizer=gc.Adam()` looks for that class here, once it has imported this file.
sys.modules.setdefault("graphc_compiler.training.optimizers", optimizers)

_COLUMN_KEYS = {"features", "ignore", "numeric", "categorical", "dates", "date_order", "text", "flag_missing"}
_COLUMN_KEYS |= {"missing", "usual_missing", "weight", "group", "time"}
_NUMBERS = [np.float64, np.float32]


@dataclasses.dataclass(repr=False, eq=False)
class _GraphEstimator(BaseEstimator):  # type: ignore[misc]
    spec: FilePath | Mapping[str, Any] | Spec | Symbol | None = None
    _: dataclasses.KW_ONLY
    hidden_layer_sizes: int | Sequence[int] | None = None
    activation: Config | None = None
    dropout: float | None = None
    loss: Any = None
    optimizer: Any = None
    learning_rate: float | None = None
    batch_size: int | str | None = None
    epochs: int | None = None
    early_stopping: Any = None
    validation: float | None = None
    normalize: str | None = None
    overrides: Mapping[str, Any] | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    def _checked(self, spec: Spec, X: Any, y: Any, **checks: bool) -> tuple[Any, NDArray[Any]]:
        """Validates `X` and `y`. A frame with named columns stays a frame, so that the model reads them by name."""
        self._reads_columns, name = is_frame(X) and _needs_names(spec, X), getattr(y, "name", None)
        self._target_name = name if isinstance(name, str) and name else None
        if not self._reads_columns:
            X, y = validate_data(self, X, y, dtype=_NUMBERS, allow_nd=self.spec is not None, **checks)
            return X, y
        y = validate_data(self, y=y, **checks)
        check_consistent_length(X, y)
        return validate_data(self, X, skip_check_array=True), y

    def _apply(self, method: Callable[[Model, Any], Any], X: Any) -> NDArray[Any]:
        check_is_fitted(self, "model_")
        if not self._reads_columns:
            X = validate_data(self, X, reset=False, dtype=_NUMBERS, allow_nd=self.spec is not None)
            # A lone row has kernels of its own, which round differently, and scikit-learn wants no batch to matter.
            return np.asarray(method(self.model_, X if len(X) > 1 else X.repeat(2, axis=0))[: len(X)])
        is_named = is_frame(X) and (_has_names(X) or not hasattr(self, "feature_names_in_"))
        X = validate_data(self, X, reset=False, skip_check_array=is_named, dtype=None, ensure_all_finite=False)
        if not is_named:  # the model may have left some of the columns out
            X = dict(zip(getattr(self, "feature_names_in_", map(str, range(X.shape[1]))), X.T, strict=True))
        return np.asarray(method(self.model_, X))

    def _read_spec(self, X: Any = None, y: Any = None) -> Spec:
        """The recipe depends on the data. Without that, this tells only how to read the data."""
        overrides = as_overrides(self.overrides or {})
        given = build_spec(self.spec) if isinstance(self.spec, Symbol) else self.spec
        if isinstance(given, str | os.PathLike):
            if model_file.is_model_file(Path(given)):
                raise GraphcError(f"{given} is a trained model, not a spec\nhelp: `train.init_from` can start from it")
            spec = load_spec(Path(given), overrides)
        elif isinstance(given, Spec):
            spec = given.overridden(overrides)
        else:
            spec = parse_spec(self._default_spec(X, y) if given is None else given, type(self).__name__, overrides)
        if len(spec.network.outputs) > 1 or spec.data.keys() & {"window", "horizon"}:
            raise GraphcError(
                "an estimator gives one output for each row of `X`, so its spec cannot have several, or a `window`\n"
                "help: use `graphc.load(spec).fit(...)`"
            )
        return spec

    @property
    def _uses_recipe(self) -> bool:
        return all(each is None for each in (self.spec, self.hidden_layer_sizes, self.activation, self.dropout))

    @property
    def _target(self) -> TargetEncoding:
        (target,) = self.model_._state.programs.preprocessing.targets.values()
        assert isinstance(target, TargetEncoding)
        return target

    def _default_spec(self, X: Any, y: Any) -> dict[str, Any]:
        has_classes = isinstance(self, ClassifierMixin)
        last = {"name": "y", "units": "auto", "activation": "softmax" if has_classes and self.loss is None else None}
        if self._uses_recipe:
            recipe = Recipe(1, 1, has_classes)
            if X is not None:
                are_amounts = not has_classes and all(map(is_amount, y.reshape(len(y), -1).T))
                recipe = Recipe(len(y), _count_numbers(X), has_classes, are_amounts)
            hidden = yaml.safe_load("\n".join([*recipe.embedding(), *recipe.layers()]))
            train, last["kernel_initializer"] = yaml.safe_load("\n".join(recipe.train())), "zeros"
            if self.epochs is not None or self.batch_size is not None:  # an epoch is then a pass over the rows
                del train["steps_per_epoch"]
            if self.loss is not None:
                train.pop("calibrate", None)
        else:
            hidden, train = [], {"epochs": 100}
            for units in np.atleast_1d(100 if self.hidden_layer_sizes is None else self.hidden_layer_sizes).tolist():
                hidden.append({"dense": {"units": units, "activation": self.activation or "relu"}})
                hidden += [{"dropout": float(self.dropout)}] if self.dropout else []
        nodes = [{"input": {"name": "X", "dtype": "float32"}}, *hidden, {"dense": last}]
        return {"name": type(self).__name__, "nodes": nodes, "train": train}

    def _fit(self, spec: Spec, X: Any, y: NDArray[Any], sample_weight: Any, task: str) -> Self:
        train = {key: getattr(self, key) for key in ("loss", "optimizer", "batch_size", "epochs", "early_stopping")}
        spec = self._read_spec(X, y) if self._uses_recipe else spec
        train = {**spec.train, **check_train({**train, "seed": self._seed()})}
        if self.learning_rate is not None:
            optimizer = dataclasses.replace(TrainConfig.of(spec, train).optimizer, learning_rate=self.learning_rate)
            train |= check_train({"optimizer": config_of(optimizer)})
        if isinstance(weights := train.get("class_weights"), Mapping) and task == "classification":
            train["class_weights"] = {self._index_of(label, "class_weights"): each for label, each in weights.items()}
        data = self._data_section(spec, task, stops_early=bool(train.get("early_stopping")) and "members" not in train)
        if self._reads_columns:  # `y` joins the frame's columns, and must take the place of none
            is_free = self._target_name and self._target_name.strip().casefold() not in {
                str(each).strip().casefold() for each in _names(X)
            }
            data["target"] = [self._target_name] if is_free else [f"<y{column}>" for column in range(y[0].size)]
        if self._reads_columns and self.spec is None and (dates := _unstated(date_columns(X), data)):
            data["dates"] = [*_listed_under(data, "dates"), *dates]
        if "positive" in spec.data and task == "classification":
            data["positive"] = self._index_of(spec.data["positive"], "positive")
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        model = Model(spec.replace(data=check_data(data), train=train))
        self.history_ = model.fit(X, y, sample_weight=sample_weight, progress=self.verbose)
        self.model_ = model
        if self._reads_columns and not any(node.columns for node in spec.network.inputs.values()):
            _warn_of_unused(X, model, data)
        return self

    def _data_section(self, spec: Spec, task: str, stops_early: bool) -> dict[str, Any]:
        """The spec's `data` section, without the keys that name files or hold out test rows."""
        kept = {"normalize", "split", "seed"} | (_COLUMN_KEYS if self._reads_columns else set())
        for key in sorted(spec.data.keys() & {"weight", "group", "time"} - kept):
            raise GraphcError(f"`data.{key}` names a column, but `X` is an array\nhelp: give a frame with that column")
        encoding = DEFAULT_ENCODING if self._uses_recipe and self._reads_columns else {"normalize": "standard"}
        section = {**encoding, "task": task} | {k: v for k, v in spec.data.items() if k in kept}
        if stops_early:
            share = spec.data.get("validation")
            section["validation"] = share if isinstance(share, float) and 0 < share < 1 else 0.1
        given = {"normalize": self.normalize, "validation": self.validation}
        return section | {key: value for key, value in given.items() if value is not None}

    def _index_of(self, label: Any, key: str) -> str:
        """The model knows a class by its index in `classes_`, but the spec names it as `y` does."""
        target = TargetEncoding("y", "classification", (), "int32", tuple(self.classes_.tolist()))
        if (index := target.class_index(label)) is None:
            raise GraphcError(f"`{key}` names {quoted(label)}, but the classes are {listed(self.classes_)}")
        return str(index)

    def _seed(self) -> int | None:
        if self.random_state is None:
            return None
        if isinstance(self.random_state, Integral):
            return int(self.random_state) % 2**31
        return int(check_random_state(self.random_state).randint(2**31 - 1))


class GraphClassifier(ClassifierMixin, _GraphEstimator):  # type: ignore[misc]
    """A neural network classifier: the ensemble that `graphc init` writes, a multi-layer perceptron, or any spec.

    Parameters
    ----------
    spec : path, dict, or the builder's last node, default=None
        The network and its `train` section. Without it or any of the next three, `graphc init`'s recipe.
    hidden_layer_sizes, activation, dropout
        Any of them gives one plain perceptron, by default of 100 relu units and no dropout, trained for 100 epochs.
    loss, optimizer, learning_rate, batch_size, epochs, early_stopping
        As in a spec's `train` section. None leaves the spec's value, or its default.
    validation : float, default=None
        The share of rows to hold out. By default none, or if one model stops early, the spec's share or a tenth.
    normalize : {"standard", "robust", "minmax", "none"}, default=None
        How `X`, and a regressor's `y`, are scaled. By default the spec's, or "standard".
    overrides : dict, default=None
        Any other keys of the spec, as in `{"vars.width": 64, "train.class_weights": "balanced"}`.
    random_state : int or RandomState, default=None
        None leaves the spec's seed, so that fits repeat.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    model_ : graphc.Model
        The trained model, to save or export. It knows each class by its index in `classes_`.
    history_ : graphc.History
    classes_ : ndarray
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._read_spec()
        X, y = self._checked(spec, X, y)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs two classes to tell apart, but `y` has only one class")
        return self._fit(spec, X, indices, sample_weight, "classification")

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """A column for each of `classes_`."""
        probabilities = self._apply(Model.predict_probabilities, X)
        if probabilities.shape[1] > len(self.classes_):  # the spec has units for classes that `y` lacked
            probabilities = probabilities[:, : len(self.classes_)] + np.finfo(np.float32).tiny
            probabilities /= probabilities.sum(1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[self._target.predicted_indices(probabilities)])


class GraphRegressor(RegressorMixin, _GraphEstimator):  # type: ignore[misc]
    """A neural network regressor of one target or several, with the parameters of `GraphClassifier`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._read_spec()
        X, y = self._checked(spec, X, y, multi_output=True, y_numeric=True)
        self._target_shape = y.shape[1:]
        return self._fit(spec, X, y.astype(np.float64), sample_weight, "regression")

    def predict(self, X: Any) -> NDArray[Any]:
        """In the units and the shape of `y`."""
        outputs = self._apply(Model.predict, X)
        return self._target.point(outputs).astype(np.float64).reshape(-1, *self._target_shape)


def _count_numbers(X: Any) -> int:
    return len(number_columns(X)) if is_frame(X) else int(X.shape[1])


def _names(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(frame, "column_names") else frame.columns)


def _listed_under(data: Mapping[str, Any], key: str) -> list[str]:
    names = data.get(key) or []
    return list(map(str, names)) if isinstance(names, list | tuple | Mapping) else [str(names)]


def _unstated(names: Sequence[str], data: Mapping[str, Any]) -> list[str]:
    """The columns that the `data` section leaves to graphc."""
    keys = "ignore", "numeric", "categorical", "dates", "text", "weight", "group"
    stated = {name_key(name) for key in keys for name in _listed_under(data, key)}
    return [name for name in names if name_key(name) not in stated]


def _warn_of_unused(frame: Any, model: Model, data: Mapping[str, Any]) -> None:
    """The command says so in its summary, which an estimator does not print."""
    fitted = model._state.preprocessing
    used = set(map(name_key, fitted.columns if fitted else ()))
    unused = [name for name in _unstated(list(map(str, _names(frame))), data) if name_key(name) not in used]
    if unused and not data.get("features"):
        warnings.warn(
            f"left out columns that are empty or seldom repeat: {listed(unused)}\nhelp: in `overrides`, list each "
            "under `data.ignore`, or under `data.numeric`, `data.categorical`, `data.dates` or `data.text` to use it",
            GraphcWarning,
            stacklevel=4,
        )


def _has_names(frame: Any) -> bool:
    return all(isinstance(name, str) for name in _names(frame))


def _needs_names(spec: Spec, frame: Any) -> bool:
    """A frame of plain numbers under pandas' default 0, 1, 2 is an array, and so is one that feeds indices."""
    if _COLUMN_KEYS & spec.data.keys() or any(node.columns for node in spec.network.inputs.values()):
        return True
    if not _has_names(frame):
        return any(dtype.kind not in "biuf" for dtype in frame.dtypes)
    return not spec.network.index_limits or not np.issubdtype(np.asarray(frame).dtype, np.number)
