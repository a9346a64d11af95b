"""A spec's `train` section as objects: its losses, metrics, optimizer and schedule, with defaults filled in."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from graphc_compiler.definition import config_of
from graphc_compiler.objective import Loss, Metric, Optimizer, loss, metric, optimizer
from graphc_compiler.objective.schedules import Decay, ReduceOnPlateau, Schedule, schedule
from graphc_compiler.spec import Spec, train_with_defaults

_NOT_INHERITED = ("epochs", "steps_per_epoch", "schedule", "early_stopping", "record", "init_from", "log")


def as_overrides(values: Mapping[str, Any]) -> list[str]:
    """Values by key, as the `KEY=VALUE` texts that `--set` takes."""
    return [f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}" for key, value in values.items()]


def _plain(value: Any) -> Any:
    """JSON knows neither NumPy's numbers, nor paths, nor objects such as optimizers."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value) if isinstance(value, PurePath) else config_of(value)


def merge_sections(*sections: Mapping[str, Any]) -> dict[str, Any]:
    """Later sections override earlier ones. `loss` and `losses` are alternatives, so each overrides both."""
    merged: dict[str, Any] = {}
    for section in sections:
        if "loss" in section or "losses" in section:
            merged = {key: value for key, value in merged.items() if key not in ("loss", "losses")}
        merged.update(section)
    return merged


def carried_over(section: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of one `fit` that the next inherits, unless its own arguments or the spec set them."""
    return {key: value for key, value in section.items() if key not in _NOT_INHERITED}


@dataclass(frozen=True)
class OutputConfig:
    """The loss and metrics of one output. None stands for the default for classification or regression."""

    loss: Loss | None
    weight: float
    metrics: tuple[Metric, ...] | None


@dataclass(frozen=True)
class StoppingConfig:
    patience: int = 5
    monitor: str | None = None
    min_delta: float = 0.0
    tolerance: float = 0.0


@dataclass(frozen=True, eq=False)
class TrainConfig:
    section: Mapping[str, Any]
    """The `train` section with its defaults, as plain values. The other fields are built from it."""
    outputs: dict[str, OutputConfig]
    optimizer: Optimizer
    schedule: Schedule | None
    early_stopping: StoppingConfig | None
    init_from: Path | None
    threads: int | None
    outputs_key: str
    optimizer_key: str
    """With `outputs_key`, the cache key of compiled programs. They are strings because a string caches its hash."""

    @staticmethod
    def of(spec: Spec, section: Mapping[str, Any]) -> TrainConfig:
        section = train_with_defaults(section)
        outputs, built = _output_configs(spec, section), spec.build(optimizer, section["optimizer"])
        compiled_options = {**vars(built), "learning_rate": None}  # the rate is passed in at run time
        return TrainConfig(
            section,
            outputs,
            built,
            schedule=spec.build(schedule, section["schedule"]) if section.get("schedule") else None,
            early_stopping=_stopping_config(section.get("early_stopping")),
            init_from=spec.folder / section["init_from"] if section.get("init_from") else None,
            threads=section.get("threads"),
            outputs_key=repr(outputs),
            optimizer_key=repr((type(built), compiled_options, bool(section.get("average")))),
        )

    def with_epochs(self, epochs: int) -> TrainConfig:
        return self if epochs == self.epochs else replace(self, section={**self.section, "epochs": epochs})

    @property
    def epochs(self) -> int:
        return int(self.section["epochs"])

    @property
    def members(self) -> int:
        return int(self.section.get("members", 1))

    @property
    def averages(self) -> bool:
        return bool(self.section.get("average"))

    @property
    def wants_held_out_rows(self) -> bool:
        section = self.section
        return self.monitors_scores or bool(section.get("calibrate")) or isinstance(section.get("threshold"), str)

    @property
    def device(self) -> str:
        return str(self.section.get("device", "cpu"))

    @property
    def seed(self) -> int:
        return int(self.section["seed"])

    @property
    def schedule_spans_run(self) -> bool:
        """Whether the rate decays over however many steps the run has."""
        return isinstance(self.schedule, Decay) and self.schedule.steps is None

    @property
    def monitors_scores(self) -> bool:
        return bool(self.early_stopping) or isinstance(self.schedule, ReduceOnPlateau)


def _output_configs(spec: Spec, section: Mapping[str, Any]) -> dict[str, OutputConfig]:
    outputs, losses = spec.network.outputs, section.get("losses") or {}
    for name in losses:
        if name not in outputs:
            raise spec.error(("train", "losses", name), f"`{name}` is not an output", f"they are {', '.join(outputs)}")
    configs = {}
    for name in outputs:
        own = losses.get(name) or {}
        if isinstance(own, str) or own.keys() - {"loss", "weight", "metrics"}:  # just a loss, as in `{huber: 2}`
            own = {"loss": own}
        chosen, metrics = own.get("loss", section.get("loss")), own.get("metrics", section.get("metrics"))
        configs[name] = OutputConfig(
            loss=spec.build(loss, chosen) if chosen else None,
            weight=own.get("weight", 1.0),
            metrics=None if metrics is None else tuple(spec.build(metric, each) for each in metrics),
        )
    return configs


def _stopping_config(given: bool | int | Mapping[str, Any] | None) -> StoppingConfig | None:
    if given is None or isinstance(given, bool):
        return StoppingConfig() if given else None
    return StoppingConfig(given) if isinstance(given, int) else StoppingConfig(**given)
