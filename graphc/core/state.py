"""All that a model is, and how it goes into a file and comes back."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import graphc
from graphc.core.binding import parts_of, require_agreement, signature_of
from graphc.core.footprint import require_room_to_draw
from graphc.core.params import Params
from graphc.core.programs import Programs
from graphc.core.settings import Settings, lasting, layered
from graphc_compiler.spec import Spec, check_train, load_spec, parse_spec
from graphc_compiler.spec.stand_ins import ModelFile
from graphc_runtime.data import DataSplit, Preprocessing, prepare
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.trainer import checkpoints
from graphc_runtime.trainer.history import History
from graphc_runtime.trainer.loop import Learner
from graphc_runtime.typing import Arrays


@dataclass
class State:
    spec: Spec
    """As it was written, with the shapes that data has since given it."""
    settings: Settings
    """Of the last fit, or of the spec before one."""
    weights: Store | None = None
    """None until they are first needed, so that data can still decide their shapes, and `fit` their seed."""
    preprocessing: Preprocessing | None = None
    """None until the model is fitted."""
    class_weights: Mapping[str, list[float]] = field(default_factory=dict)
    epochs: int = 0
    """That the last fit was asked for. They are apart from the settings, which need not be made again for them."""
    history: History = field(default_factory=History)
    provenance: dict[str, Any] = field(default_factory=dict)
    learner: Learner | None = None
    """The optimizer as the last fit left it."""
    members: tuple[Store, ...] = ()
    """An ensemble has these in place of `weights`."""

    def require_single(self, done: str) -> None:
        if self.members:
            raise GraphcError(
                f"this model is an ensemble of {len(self.members):,}, so it cannot be {done}\n"
                "help: in Python, each of its `members` is a model that can"
            )

    def member(self, number: int) -> State:
        """A copy of one. Members' seeds count up from the first's, whose history is kept."""
        settings = Settings(self.spec, {**self.settings.section, "seed": self.settings.seed + number})
        history = History() if number else self.history
        return replace(self, settings=settings, weights=store_of(self.members[number]), history=history, members=())

    def copy(self) -> State:
        """It shares only what never changes."""
        weights, learner, history = deepcopy((self.weights, self.learner, self.history))
        return replace(self, weights=weights, learner=learner, history=history)

    @cached_property
    def programs(self) -> Programs:
        return self._programs_for(self.settings)

    @cached_property
    def params(self) -> Params:
        self.require_single("read as one set of weights")
        return Params(self.programs.weights)

    def settings_for_fit(self, keywords: Mapping[str, Any]) -> Settings:
        """The keywords, then the spec, then what the last fit used."""
        given, written = check_train(keywords), dict(self.spec.train)
        if self.preprocessing:  # it has been trained since, which copying again would undo
            written.pop("init_from", None)
        settings = Settings(self.spec, layered(lasting(self.settings.section), written, given))
        if "init_from" in given:
            settings.init_from = Path(given["init_from"])  # relative to the caller, not to the spec
        return settings

    def judged_by(self, keywords: Mapping[str, Any]) -> tuple[Programs, Settings]:
        """With another loss or other metrics."""
        if not keywords:
            return self.programs, self.settings
        if unknown := keywords.keys() - {"loss", "losses", "metrics"}:
            raise GraphcError(f"`{min(unknown)}` has no meaning here: the options are `loss`, `losses` and `metrics`")
        if (key := repr(keywords)) not in self._judges:
            settings = Settings(self.spec, layered(self.settings.section, check_train(keywords)))
            self._judges[key] = self.programs if self.preprocessing else self._programs_for(settings), settings
        return self._judges[key]

    @cached_property
    def _judges(self) -> dict[str, tuple[Programs, Settings]]:
        return {}

    def _programs_for(self, settings: Settings) -> Programs:
        """Before any fit, arrays are taken as they are, and the loss alone says what a target means."""
        network = self.spec.network
        if not network.complete:
            raise GraphcError(
                f"`{self.spec.name}` takes some of its shapes from data, so it has no weights until it is trained\n"
                "help: train it first, or give every input a `shape` and every `units: auto` a number"
            )
        if self.members:
            from graphc.core.ensemble import Ensemble

            assert self.preprocessing
            return Ensemble(network, self.members, self.preprocessing, self.class_weights, settings)
        if self.weights is None:
            require_room_to_draw(network)
            self.weights = store_of(network.initial_weights(self.settings.seed))
        preprocessing = self.preprocessing or Preprocessing.plain(signature_of(self.spec, settings))
        return Programs(network, self.weights, preprocessing, self.class_weights)

    def own_data(self, part: str, x: Any = None, y: Any = None) -> DataSplit:
        """A part of the data that it was trained on, by default the spec's, read again and split as it was then."""
        if not self.preprocessing or (x is None and self.provenance.get("data")):
            raise GraphcError("this model was not trained on its spec's own data, so it needs to be given some")
        spec, held = self.spec, self.provenance.get("validation")
        signature = signature_of(spec, self.settings)
        dataset = prepare(
            spec.data, signature, folder=spec.folder, x=x, y=y, validation=held, fitted=self.preprocessing
        )
        parts = parts_of(dataset)
        if x is not None and len(dataset.train) != self.provenance.get("rows"):
            raise GraphcError("`part=` needs the very data that `fit` was given; leave it out to score all rows")
        if part not in parts:
            raise GraphcError(f"the data has no `{part}` part, only {' and '.join(parts)}; choose with `part=`")
        return parts[part]

    def data_files(self) -> list[Path]:
        """Where the files that its spec names may be. A saved model does not record the folder of its spec."""
        sources = [self.spec.data.get(key) for key in ("train", "validation", "test")]
        names = [name for each in sources for name in (each.values() if isinstance(each, Mapping) else [each])]
        return [at / name for name in names if isinstance(name, str) for at in (self.spec.folder, Path())]

    @cached_property
    def resolved_spec(self) -> Spec:
        """With the `train` section that the last fit really used."""
        if not self.preprocessing:
            return self.spec
        return self.spec.replace(train={**self.settings.section, "epochs": self.epochs})

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        """What its file holds. The arrays are copies, which later training leaves alone."""
        by_member = {f"{n}/{name}": array for n, each in enumerate(self.members) for name, array in each.items()}
        weights = store_of(by_member or self.programs.weights)
        require_finite(weights, "the model cannot be saved")
        history, recorded = self.history.pack()
        members = {"members": len(self.members)} if self.members else {}
        return {**self.description(), "history": history, **members}, {**weights, **recorded}

    def description(self) -> dict[str, Any]:
        """What a file needs, beside weights and a history, to be a model."""
        return {
            "spec": self.resolved_spec.to_json(),
            "preprocessing": self.preprocessing and self.preprocessing.to_json(),
            "class_weights": self.class_weights,
            "loss_expects": {goal.loss.kind: goal.loss.expects for goal in self.settings.goals.values() if goal.loss},
            "provenance": {"graphc": graphc.__version__, **self.provenance},
        }

    def __getstate__(self) -> dict[str, Any]:
        # Traces and machine code are left behind, and made again when the copy needs them.
        return {each.name: getattr(self, each.name) for each in fields(self)}


def new_state(spec: Spec) -> State:
    return State(spec, Settings(spec, spec.train))


def load_state(path: Path, overrides: Sequence[str] = ()) -> State:
    """From a spec or a model file."""
    if model_file.is_model_file(path) or model_file.is_pickle(path):
        return read_model(path, overrides)
    return new_state(load_spec(path, overrides))


def read_model(path: Path, overrides: Sequence[str] = ()) -> State:
    """From a model's file, or a checkpoint."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise GraphcError(f"{path} is a spec, not a trained model\nhelp: `graphc train {path}` makes one")
    with model_file.read(path, "model", "checkpoint") as (saved, arrays):
        if saved["kind"] == "checkpoint":
            saved, arrays = checkpoints.model_within(saved, arrays)
        source = ModelFile(str(path), loss_expects=dict(saved.get("loss_expects", {})))
        state = new_state(replace(parse_spec(saved["spec"], source, overrides), folder=path.parent))
        state.spec.network.require_complete()
        state.members = tuple(_weights(path, state.spec, arrays, f"{n}/") for n in range(saved.get("members", 0)))
        state.weights = None if state.members else _weights(path, state.spec, arrays)
        if saved["preprocessing"] is not None or state.members:
            state.preprocessing = Preprocessing.from_json(saved["preprocessing"])
            require_agreement(state.spec.network, state.preprocessing)
        state.class_weights = {name: list(map(float, each)) for name, each in saved["class_weights"].items()}
        state.epochs = state.settings.section["epochs"]
        state.history = History.unpack(saved["history"], arrays)
        state.provenance = dict(saved["provenance"])
    return state


def _weights(path: Path, spec: Spec, arrays: Arrays, prefix: str = "") -> Store:
    weights = Store({name: weight.tensor.shape for name, weight in spec.network.sketch.weights.items()})
    for name, shape in weights.shapes.items():
        found = arrays.get(prefix + name)
        if found is None or found.shape != shape or found.dtype != np.float32:
            raise GraphcError(f"{path} has no float32 `{prefix}{name}` of shape {shape}, which the spec needs")
        weights[name][...] = found
    require_finite(weights, f"{path} is damaged")
    return weights


def store_of(arrays: Arrays) -> Store:
    store = Store({name: array.shape for name, array in arrays.items()})
    for name, array in arrays.items():
        store[name][...] = array
    return store


def require_finite(weights: Store, failure: str) -> None:
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise GraphcError(f"{failure}: `{name}` holds NaN or infinity")
