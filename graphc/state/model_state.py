"""Everything that defines a model, as one value."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from graphc.config import TrainConfig, carried_over, merge_sections
from graphc.programs import Programs
from graphc.state.data_shapes import parts_of, signature_of
from graphc.state.params import Params
from graphc.state.weights import draw_weights
from graphc_compiler.spec import Spec, check_train
from graphc_runtime.data import DataSplit, Preprocessing, SeenRows, Signature, UnrecordedRows, prepare
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.trainer.loop import OptimizerState
from graphc_runtime.wording import joined


@dataclass(frozen=True, eq=False)
class ModelState:
    """No field is ever assigned: a change gives a new state, which may share the arrays of the old one.

    Three fields are live. A training run writes into `weights`, `optimizer` and `history`, and users into `weights`.
    """

    spec: Spec
    """As it was written, plus the shapes that data has decided."""
    config: TrainConfig
    """That of the last fit or, before any fit, the spec's."""
    weights: Store | None = None
    """None until they are first needed, so that data can still decide their shapes, and `fit` their seed."""
    preprocessing: Preprocessing | None = None
    """None until the model is fitted."""
    class_weights: Mapping[str, list[float]] = field(default_factory=dict)
    history: EpochLog = field(default_factory=EpochLog)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The name and size of the data that the last fit used."""
    optimizer: OptimizerState | None = None
    members: tuple[Store, ...] = ()
    """An ensemble has these in place of `weights`."""
    seen: SeenRows | UnrecordedRows | None = None
    """The rows that it has trained on, and those that the last fit held out."""
    compiled: InitVar[Programs | None] = None
    """Programs that already exist for these very fields."""

    def __post_init__(self, compiled: Programs | None) -> None:
        if compiled:
            vars(self)["programs"] = compiled

    @staticmethod
    def untrained(spec: Spec) -> ModelState:
        return ModelState(spec, TrainConfig.of(spec, spec.train))

    def with_weights(self) -> ModelState:
        """This state if it has weights, and otherwise one with the initial weights of its seed."""
        if self.weights is not None or self.members:
            return self
        if not self.spec.network.complete:
            raise GraphcError(
                f"`{self.spec.name}` takes some of its shapes from data, so it has no weights until it is trained\n"
                "help: train it first, or give every input a `shape` and every `units: auto` a number"
            )
        return replace(self, weights=draw_weights(self.spec.network, self.config.seed))

    def restarted(self, seed: int) -> ModelState:
        """A state that trains as a new one would, but on this one's programs. It overwrites this one's weights."""
        if self.members:
            return ModelState(self.spec, self.config)
        for name, initial in self.spec.network.initial_weights(seed).items():
            self.programs.weights[name][...] = initial
        return replace(self, optimizer=self.optimizer and self.optimizer.at_step(0), compiled=self.programs)

    def member(self, number: int) -> ModelState:
        """A copy of an ensemble's member. Their seeds count up from the first's, which alone has a history."""
        section = {key: value for key, value in self.config.section.items() if key != "members"}
        spec = self.spec.replace(train={key: value for key, value in self.spec.train.items() if key != "members"})
        config = TrainConfig.of(spec, {**section, "seed": self.config.seed + number})
        history = EpochLog() if number else self.history
        weights = Store.of(self.members[number])
        return replace(self, spec=spec, config=config, weights=weights, history=history, optimizer=None, members=())

    def copy(self) -> ModelState:
        """With its own copy of each live field."""
        optimizer = self.optimizer and replace(self.optimizer, snapshot_buffers={})
        weights, members, optimizer, history = deepcopy((self.weights, self.members, optimizer, self.history))
        return replace(self, weights=weights, members=members, optimizer=optimizer, history=history)

    def require_single(self, done: str) -> None:
        """Fails for an ensemble, saying that it cannot be `done`."""
        if self.members:
            raise GraphcError(
                f"this model is an ensemble of {len(self.members):,}, so it cannot be {done}\n"
                "help: in Python, each of its `members` is a model that can"
            )

    @cached_property
    def programs(self) -> Programs:
        """Only a state that has weights has programs."""
        return self._new_programs(self.config)

    @cached_property
    def params(self) -> Params:
        self.require_single("read as one set of weights")
        return Params(self.programs.weights)

    @cached_property
    def resolved_spec(self) -> Spec:
        """The spec, with the `train` section that the last fit really used."""
        return self.spec.replace(train=self.config.section) if self.preprocessing else self.spec

    def has_assigned_weights(self) -> bool:
        """Whether, before any fit, a user has changed a weight that reads an input's floats directly."""
        if self.weights is None or self.preprocessing:
            return False
        network = self.spec.network
        unweighted = {name for name in network.inputs if network.types[name].dtype == "float32"}
        first: set[str] = set()
        owners = {weight.node for weight in network.shape_trace.weights.values()}
        for name, node in network.nodes.items():
            if not unweighted.isdisjoint(node.inputs):
                first.add(node.owner) if node.owner in owners else unweighted.add(name)
        drawn = network.initial_weights(self.config.seed)
        return any((self.weights[key] != drawn[key]).any() for key in drawn if key.rpartition(".")[0] in first)

    def signature(self, config: TrainConfig) -> Signature:
        """What the network asks of its data. A fitted model caches it, which shows in the time of a short fit."""
        make = partial(signature_of, self.spec, config)
        return self.programs.cached(("signature", config.outputs_key), make) if self.preprocessing else make()

    def config_for_fit(self, keywords: Mapping[str, Any]) -> TrainConfig:
        """Each key comes from the keywords, or else from the spec, or else from the last fit."""
        given, written = check_train(keywords), dict(self.spec.train)
        if self.preprocessing:  # copying those weights again would undo the training since
            written.pop("init_from", None)
        config = TrainConfig.of(self.spec, merge_sections(carried_over(self.config.section), written, given))
        # A keyword's path is relative to the caller, not to the spec.
        return replace(config, init_from=Path(given["init_from"])) if "init_from" in given else config

    def programs_scored_by(self, keywords: Mapping[str, Any]) -> Programs:
        """The model's programs, with the loss or metrics that the keywords choose."""
        if not keywords:
            return self.programs
        if unknown := keywords.keys() - {"loss", "losses", "metrics"}:
            raise GraphcError(f"`{min(unknown)}` has no meaning here: the options are `loss`, `losses` and `metrics`")
        if (key := repr(keywords)) not in self._programs_by_keywords:
            config = TrainConfig.of(self.spec, merge_sections(self.config.section, check_train(keywords)))
            programs = self.programs.with_config(config) if self.preprocessing else self._new_programs(config)
            self._programs_by_keywords[key] = programs
        return self._programs_by_keywords[key]

    def reread_part(self, part: str, x: Any = None, y: Any = None, sample_weight: Any = None) -> DataSplit:
        """Reads the data of the last fit again, by default the spec's, and finds the rows that were in one part."""
        if not (self.preprocessing and self.seen) or (x is None and self.provenance.get("data")):
            raise GraphcError("this model was not trained on its spec's own data, so it needs to be given some")
        spec, signature = self.spec, self.signature(self.config)
        source = {"x": x, "y": y, "sample_weight": sample_weight, "validation": self.provenance.get("validation")}
        dataset = prepare(
            spec.data,
            signature,
            folder=spec.folder,
            fitted=self.preprocessing,
            seen=self.seen,
            splitting="as recorded",
            **source,
        )
        if part not in (parts := parts_of(dataset)):
            raise GraphcError(f"the data has no `{part}` part, only {joined(parts)}; choose with `part=`")
        if not len(parts[part]):
            raise GraphcError(
                f"the data has none of the `{part}` rows of the last fit\n"
                "help: `part=` needs the very data that `fit` was given; give rows without it to score them all"
            )
        if lost := max(0, len(getattr(dataset.seen, part, ())) - len(parts[part])):
            message = f"the data no longer has {lost:,} of the `{part}` rows of the last fit, so they are not scored"
            warnings.warn(message, GraphcWarning, stacklevel=4)
        return parts[part]

    def data_files(self) -> list[Path]:
        """Where the files that the spec names may be. A model file does not record the folder of its spec."""
        sources = [self.spec.data.get(key) for key in ("train", "validation", "test")]
        names = [name for each in sources for name in (each.values() if isinstance(each, Mapping) else [each])]
        return [at / name for name in names if isinstance(name, str) for at in (self.spec.folder, Path())]

    @cached_property
    def _programs_by_keywords(self) -> dict[str, Programs]:
        return {}

    def _new_programs(self, config: TrainConfig) -> Programs:
        # Before any fit, arrays are taken as they are, and the loss alone says what a target means.
        preprocessing = self.preprocessing or Preprocessing.plain(signature_of(self.spec, config))
        if self.members:
            from graphc.programs.ensemble import Ensemble

            return Ensemble(self.spec.network, self.members, preprocessing, self.class_weights, config)
        assert self.weights is not None
        return Programs(self.spec.network, self.weights, preprocessing, self.class_weights, config)
