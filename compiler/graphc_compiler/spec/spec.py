"""The Spec, which holds what a valid document says, and the ways to get one."""

__lazy_modules__ = ["graphc_compiler.spec.document.yaml_text"]  # a saved model needs no YAML

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from graphc_compiler.definition import Config, Registry
from graphc_compiler.diagnostics import Diagnostic, SourceFile, Span, SpecError, error
from graphc_compiler.network import InputFacts, Network, Reference
from graphc_compiler.network.sizing import decide_sizes, with_sizes
from graphc_compiler.spec.consistency import check_recorded, check_sections, check_sizes
from graphc_compiler.spec.document.located import KeyPath, Located, locate
from graphc_compiler.spec.document.yaml_text import read_source, read_yaml, write_yaml
from graphc_compiler.spec.reading import Reading, read
from graphc_compiler.spec.schema.checker import Checker
from graphc_compiler.spec.schema.missing import ModelFile, build_or_missing
from graphc_compiler.spec.schema.sections import SPEC, VERSION
from graphc_compiler.spec.writing import sized_items, write

_SECTIONS = ("data", "train", "search")


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """A valid spec. `data`, `train` and `search` hold only the keys that were given, with variables substituted."""

    name: str
    network: Network
    data: dict[str, Any]
    train: dict[str, Any]
    search: dict[str, Any]
    folder: Path
    """What its paths are relative to."""
    reading: Reading
    """The document that it came from, which never changes."""

    @property
    def source(self) -> SourceFile:
        return self.reading.document.span.source

    def resolve(self, inputs: Mapping[str, InputFacts], widths: Mapping[str, int]) -> Spec:
        """The spec with what it left to the data filled in. `widths` are what `units: auto` means for each output."""
        sizes, checker = decide_sizes(self.network, inputs, widths), Checker([])
        check_sizes(sizes, self.network, checker)
        checker.finish()
        if (network := with_sizes(self.network, sizes)) is self.network:
            return self
        recorded = enumerate(self.train.get("record", ()))
        check_recorded([Reference(self.span("train", "record", n), name) for n, name in recorded], network, checker)
        checker.finish()
        sized_items(self.reading.entries, network)  # sizes that cannot be saved are refused now, and not after training
        return dataclasses.replace(self, network=network)

    def replace(self, **sections: Mapping[str, Any]) -> Spec:
        """The spec with these as its `data`, `train` or `search`, and the same network."""
        changed = {name: section for name, section in sections.items() if repr(section) != repr(getattr(self, name))}
        given, checker = locate(changed, Span(self.source)), Checker([])
        checked = {name: checker.check(given.value[name], SPEC["properties"][name], name) for name in changed}
        check_sections(given, self.network, checker)
        checker.finish()
        return dataclasses.replace(self, **checked) if checked else self

    def overridden(self, overrides: Sequence[str]) -> Spec:
        """Another spec, read from this one's document with `overrides`, as `--set` takes them."""
        return _spec_of(read(self.document, overrides, []), self.name, self.folder) if overrides else self

    def build[T](self, registry: Registry[T], config: Config) -> T:
        """A loss, optimizer or the like of its `train` section. In a saved model, one that is missing fails at use."""
        built: T = build_or_missing(registry, config, self.source)
        return built

    def span(self, *path: str | int) -> Span:
        """Where the value at `path`, such as `"train", "batch_size"`, was written, or as near as the document goes."""
        return self.document.at(path).span

    def error(self, path: KeyPath, message: str, help: str | None = None) -> SpecError:
        return SpecError(error("invalid-value", message, self.span(*path), help=help))

    @cached_property
    def document(self) -> Located:
        """What the spec now holds, written out."""
        return write(self.reading, self.network, {name: getattr(self, name) for name in _SECTIONS})

    def to_json(self) -> dict[str, Any]:
        written = {**self.document.plain(), "version": VERSION}
        written["name"] = written.get("name") or locate(self.name, self.document.span, literal=True).value
        return {key: written[key] for key in SPEC["properties"] if written.get(key)}

    def to_yaml(self) -> str:
        return write_yaml(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        loss_expects = self.source.loss_expects if isinstance(self.source, ModelFile) else None
        return _unpickle, (self.to_json(), self.source.name, str(self.folder), loss_expects)


def load_spec(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Spec:
    """Read a YAML file. `overrides` are `KEY=VALUE`, as `--set` takes them."""
    path = Path(path)
    problems: list[Diagnostic] = []
    return _spec_of(read(read_yaml(read_source(path), problems), overrides, problems), path.stem, path.parent)


def parse_spec(
    document: Mapping[str, Any] | Located,
    origin: str | SourceFile,
    overrides: Sequence[str] = (),
    folder: Path = Path(),
) -> Spec:
    """Read what `Spec.to_json` gave. Messages call it `origin`."""
    source = SourceFile(origin) if isinstance(origin, str) else origin
    return _spec_of(read(locate(document, Span(source)), overrides, []), "model", folder)


def _unpickle(document: Mapping[str, Any], origin: str, folder: str, loss_expects: Mapping[str, str] | None) -> Spec:
    """Pickles name this function, so it must keep its name, its module and its arguments."""
    source = SourceFile(origin) if loss_expects is None else ModelFile(origin, loss_expects=loss_expects)
    return parse_spec(document, source, folder=Path(folder))


def _spec_of(reading: Reading, default_name: str, folder: Path) -> Spec:
    data, train, search = (reading.values.get(name, {}) for name in _SECTIONS)
    return Spec(reading.values.get("name", default_name), reading.network, data, train, search, folder, reading)
