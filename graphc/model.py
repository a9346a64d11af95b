"""A model: a network with its weights, and the things that users do with one."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from graphc.config import TrainConfig, as_overrides
from graphc.fitting.backtest import backtest_scores, backtested
from graphc.fitting.planning import plan_training
from graphc.fitting.training import Training
from graphc.history import History
from graphc.state import ModelState
from graphc.state.params import Params, by_node
from graphc.state.serialization import file_contents, from_pickled, load_state, to_pickled
from graphc_compiler.layers.base import Symbol
from graphc_compiler.spec import Spec, build_spec, check_data, check_train
from graphc_runtime.data import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.storage import model_file
from graphc_runtime.system import files, locks
from graphc_runtime.trainer.handlers import Callback
from graphc_runtime.trainer.loop import Scores

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["History", "Model", "load"]

type FilePath = str | os.PathLike[str]

_KERAS_ARGUMENTS = {"validation_data": "validation", "validation_split": "validation", "verbose": "progress"}


def load(path: FilePath, overrides: Mapping[str, Any] | Sequence[str] = ()) -> Model:
    """The model of a spec or a model file. `overrides` are `{"train.epochs": 3}`, or a list as `--set` takes them."""
    overrides = [overrides] if isinstance(overrides, str) else overrides
    return Model(load_state(Path(path), as_overrides(overrides) if isinstance(overrides, Mapping) else overrides))


def _unpickle(pickled: bytes) -> Model:
    """The pickles of graphc 0.1.0 call this function, so it must keep its name and its module."""
    from graphc.state.old_pickles import convert

    return Model(from_pickled(convert(pickled)))


def _no_fast_path(x: object) -> None:
    """Stands in for a fast path, which gives None for any data that it cannot take."""


class Model:
    """A network with its weights, made from the builder's last node (or several), or by `graphc.load`.

    Data, `x`, is an array, a dict of arrays by input name, a pandas or Polars frame, or a file's path. Targets, `y`,
    are an array, a dict of arrays by output name, or the names of a table's columns.

    Any number of threads may use a model at once, except that `fit` needs it to itself.
    """

    def __init__(
        self,
        outputs: Symbol | Sequence[Symbol] | Mapping[str, Symbol] | Spec | ModelState,
        *,
        seed: int | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        """`seed` is a spec's `train.seed`, and `data` holds keys of its `data` section."""
        if not isinstance(outputs, ModelState):
            spec = outputs if isinstance(outputs, Spec) else build_spec(outputs)
            data, train = {**spec.data, **check_data(data or {})}, {**spec.train, **check_train({"seed": seed})}
            outputs = ModelState.untrained(spec.replace(data=data, train=train))
        self._state = outputs
        """Only this class replaces it, under the lock: when weights are first needed, and in `fit`."""
        self._lock = threading.Lock()
        self._fitting_thread: int | None = None
        self._fits_started = 0
        self._fast_predict: Callable[[object], Any] = _no_fast_path
        self._last_fit: tuple[str, TrainConfig] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self._reading(to_pickled, needs_weights=False)

    def __setstate__(self, pickled: Mapping[str, Any]) -> None:
        Model.__init__(self, from_pickled(pickled))

    def __deepcopy__(self, memo: object) -> Model:
        return Model(self._reading(ModelState.copy, needs_weights=False))

    def __repr__(self) -> str:
        state = self._state
        return f"<graphc.Model {state.spec.name!r}, {'trained' if state.preprocessing else 'not trained'}>"

    def _repr_html_(self) -> str:
        from graphc.visual.notebook import model_html

        return model_html(self.spec)

    @property
    def spec(self) -> Spec:
        """With the shapes and `train` keys that the last fit used."""
        return self._state.resolved_spec

    @property
    def graph(self) -> nx.DiGraph[str]:
        """The layers, with `op` and `shape` on each node."""
        return self._state.spec.network.graph

    @property
    def params(self) -> Params:
        """The weights by node and name. They are the live arrays: write into them, or assign to them."""
        return self._with_weights().params

    @params.setter
    def params(self, values: Mapping[str, Mapping[str, Any]]) -> None:
        self.params.update(values)

    @property
    def members(self) -> list[Model]:
        """Copies of an ensemble's members. Any other model has none."""
        return [Model(self._state.member(number)) for number in range(len(self._state.members))]

    @property
    def history(self) -> History:
        """The scores of the last fit."""
        return History().assign(self._state.history)

    @property
    def backtest(self) -> dict[str, Scores]:
        """A forecaster's scores by rolling origin, and the seasonal naive forecast's. Empty for any other model."""
        return backtest_scores(self._state)

    @property
    def classes(self) -> Any:
        """A trained classifier's labels, in the order of its outputs; by output name if there are several."""
        targets = self._with_weights().programs.preprocessing.targets
        return _sole({name: target.classes for name, target in targets.items()})

    def table(self, batch: int | None = None) -> str:
        from graphc_compiler.display import table

        return table(self.spec, batch)

    def mermaid(self) -> str:
        from graphc_compiler.display import mermaid

        return mermaid(self.spec)

    def svg(self) -> str:
        from graphc.visual import svg

        return svg(self.spec)

    def report(self, path: FilePath, x: Any = None, y: Any = None) -> None:
        """Writes a web page of the graph, the learning curves and, given data, the model's mistakes on it."""
        from graphc.visual.report import check_destination, render

        check_destination(Path(path), [x, *self._state.data_files()])
        files.replace_contents(Path(path), self._reading(lambda state: render(state, x, y)).encode())

    def plot_loss_surface(
        self,
        x: Any = None,
        y: Any = None,
        *,
        over: Sequence[str] | None = None,
        histories: Sequence[Mapping[str, Any]] | None = None,
        limits: Sequence[Sequence[float]] | None = None,
        axes: Axes | None = None,
        **train: Any,
    ) -> Figure:
        """The loss on `x`, or on the spec's training rows, as two numbers such as `dense_0.kernel[0, 1]` vary.

        Each of `histories`, by default the last fit's, is drawn as a path; it must have recorded those weights.
        `limits` holds a low and a high value for each number, and `loss=` replaces the model's own.
        """
        from graphc.visual.plots import contours
        from graphc.visual.surface import loss_surface

        return contours(self._reading(lambda state: loss_surface(state, x, y, over, histories, limits, **train)), axes)

    def to_yaml(self) -> str:
        return self.spec.to_yaml()

    def save(self, path: FilePath) -> None:
        """Writes one safetensors file. Whatever happens meanwhile, `path` holds the old file or the new one, whole."""
        model_file.check_name(Path(path))
        model_file.write(Path(path), "model", *self._reading(file_contents))

    def export(self, path: FilePath) -> None:
        """Writes an ONNX file, with the scaling of inputs and outputs inside it and the labels in its metadata."""
        from graphc.exporting.onnx_file import serialize, write

        write(Path(path), self._reading(serialize))

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        validation: Any = None,
        callbacks: Sequence[Callable[[int, Scores], object]] | None = None,
        progress: bool = True,
        checkpoint: FilePath | None = None,
        resume: bool = False,
        **train: Any,
    ) -> History:
        """Trains from the current weights, on the spec's data unless `x` is given.

        `train` takes every key of a spec's `train` section. `sample_weight` says how much each row counts. `validation`
        is a share of the rows, a count, or data such as `(x, y)` or `(x, y, sample_weight)`. Each callback gets the
        epoch, from 1, and its scores, and may return True to stop. `checkpoint` is a file to save the run in as it
        goes, and with `resume` to pick it up from.
        """
        callbacks = [callbacks] if callable(callbacks) else callbacks or ()
        if not all(map(callable, callbacks)):
            raise GraphcError("each of `callbacks` must be a function of the epoch and its scores")
        for name in train.keys() & _KERAS_ARGUMENTS:
            raise GraphcError(f"`fit` has no `{name}`; here it is called `{_KERAS_ARGUMENTS[name]}`")
        if resume and checkpoint is None:
            raise GraphcError("`resume=True` needs `checkpoint=`, the file to resume from")
        with self._lock:
            if self._fitting_thread is not None:
                raise GraphcError("this model is already being trained")
            self._fitting_thread, self._fast_predict = threading.get_ident(), _no_fast_path
            self._fits_started += 1
        try:
            source = {"x": x, "y": y, "sample_weight": sample_weight, "validation": validation}
            resumed = Path(checkpoint) if checkpoint and resume else None
            training = plan_training(self._state, self._config_for_fit(train), resumed=resumed, **source)
            options: dict[str, Any] = {"progress": progress, "callbacks": list(map(Callback, callbacks))}
            if checkpoint is None:
                return self._train(training, **options)
            with locks.locked(Path(checkpoint)) as path:
                return self._train(training, checkpoints=training.open_checkpoints(path, resume=resume), **options)
        finally:
            self._fitting_thread = None

    def predict(self, x: Any, *, device: str = "cpu") -> Any:
        """The outputs, a regression's in its own units: an array or, if there are several, a dict of arrays.

        `device` takes the values of `train.device`, here and in the other methods.
        """
        fast_predict = self._fast_predict if device == "cpu" else _no_fast_path
        outputs = fast_predict(x)
        if outputs is not None and fast_predict is self._fast_predict:  # or else a fit began meanwhile
            return outputs
        return self._reading(lambda state: self._predict(state, x, device))

    def forecast(
        self, x: Any, horizon: int | None = None, *, interval: float | None = None, device: str = "cpu"
    ) -> dict[str, NDArray[Any]]:
        """The steps after each series of `x`, as the columns of `predict --horizon`. By default, one horizon."""
        from graphc.predicting.forecasting import forecast_arrays

        return self._reading(lambda state: forecast_arrays(state, x, horizon, interval, device))

    def predict_interval(self, x: Any, coverage: float = 0.9, *, device: str = "cpu") -> Any:
        """The lower and upper bounds between which that share of new rows fall, by output if there are several."""
        from graphc.predicting.intervals import bounds_of

        def bounds(state: ModelState) -> Any:
            programs = state.programs.on(device)
            return bounds_of(state, programs.predict(programs.preprocessing.encode(x), decoded=False), coverage)

        return _sole(self._reading(bounds))

    def spread(self, x: Any) -> Any:
        """For each value of `predict`, its standard deviation among an ensemble's members."""
        programs = self._with_weights().programs
        return _sole(programs.spread(programs.preprocessing.encode(x)))

    def predict_labels(self, x: Any, *, device: str = "cpu") -> Any:
        """A classifier's labels, as the data spelled them."""
        return self._classify(x, TargetEncoding.labels, device)

    def predict_probabilities(self, x: Any, *, device: str = "cpu") -> Any:
        """A classifier's probability for each of `classes`, whether or not its network ends in a softmax."""
        return self._classify(x, TargetEncoding.class_probabilities, device)

    def explain(self, x: Any, *, device: str = "cpu") -> dict[str, NDArray[Any]]:
        """`base` and each `share_COLUMN`, by row. They add up to the prediction, or its class's probability."""
        from graphc.predicting.explainer import Explainer

        return self._reading(lambda state: Explainer(state, device)(state.programs.preprocessing.encode(x)))

    def activations(self, x: Any, node: str, *, activated: bool = True) -> NDArray[Any]:
        """A node's values for each row, as in prediction. They have had any `activation` option, if `activated`."""

        def values(state: ModelState) -> NDArray[Any]:
            state.require_single("looked inside")
            programs = state.programs
            return programs.activations(programs.preprocessing.encode(x), node, activated)

        return self._reading(values)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        part: str | None = None,
        device: str = "cpu",
        **train: Any,
    ) -> Scores:
        """The loss and metrics over all rows of `x` or, without it, over the test rows of the spec's data.

        `part` picks the `train`, `validation` or `test` rows of either, as `fit` split them, wherever they are now.
        `loss=` and `metrics=` replace those that the model was trained with.
        """

        def scores(state: ModelState) -> Scores:
            programs = state.programs_scored_by(train).on(device)
            if x is None or part:
                return programs.evaluate(state.reread_part(part or "test", x, y, sample_weight))
            return programs.evaluate(programs.preprocessing.encode(x, y, targets=True, sample_weight=sample_weight))

        return self._reading(scores)

    def value_and_grad(
        self, x: Any, y: Any = None, *, sample_weight: Any = None, **train: Any
    ) -> tuple[float, dict[str, dict[str, NDArray[Any]]]]:
        """The mean loss, with any penalties, and its gradient under the keys of `params`. Dropout is off."""

        def differentiate(state: ModelState) -> tuple[float, dict[str, NDArray[Any]]]:
            state.require_single("differentiated")
            programs = state.programs_scored_by(train)
            return programs.value_and_grad(
                programs.preprocessing.encode(x, y, targets=True, sample_weight=sample_weight)
            )

        loss, gradients = self._reading(differentiate)
        return loss, by_node(gradients)

    def _train(self, training: Training, **options: Any) -> History:
        """The model takes on its next state before the first step, so that callbacks and Ctrl-C find it."""
        first_step = training.run.optimizer.step
        with self._lock:
            before, self._state = self._state, training.state
        try:
            trained = backtested(training.train(**options), training.data)
            with self._lock:
                self._state = trained
            return History().assign(trained.history)
        except GraphcError:
            if training.run.optimizer.step == first_step:  # nothing was learned, so forget this data and these keys
                with self._lock:
                    self._state = before
            raise

    def _predict(self, state: ModelState, x: Any, device: str) -> Any:
        """The general path. For one plain input and one output, it also sets up the fast path for later calls."""
        programs = state.programs.on(device)
        outputs = programs.predict(programs.preprocessing.encode(x))
        first, *others = programs.preprocessing.inputs.values()
        target, *more = programs.preprocessing.targets.values()
        is_simple = first.raw and not (others or more or state.members or target.needs_float64)
        if is_simple and self._fast_predict is _no_fast_path and (engine := programs.predictor().native):
            limit = first.index_count
            with self._lock:
                if self._fitting_thread is None and state is self._state:
                    self._fast_predict = partial(engine.predict_indices, limit) if limit else engine.predict
        return _sole(outputs)

    def _classify(self, x: Any, decode: Callable[[TargetEncoding, NDArray[Any]], NDArray[Any]], device: str) -> Any:
        def classify(state: ModelState) -> dict[str, NDArray[Any]]:
            programs = state.programs.on(device)
            targets = programs.preprocessing.targets
            classifiers = [name for name, target in targets.items() if target.task == "classification"]
            if not classifiers:
                raise GraphcError("this model predicts numbers, not classes; use `predict`")
            outputs = programs.predict(programs.preprocessing.encode(x), decoded=False)
            return {name: decode(targets[name], outputs[name]) for name in classifiers}

        return _sole(self._reading(classify))

    def _with_weights(self) -> ModelState:
        """The state, with its initial weights drawn if it had none. If threads race to draw them, one wins."""
        state = self._state
        if (drawn := state.with_weights()) is state:
            return state
        with self._lock:
            if self._state is state:
                self._state = drawn
        return self._with_weights()

    def _reading[T](self, read: Callable[[ModelState], T], *, needs_weights: bool = True) -> T:
        """Calls `read`, and fails if another thread's `fit` may have changed the weights meanwhile. It never waits."""
        fits_started = self._fits_started
        if self._fitting_thread in (None, threading.get_ident()):
            result = read(self._with_weights() if needs_weights else self._state)
            if fits_started == self._fits_started:
                return result
        raise GraphcError(
            "this model is being trained by another thread\n"
            "help: use a `copy.deepcopy` of it, made before `fit` or in one of its callbacks"
        )

    def _config_for_fit(self, train: dict[str, Any]) -> TrainConfig:
        """A call like the last one, but for its `epochs`, skips the checks, which cost more than a short fit does."""
        epochs = train.pop("epochs") if type(train.get("epochs")) is int and train["epochs"] >= 0 else None
        call, config = repr((train, epochs is None)), self._state.config
        if self._last_fit != (call, config):
            config = self._state.config_for_fit(train)
        if epochs is not None:
            config = config.with_epochs(epochs)
        self._last_fit = None if config.init_from else (call, config)
        return config


def _sole(by_output: dict[str, Any]) -> Any:
    return next(iter(by_output.values())) if len(by_output) == 1 else by_output
