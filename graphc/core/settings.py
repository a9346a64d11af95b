"""The `train` section of a spec, with its defaults filled in and its spellings built."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from graphc_compiler.definition import spell
from graphc_compiler.objective import Loss, Metric, Optimizer, loss, metric, optimizer
from graphc_compiler.objective.schedules import Decay, ReduceOnPlateau, Schedule, schedule
from graphc_compiler.spec import Spec

DEFAULTS: Mapping[str, Any] = {"optimizer": "adam", "batch_size": 32, "epochs": 10, "seed": 0, "shuffle": True}

_FOR_ONE_RUN = ("epochs", "steps_per_epoch", "schedule", "early_stopping", "record", "init_from")


def assignments(values: Mapping[str, Any]) -> list[str]:
    """As `--set` takes them."""
    return [f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}" for key, value in values.items()]


def _plain(value: Any) -> Any:
    """JSON knows neither NumPy's numbers, nor paths, nor objects such as optimizers."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value) if isinstance(value, PurePath) else spell(value)


def layered(*sections: Mapping[str, Any]) -> dict[str, Any]:
    """Later sections override earlier ones. `loss` and `losses` answer one question, so each overrides both."""
    merged: dict[str, Any] = {}
    for section in sections:
        if "loss" in section or "losses" in section:
            merged = {key: value for key, value in merged.items() if key not in ("loss", "losses")}
        merged.update(section)
    return merged


def lasting(section: Mapping[str, Any]) -> dict[str, Any]:
    """What a later `fit` keeps of this one, where neither it nor the spec says otherwise."""
    return {key: value for key, value in section.items() if key not in _FOR_ONE_RUN}


@dataclass(frozen=True)
class Goal:
    """What one output is trained for. What is None follows from its task."""

    loss: Loss | None
    weight: float
    metrics: tuple[Metric, ...] | None


@dataclass(frozen=True)
class Patience:
    patience: int = 5
    monitor: str | None = None
    min_delta: float = 0.0


class Settings:
    def __init__(self, spec: Spec, section: Mapping[str, Any]) -> None:
        self.section = section = {**DEFAULTS, **section}
        self.goals = _goals(spec, section)
        self.optimizer: Optimizer = spec.build(optimizer, section["optimizer"])
        self.schedule: Schedule | None = spec.build(schedule, section["schedule"]) if section.get("schedule") else None
        self.early_stopping = _patience(section.get("early_stopping"))
        self.init_from = spec.folder / section["init_from"] if section.get("init_from") else None
        self.seed: int = section["seed"]
        self.threads: int | None = section.get("threads")

        # Keys of cached programs: text, since it is compared at every call and keeps its hash.
        self.goals_key = repr(self.goals)
        self.optimizer_key = repr({**vars(self.optimizer), "learning_rate": type(self.optimizer)})

    @property
    def schedule_spans_run(self) -> bool:
        return isinstance(self.schedule, Decay) and self.schedule.steps is None

    @property
    def watches_scores(self) -> bool:
        return bool(self.early_stopping) or isinstance(self.schedule, ReduceOnPlateau)


def _goals(spec: Spec, section: Mapping[str, Any]) -> dict[str, Goal]:
    outputs, losses = spec.network.outputs, section.get("losses") or {}
    for name in losses:
        if name not in outputs:
            raise spec.error(("train", "losses", name), f"`{name}` is not an output", f"they are {', '.join(outputs)}")
    goals = {}
    for name in outputs:
        own = losses.get(name) or {}
        if isinstance(own, str) or own.keys() - {"loss", "weight", "metrics"}:
            own = {"loss": own}
        chosen, metrics = own.get("loss", section.get("loss")), own.get("metrics", section.get("metrics"))
        goals[name] = Goal(
            loss=spec.build(loss, chosen) if chosen else None,
            weight=own.get("weight", 1.0),
            metrics=None if metrics is None else tuple(spec.build(metric, each) for each in metrics),
        )
    return goals


def _patience(given: bool | int | Mapping[str, Any] | None) -> Patience | None:
    if given is None or isinstance(given, bool):
        return Patience() if given else None
    return Patience(given) if isinstance(given, int) else Patience(**given)
