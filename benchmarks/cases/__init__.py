"""The networks that are timed, each with its data."""

import dataclasses
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import yaml

import graphc
from benchmarks.job import Array, Job, Node
from graphc_compiler.objective import optimizer
from graphc_runtime.data.datasets import images_and_labels


@dataclass(frozen=True)
class Case:
    name: str
    rows: int
    """In an epoch: a whole number of batches."""
    nodes: list[Any]
    """As in a spec. The first is the only input, and is named `x`."""
    train: dict[str, Any]
    dataset: str | None = None
    """Without one, the data is random."""
    about: str = ""
    blocks: dict[str, Any] | None = None

    def spec(self) -> str:
        sections = {"blocks": self.blocks, "nodes": self.nodes, "train": self.train}
        return yaml.safe_dump(
            {key: part for key, part in sections.items() if part}, sort_keys=False, default_flow_style=None
        )

    def job(self) -> Job:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "spec.yaml").write_text(self.spec())
            network = graphc.load(Path(folder, "spec.yaml")).spec.network
        shapes: dict[str, Any] = {name: shape[1:] for name, shape in network.shapes.items() if shape}
        weights: dict[str, dict[str, Array]] = {name: {} for name in network.nodes}
        for key, array in network.initial_weights(0).items():
            owner, _, name = key.rpartition(".")
            weights[owner][name] = np.asarray(array, np.float32)
        nodes = [
            Node(name, node.kind, node.inputs, _options(node.layer), weights[name], shapes[node.inputs[0]])
            for name, node in network.nodes.items()
            if node.inputs
        ]
        x, y = self._data(shapes["x"], shapes[nodes[-1].name], network.index_limits.get("x"))
        chosen, (metric,) = optimizer.build(self.train["optimizer"]), self.train.get("metrics", [None])
        settings = self.train["batch_size"], self.train["loss"], chosen.kind, _options(chosen), metric
        return Job(self.spec(), nodes, x, y, *settings)

    def _data(self, given: tuple[int, ...], wanted: tuple[int, ...], vocabulary: int | None) -> tuple[Array, Array]:
        given, wanted = (self.rows, *given), (self.rows, *wanted)
        if self.dataset:
            images, labels = images_and_labels(self.dataset, "train")
            return images[: self.rows].reshape(given).copy(), labels[: self.rows].astype(np.int32)
        random = np.random.default_rng(0)
        x = random.integers(vocabulary, size=given, dtype=np.int32) if vocabulary else random.random(given, "f") - 0.5
        match self.train["loss"]:
            case "categorical_cross_entropy" | "categorical_hinge":
                return x, random.integers(wanted[-1], size=wanted[:-1], dtype=np.int32)
            case "binary_cross_entropy" | "hinge" | "soft_margin" | "margin_ranking":
                return x, random.integers(2, size=(self.rows, 1)).astype(np.float32)
            case "kl_divergence":
                return x, random.dirichlet(np.ones(wanted[-1]), wanted[:-1]).astype(np.float32)
        return x, random.random(wanted, "f")


def _options(definition: Any) -> SimpleNamespace:
    values = {field.name: getattr(definition, field.name) for field in dataclasses.fields(definition)}
    plain = int | float | str | list | tuple | None
    return SimpleNamespace(**{name: value for name, value in values.items() if isinstance(value, plain)})


def read(suite: str) -> list[Case]:
    written = yaml.safe_load(Path(__file__).with_name(f"{suite}.yaml").read_text())
    return [Case(name, **fields) for name, fields in written.items()]


def network(name: str) -> Case:
    return next(case for case in read("networks") if case.name == name)
