"""Grows a random network one node at a time, within a budget."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

from fuzz import layers
from fuzz.case import Node as Written
from fuzz.case import options_of
from fuzz.sizes import Sizes
from graphc_compiler.diagnostics import SourceFile, Span
from graphc_compiler.ir import BATCH, Tensor, placeholder
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.layers.scope import Trace, layer
from graphc_compiler.network import tracer
from graphc_compiler.network.node import Declaration, Node
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Shape

_TRIES = 8


@dataclass(frozen=True)
class Budget:
    """What is left. Values and multiplications are counted for one row."""

    values: float
    multiplications: float
    weights: float

    @property
    def is_kept(self) -> bool:
        return min(self.values, self.multiplications, self.weights) >= 0


class Network:
    """`last` is the node that the next one reads."""

    def __init__(self, draw: Sizes, widest: int, budget: Budget) -> None:
        self.draw, self.widest, self.budget = draw, widest, budget
        self.nodes: list[Written] = []
        self.last = ""
        self._trace = Trace(training=True)
        self._counted: set[Tensor] = set()

    def shape(self, name: str | None = None) -> Shape:
        return self._trace.values[name or self.last].shape[1:]

    def add(self, kind: str, options: layers.Options, *sources: str) -> bool:
        """Whether the layer took its inputs, and fits the budget."""
        name, trace = f"n{len(self.nodes)}", self._trace
        if kind == "input":
            inputs = [placeholder("data", name, (BATCH, *options["shape"]), options.get("dtype", "float32"))]
        else:
            sources = sources or (self.last,)
            inputs = [trace.values[source] for source in sources]
        trial = replace(trace, values=dict(trace.values), weights=dict(trace.weights), masks=dict(trace.masks))
        try:
            built = layer.build({kind: options})
            node = Node(name, built, sources, options.get("share", name), Declaration(kind, Span(SourceFile("fuzz"))))
            tracer.apply(trial, node, built, inputs)
        except GraphcError:
            return False
        if not (budget := self._after(trial.values[name])).is_kept:
            return False
        self._trace, self.budget, self.last = trial, budget, name
        self.nodes.append({kind: {"name": name, **({"from": list(sources)} if sources else {}), **options}})
        return True

    def add_one_of(self, kinds: Mapping[str, layers.Draw], *sources: str) -> bool:
        for _ in range(_TRIES):
            kind = self.draw.choice(list(kinds))
            if self.add(kind, kinds[kind](self.draw, self.shape(), self.widest), *sources):
                return True
        return False

    def add_input(self) -> None:
        while not self._try_input():
            self.budget = replace(self.budget, values=1.5 * self.budget.values + 1)

    def grow(self) -> None:
        """By one layer, mostly of the kind that such an input usually meets."""
        draw, rank = self.draw, len(self.shape())
        if draw.chance(0.15) and self._join_branch():
            return
        if draw.chance(0.08) and self._share_weights():
            return
        if draw.chance(0.45):
            usual = {2: {**layers.ON_SEQUENCE, **_only("conv", "dense")}, 3: _only("conv"), 4: _only("conv")}
            if self.add_one_of(usual.get(rank, _only("dense"))):
                self.activate()
        elif draw.chance(0.3):
            self.add_one_of(_only("batch_norm", "formula"))
        else:
            self.add_one_of(layers.ON_SPACE if 2 <= rank <= 4 and draw.chance(0.7) else layers.ON_ANY)

    def activate(self) -> None:
        if self.draw.chance(0.45):
            self.add("relu", {})
        elif self.draw.chance(0.8):
            self.add_one_of(layers.ACTIVATIONS)

    def deepen(self, depth: int) -> None:
        """With many copies of one residual block, whose norm keeps a deep network's values in range."""
        draw, shape = self.draw, self.shape()
        convolves, norm = 2 <= len(shape) <= 4, draw.choice(["batch_norm", "batch_norm", "layer_norm", "rms_norm"])
        mixer = ("conv", {"filters": shape[-1], "padding": "same"}) if convolves else ("dense", {"units": shape[-1]})
        block = [mixer, (norm, {}), (draw.choice(["relu", "tanh", "gelu"]), {})]
        while len(self.nodes) + len(block) < depth:
            start = self.last
            if not (all(self.add(*deepcopy(each)) for each in block) and self.add("add", {}, start, self.last)):
                return

    def join_new_input(self) -> None:
        """As a model of a table and of text does."""
        self.flatten()
        first = self.last
        self.add_input()
        self.flatten()
        self.insist("concatenate", {}, first, self.last)

    def flatten(self) -> None:
        if len(self.shape()) > 1 and not self.add_one_of(_only("flatten", "global_avg_pool", "global_max_pool")):
            self.insist("flatten", {})

    def insist(self, kind: str, options: layers.Options, *sources: str) -> None:
        """Adds a layer that the network cannot do without, whatever the budget."""
        budget, self.budget = self.budget, Budget(math.inf, math.inf, math.inf)
        added, self.budget = self.add(kind, options, *sources), budget
        assert added, (kind, options)

    def real_valued(self) -> list[str]:
        return [name for name, x in self._trace.values.items() if x.dtype == "float32"]

    def _try_input(self) -> bool:
        draw, widest = self.draw, self.widest
        form = draw.choices(["table", "sequence", "tokens", "image", "volume"], [8, 3, 3, 5, 0.6])[0]
        if form == "tokens":
            if self.add(
                "input", {"shape": [draw.size(min(widest, 256))], "dtype": "int32", "padded": draw.chance(0.5)}
            ):
                options = {"size": draw.size(min(widest, 256)), "vocab_size": draw.size(8 * widest, 2)}
                if not self.add("embedding", options):
                    self.insist("embedding", options | {"size": 2})
                return True
            return False
        axes, longest = {"table": (0, 0), "sequence": (1, 512), "image": (2, 128), "volume": (3, 16)}[form]
        space = [draw.size(min(longest, widest // axes)) for _ in range(axes)]
        return self.add("input", {"shape": [*space, draw.size(min(widest, 256) if axes else widest)]})

    def _join_branch(self) -> bool:
        leading = self.shape()[:-1]
        others = [name for name in self.real_valued() if self.shape(name)[:-1] == leading]
        main, other = self.last, self.draw.choice(others)
        if self.draw.chance(0.5) and self.add("dense", {"units": self.shape()[-1]}, other):
            if not self.add_one_of(layers.ON_TWO, main, self.last):
                self.insist("add", {}, main, self.last)
            return True
        return self.add_one_of(layers.ON_TWO, main, other)

    def _share_weights(self) -> bool:
        """Uses an earlier layer again: on the last node, or else on its own input, changed, as a twin."""
        owners = {weight.node for weight in self._trace.weights.values()}
        earlier = [node for node in self.nodes if options_of(node)["name"] in owners and "embedding" not in node]
        if not earlier:
            return False
        ((kind, written),) = self.draw.choice(earlier).items()
        options = {key: deepcopy(value) for key, value in written.items() if key not in ("name", "from")}
        options["share"], main, (source, *more) = written["name"], self.last, written["from"]
        if not more and self.add(kind, options):
            return True
        if self.shape(written["name"]) != self.shape() or not self.add("tanh", {}, source):
            return False
        self.insist(kind, options, self.last, *more)
        self.insist("subtract", {}, main, self.last)
        return True

    def _after(self, result: Tensor) -> Budget:
        """The budget, less what a new node's tensors take."""
        values, multiplications, weights = self.budget.values, self.budget.multiplications, self.budget.weights
        largest, fresh, stack = 0, set(), [result]
        while stack:
            if (x := stack.pop()) not in self._counted and x not in fresh:
                fresh.add(x)
                stack += x.inputs
                largest = max(largest, -math.prod(x.shape))
                weights -= math.prod(x.shape) * (getattr(x.op, "role", None) == "weight")
                if isinstance(x.op, Contract):
                    sizes = dict(zip(x.op.left + x.op.right, x.inputs[0].shape + x.inputs[1].shape, strict=True))
                    multiplications -= abs(math.prod(sizes.values()))
        budget = Budget(values - largest, multiplications, weights)
        self._counted |= fresh if budget.is_kept else set()
        return budget


def _only(*kinds: str) -> dict[str, layers.Draw]:
    return {kind: (layers.ON_ANY | layers.ON_SPACE)[kind] for kind in kinds}
