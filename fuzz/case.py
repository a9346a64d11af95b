"""One test: a spec, the data that it meets, and the processor that it is compiled for."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from graphc_compiler.cpu.target import KIB, Target, host
from graphc_compiler.cpu.tuning import Thresholds

type Task = Literal["predict", "gradients", "train"]
type Data = Literal["dense", "sparse", "bytes"]
type Node = dict[str, dict[str, Any]]
"""`{kind: options}`, where the options always have a `name`, and a `from` unless it is an input."""

TASKS: tuple[Task, ...] = ("predict", "gradients", "train")


@dataclass(frozen=True)
class Case:
    seed: int
    """Decides its data and weights, and has decided the rest unless it was shrunk."""
    nodes: list[Node]
    outputs: list[str]
    train: dict[str, Any]
    rows: int
    """In a batch, and for the gradients. With `batch_size: full`, they are all the rows."""
    rows_to_predict: int
    data: Data = "dense"
    labels: bool = True
    """Whether classes come as labels, or as shares."""
    tasks: list[Task] = field(default_factory=lambda: list(TASKS))
    vectors: str = "avx2"
    l1: int = 32 * KIB
    l2: int = 512 * KIB
    thresholds: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> dict[str, Any]:
        return {"nodes": self.nodes, "outputs": self.outputs, "train": self.train}

    @property
    def target(self) -> Target:
        return replace(host(self.vectors), l1=self.l1, l2=self.l2, thresholds=Thresholds(**self.thresholds))

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), default_flow_style=None, sort_keys=False, width=120)

    @staticmethod
    def read(path: Path) -> Case:
        return Case(**yaml.safe_load(path.read_text()))


def options_of(node: Node) -> dict[str, Any]:
    (options,) = node.values()
    return options
