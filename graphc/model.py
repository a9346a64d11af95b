"""A model: a network with its weights, and the things that users do with one."""

import os
import pickle
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from graphc.core.params import Params, by_node
from graphc.core.settings import Settings, assignments
from graphc.core.state import State, load_state, new_state
from graphc.fitting.fitting import Training
from graphc.history import History
from graphc_compiler.layers.base import Symbol
from graphc_compiler.spec import Spec, build_spec, check_data, check_train
from graphc_runtime.data import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.storage import model_file
from graphc_runtime.system import claims
from graphc_runtime.trainer.handlers import Callback
from graphc_runtime.trainer.loop import Handler, Scores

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
    return Model(load_state(Path(path), assignments(overrides) if isinstance(overrides, Mapping) else overrides))


def _unpickle(state: bytes) -> Model:
    return Model(pickle.loads(state))


def _declines(x: object) -> None:
    """Stands for the quick way to predict, where there is none."""


class Model:
    """A network with its weights, made from the builder's last node (or several), or by `graphc.load`.

    Data, `x`, is an array, a dict of arrays by input name, a pandas or Polars frame, or a file's path. Targets, `y`,
    are an array, a dict of arrays by output name, or the names of a table's columns.

    Any number of threads may use a model at once, except that `fit` needs it to itself.
    """

    def __init__(
        self,
        outputs: Symbol | Sequence[Symbol] | Mapping[str, Symbol] | Spec | State,
        *,
        seed: int | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        """`seed` is a spec's `train.seed`, and `data` holds keys of its `data` section."""
        if not isinstance(outputs, State):
            spec = outputs if isinstance(outputs, Spec) else build_spec(outputs)
            data, train = {**spec.data, **check_data(data or {})}, {**spec.train, **check_train({"seed": seed})}
            outputs = new_state(spec.replace(data=data, train=train))
        self._state = outputs
        self._quick: Callable[[object], Any] = _declines
        self._lock = threading.Lock()
        self._fitter: int | None = None  # the thread that is in `fit`
        self._fits = 0
        self._last_call: tuple[str, Settings] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._reading(pickle.dumps),)

    def __deepcopy__(self, memo: object) -> Model:
        return Model(self._reading(State.copy))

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
        return self._state.params

    @params.setter
    def params(self, values: Mapping[str, Mapping[str, Any]]) -> None:
        self.params.update(values)

    @property
    def members(self) -> list[Model]:
        """Copies of an ensemble's members. Any other model has none."""
        return [Model(self._state.member(number)) for number in range(len(self._state.members))]

    @property
    def history(self) -> History:
        """Of the last fit."""
        return History.of(self._state.history)

    @property
    def classes(self) -> Any:
        """A trained classifier's labels, in the order of its outputs; by output name if there are several."""
        targets = self._state.programs.preprocessing.targets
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
        from graphc.visual.report import check_destination, render, write

        check_destination(Path(path), [x, *self._state.data_files()])
        write(Path(path), self._reading(lambda state: render(state, x, y)))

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
        model_file.write(Path(path), "model", *self._reading(State.contents))

    def export(self, path: FilePath) -> None:
        """Writes an ONNX file, with the scaling of inputs and outputs inside it and the labels in its metadata."""
        from graphc.export import serialize, write

        write(Path(path), self._reading(serialize))

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *,
        validation: Any = None,
        callbacks: Sequence[Callable[[int, Scores], object]] | None = None,
        progress: bool = True,
        checkpoint: FilePath | None = None,
        resume: bool = False,
        **train: Any,
    ) -> History:
        """Trains from the current weights, on the spec's data unless `x` is given.

        `train` takes every key of a spec's `train` section. `validation` is a share of the rows, a count, or data such
        as `(x, y)`. Each callback gets the epoch, from 1, and its scores, and may return True to stop. `checkpoint` is
        a file to save the run in as it goes, and with `resume` to pick it up from.
        """
        callbacks = [callbacks] if callable(callbacks) else callbacks or ()
        if not all(map(callable, callbacks)):
            raise GraphcError("each of `callbacks` must be a function of the epoch and its scores")
        for name in train.keys() & _KERAS_ARGUMENTS:
            raise GraphcError(f"`fit` has no `{name}`; here it is called `{_KERAS_ARGUMENTS[name]}`")
        if resume and checkpoint is None:
            raise GraphcError("`resume=True` needs `checkpoint=`, the file to resume from")
        with self._lock:
            if self._fitter is not None:
                raise GraphcError("this model is already being trained")
            self._fitter, self._fits, self._quick = threading.get_ident(), self._fits + 1, _declines
        try:
            epochs = train.pop("epochs") if type(train.get("epochs")) is int and train["epochs"] >= 0 else None
            training = Training(self._state, self._settings_for_fit(train), epochs, x, y, validation)
            handlers: list[Handler] = list(map(Callback, callbacks))
            if checkpoint is None:
                return self._train(training, handlers, progress)
            with claims.claimed(Path(checkpoint)) as path:
                training.save_checkpoints(path, resume=resume)
                return self._train(training, handlers, progress)
        finally:
            self._fitter = None

    def predict(self, x: Any) -> Any:
        """The outputs, a regression's in its own units: an array or, if there are several, a dict of arrays."""
        quick = self._quick
        outputs = quick(x)
        if outputs is not None and quick is self._quick:  # or else a fit began meanwhile
            return outputs
        return self._reading(lambda state: self._predict(state, x))

    def spread(self, x: Any) -> Any:
        """For each value of `predict`, its standard deviation among an ensemble's members."""
        programs = self._state.programs
        return _sole(programs.spread(programs.preprocessing.encode(x), self._state.settings))

    def predict_labels(self, x: Any) -> Any:
        """A classifier's labels, as the data spelled them."""
        return self._classify(x, TargetEncoding.labels)

    def predict_probabilities(self, x: Any) -> Any:
        """A classifier's probability for each of `classes`, whether or not its network ends in a softmax."""
        return self._classify(x, TargetEncoding.class_probabilities)

    def activations(self, x: Any, node: str, *, activated: bool = True) -> NDArray[Any]:
        """A node's values for each row, as in prediction. They have had any `activation` option, if `activated`."""

        def values(state: State) -> NDArray[Any]:
            state.require_single("looked inside")
            programs = state.programs
            return programs.activations(programs.preprocessing.encode(x), node, activated, state.settings)

        return self._reading(values)

    def evaluate(self, x: Any = None, y: Any = None, *, part: str | None = None, **train: Any) -> Scores:
        """The loss and metrics over all rows of `x` or, without it, over the test rows of the spec's data.

        `part` picks the `train`, `validation` or `test` rows of either, as `fit` split them.
        `loss=` and `metrics=` replace those that the model was trained with.
        """

        def scores(state: State) -> Scores:
            programs, settings = state.judged_by(train)
            if x is None or part:
                return programs.evaluate(state.own_data(part or "test", x, y), settings)
            return programs.evaluate(programs.preprocessing.encode(x, y, targets=True), settings)

        return self._reading(scores)

    def value_and_grad(self, x: Any, y: Any = None, **train: Any) -> tuple[float, dict[str, dict[str, NDArray[Any]]]]:
        """The mean loss, with any penalties, and its gradient under the keys of `params`. Dropout is off."""

        def differentiate(state: State) -> tuple[float, dict[str, NDArray[Any]]]:
            state.require_single("differentiated")
            programs, settings = state.judged_by(train)
            return programs.value_and_grad(programs.preprocessing.encode(x, y, targets=True), settings)

        loss, gradients = self._reading(differentiate)
        return loss, by_node(gradients)

    def _train(self, training: Training, handlers: list[Handler], progress: bool) -> History:
        before, learner = self._state, training.run.learner
        self._state, first_step = training.state, learner.step
        try:
            return History.of(training.train(handlers, progress=progress))
        except GraphcError:
            if learner.step == first_step:  # nothing was learned, so a next try owes nothing to this data or these keys
                self._state = before
            raise

    def _predict(self, state: State, x: Any) -> Any:
        programs = state.programs
        outputs = programs.predict(programs.preprocessing.encode(x), state.settings)
        first, *others = programs.preprocessing.inputs.values()
        if self._quick is _declines and first.raw and not others and len(outputs) == 1 and not state.members:
            engine, limit = programs.predictor(state.settings), first.index_count
            with self._lock:
                if self._fitter is None and state is self._state:
                    self._quick = partial(engine.predict_indices, limit) if limit else engine.predict
        return _sole(outputs)

    def _classify(self, x: Any, decode: Callable[[TargetEncoding, NDArray[Any]], NDArray[Any]]) -> Any:
        def classify(state: State) -> dict[str, NDArray[Any]]:
            programs = state.programs
            targets = programs.preprocessing.targets
            classifiers = [name for name, target in targets.items() if target.task == "classification"]
            if not classifiers:
                raise GraphcError("this model predicts numbers, not classes; use `predict`")
            outputs = programs.predict(programs.preprocessing.encode(x), state.settings, decoded=False)
            return {name: decode(targets[name], outputs[name]) for name in classifiers}

        return _sole(self._reading(classify))

    def _reading[T](self, read: Callable[[State], T]) -> T:
        """Refuses a result from weights that another thread's `fit` may have been changing. Readers never wait."""
        fits = self._fits
        if self._fitter in (None, threading.get_ident()):
            result = read(self._state)
            if fits == self._fits:
                return result
        raise GraphcError(
            "this model is being trained by another thread\n"
            "help: use a `copy.deepcopy` of it, made before `fit` or in one of its callbacks"
        )

    def _settings_for_fit(self, train: dict[str, Any]) -> Settings:
        """A call that repeats the last is spared the checks, which would cost more than a short fit does."""
        call = repr(train)
        if self._last_call == (call, self._state.settings):
            return self._state.settings
        settings = self._state.settings_for_fit(train)
        self._last_call = None if settings.init_from else (call, settings)
        return settings


def _sole(by_output: dict[str, Any]) -> Any:
    return next(iter(by_output.values())) if len(by_output) == 1 else by_output
