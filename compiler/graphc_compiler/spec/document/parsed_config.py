"""Configs: the one way in which a document writes a node, a loss, an optimizer or the like."""

from typing import NamedTuple

from graphc_compiler.diagnostics import Span
from graphc_compiler.spec.document.located import Located


class ParsedConfig(NamedTuple):
    """`kind`, `kind: first_option` or `kind: {option: value}`, taken apart."""

    kind: str
    span: Span
    options: Located

    def option_map(self, first: str | None) -> Located | None:
        """The options as a map, in which a lone value is the option `first`. None if that is needed and absent."""
        if isinstance(self.options.value, dict):
            return self.options
        if self.options.value is None:
            return Located({}, self.span)
        return Located({first: self.options}, self.options.span) if first else None


def parse_config(value: Located) -> ParsedConfig | None:
    if isinstance(value.value, str):
        return ParsedConfig(value.value, value.span, Located(None, value.span))
    if isinstance(value.value, dict) and len(value.value) == 1:
        ((kind, options),) = value.value.items()
        return ParsedConfig(kind, value.key_span(kind), options)
    return None
