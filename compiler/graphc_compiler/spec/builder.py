"""Networks built in Python. They are written down as a document and read like any spec, so the two cannot differ."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from graphc_compiler import limits
from graphc_compiler.definition import given_options
from graphc_compiler.diagnostics import Span, SpecError, error, past_limit
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.base import CallSite, Connectable, Layer, Symbol
from graphc_compiler.layers.inputs import Input
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec.document.located import Located, locate, span_of
from graphc_compiler.spec.document.parsed_config import ParsedConfig
from graphc_compiler.spec.nodes.naming import name_nodes
from graphc_compiler.spec.schema.checker import Checker
from graphc_compiler.spec.schema.generation import Schema
from graphc_compiler.spec.schema.sections import DATA, TRAIN
from graphc_compiler.spec.spec import Spec, parse_spec
from graphc_runtime.wording import quoted


@dataclass(frozen=True, eq=False)
class Block(Connectable):
    """A group of layers that is named, repeated, shared or frozen as one.

    `body` is layers joined by `>>`, or a function from nodes to a node. Applying one Block twice shares its weights.
    """

    kind: str
    body: Callable[..., Symbol]
    name: str | None = field(default=None, kw_only=True)
    repeat: int = field(default=1, kw_only=True)
    share: str | None = field(default=None, kw_only=True)
    frozen: bool = field(default=False, kw_only=True)
    site: CallSite = field(default_factory=CallSite.here, init=False, repr=False)


def block(function: Callable[..., Symbol]) -> Callable[..., Block]:
    """Make a function of nodes into a kind of block. Its keyword arguments are the block's variables."""

    @functools.wraps(function)
    def use(
        *, name: str | None = None, repeat: int = 1, share: str | None = None, frozen: bool = False, **variables: Any
    ) -> Block:
        inspect.signature(function, annotation_format=Format.FORWARDREF).bind_partial(**variables)
        body = functools.partial(function, **variables)
        return Block(function.__name__, body, name=name, repeat=repeat, share=share, frozen=frozen)

    return use


def build_spec(outputs: Symbol | Sequence[Symbol] | Mapping[str, Symbol]) -> Spec:
    """The spec of the network that ends in `outputs`. A map gives them names."""
    here = span_of(CallSite.here())
    given = outputs.values() if isinstance(outputs, Mapping) else outputs
    results: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not results or not all(isinstance(result, Symbol) for result in results):
        help = "start from an input, as in `gc.Input(shape=[4]) >> gc.Dense(3)`"
        _refuse("a model is made from its output node, or a list of them", here, help)
    renamed = {id(symbol): name for name, symbol in outputs.items()} if isinstance(outputs, Mapping) else {}
    if 0 < len(renamed) < len(results):
        _refuse("one output node is given two names", here)
    recorder = _Recorder()
    nodes, names = recorder.nodes(results, {}, renamed)
    document: dict[str, Any] = {"blocks": recorder.blocks, "nodes": nodes}
    if len(results) > 1:
        document["outputs"] = [Located(names[id(result)], here) for result in results]
    return parse_spec(locate(document, here, literal=True), here.source.name)


def _refuse(message: str, span: Span, help: str | None = None) -> NoReturn:
    raise SpecError(error("invalid-network", message, span, help=help))


class _Recorder:
    """Writes symbols down as a list of nodes, and their blocks as `blocks`. Symbols and layers go by their ids."""

    def __init__(self) -> None:
        self.blocks: dict[str, Located] = {}
        self.kinds: dict[tuple[str, str], str] = {}
        """The name under `blocks` of each distinct kind and list of nodes."""
        self.lists: dict[int, tuple[Connectable, object]] = {}
        """For each layer met, the list of nodes that it stands in, known by that list's `given`."""
        self.depth = 0

    def nodes(
        self, results: list[Symbol], given: dict[int, str], renamed: Mapping[int, str]
    ) -> tuple[list[Located], dict[int, str]]:
        """The list of nodes that `results` need, and each symbol's name. `given` names a block's inputs."""
        symbols = _upstream(results, given)
        owners: dict[int, Symbol] = {}
        configs: dict[int, ParsedConfig] = {}
        for symbol in symbols:
            owner = owners.setdefault(id(symbol.producer), symbol)
            self.check_list(symbol, given)
            config = self.config(symbol) if owner is symbol else configs[id(owner)]
            options = config.options if owner is symbol else config.options.without("name")
            if id(symbol) in renamed:
                name = locate(renamed[id(symbol)], config.span, literal=True)
                options = options.with_entries(options.entries | {"name": name})
            configs[id(symbol)] = config._replace(options=options)
        own_names = (own for own, _ in name_nodes(list(configs.values()), self.blocks))
        names = given | dict(zip(configs, own_names, strict=True))

        entries, above = [], "in" if given else None
        for symbol in symbols:
            (kind, span, options), owner = configs[id(symbol)], owners[id(symbol.producer)]
            items, sources = dict(options.value), [names[id(source)] for source in symbol.inputs]
            if sources != ([] if isinstance(symbol.producer, Input) else [above]):
                call = span_of(symbol.site)
                items["from"] = Located([Located(source, call) for source in sources], call)
            if owner is not symbol and "share" not in items:
                items["share"] = Located(names[id(owner)], span)
            entries.append(Located({kind: Located(items, span)}, span) if items else Located(kind, span))
            above = names[id(symbol)]
        return entries, names

    def check_list(self, symbol: Symbol, given: dict[int, str]) -> None:
        if given and isinstance(symbol, Input):
            help = "pass it to the block as a further input, as in `my_block()(x, memory)`"
            _refuse("a block reads a node from outside it", span_of(symbol.site), help)
        if self.lists.setdefault(id(symbol.producer), (symbol.producer, given))[1] is not given:
            help = "make the layer inside the block's function; to share weights, apply one block twice"
            _refuse("one layer cannot stand both in a block and elsewhere", span_of(symbol.site), help)

    def config(self, symbol: Symbol) -> ParsedConfig:
        producer = symbol.producer
        assert isinstance(producer, Layer | Block)
        span = span_of(vars(producer)["site"])
        if isinstance(producer, Block):
            options = {key: getattr(producer, key) for key in ("name", "repeat", "share", "frozen")}
            options = {key: value for key, value in options.items() if value != getattr(Block, key)}
            return ParsedConfig(
                self.define(producer, len(symbol.inputs), span), span, locate(options, span, literal=True)
            )
        if vars(type(producer)).get("kind") not in layer.kinds:
            message = f"{quoted(type(producer).__name__)} is not a registered layer"
            _refuse(message, span, 'decorate its class with `@gc.layer("NAME")`')
        return ParsedConfig(producer.kind, span, locate(given_options(producer), span, literal=True))

    def define(self, use: Block, count: int, span: Span) -> str:
        inputs = [Symbol(use, ()) for _ in range(count)]
        result = use.body(*inputs)
        if not isinstance(result, Symbol) or any(result is source for source in inputs):
            _refuse(f"the block {quoted(use.kind)} must give a node of its own", span)
        self.depth += 1
        if self.depth > limits.DEPTH:
            raise past_limit("blocks within blocks", limits.DEPTH, span)
        given = {id(source): f"in_{position}" if position else "in" for position, source in enumerate(inputs)}
        body = Located({"nodes": Located(self.nodes([result], given, {})[0], span)}, span)
        self.depth -= 1
        key = (use.kind, repr(body.plain()))
        if key not in self.kinds:
            variants = sum(kind == use.kind for kind, _ in self.kinds)
            self.kinds[key] = f"{use.kind}_v{variants + 1}" if variants else use.kind
            self.blocks[self.kinds[key]] = body
        return self.kinds[key]


def _upstream(results: Iterable[Symbol], given: Mapping[int, str]) -> list[Symbol]:
    """`results` and all that they read, short of the `given`, in the order that they were made."""
    found, pending = {}, list(results)
    while pending:
        symbol = pending.pop()
        if id(symbol) not in found and id(symbol) not in given:
            found[id(symbol)] = symbol
            pending += symbol.inputs
    return sorted(found.values(), key=lambda symbol: symbol.serial)


def _check(value: Any, schema: Schema, name: str) -> Any:
    checker = Checker([])
    checked = checker.check(locate(value, span_of(CallSite.here())), schema, name)
    checker.finish()
    return checked


def check_train(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments as a valid `train` section."""
    return dict(_check(keywords, TRAIN, "train"))


def check_data(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments as a valid `data` section."""
    return dict(_check(keywords, DATA, "data"))


def Activation(function: str, **options: Any) -> Layer:
    """The activation that a spec calls `function`."""
    return activations.build(_check({function: options}, {"registry": activations}, "activation"))
